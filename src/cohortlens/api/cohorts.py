"""Load a cohort, describe it, or make one up."""

from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cohortlens.cohort.assemble import assemble, gather_for
from cohortlens.cohort.codebook import with_roles
from cohortlens.cohort.columns import safe_name
from cohortlens.cohort.model import FOLLOW_UP, Cohort, Purpose
from cohortlens.cohort.record import codebook_of
from cohortlens.errors import CohortError
from cohortlens.seeds import Seed
from cohortlens.settings import Definition
from cohortlens.settings.config import Kind, checked, of_any_study, read_config
from cohortlens.stats.characteristics import characteristics
from cohortlens.stats.privacy import shared_range
from cohortlens.tables.frames import as_pandas, is_frame

Data: TypeAlias = str | Path | pd.DataFrame
_MOST_DESCRIBED = 24
_SIMULATED_RANGE = (50, 100_000)


def load_cohort(data: Data, purpose: Purpose = "select", **options: Any) -> Cohort:
    """Read a table or a cohort's download, as `cohortlens inspect` does.

    Args:
        data: A file, a download's folder, or a pandas, polars or Arrow table.
        purpose: "select" for the first paper's cohort, "markers" for the second's.
        **options: The command line's data, sample and role options, such as `label="DX"`,
            `volumes=["subjects/"]`, `from_="MCI"` or `horizon=36`.

    Raises:
        CohortError: If the data cannot be read, or is ambiguous.
    """
    if purpose not in ("select", "markers"):
        raise CohortError(f"purpose must be 'select' or 'markers', not {purpose!r}.")
    settings = settings_for(Definition, data, options)
    return read_cohort(data, settings, purpose)


def read_cohort(data: object, settings: Definition, purpose: Purpose) -> Cohort:
    return assemble(*gather_for(data_of(data, settings), settings, purpose), settings, purpose)


def draft_codebook(
    data: Data, purpose: Purpose, options: dict[str, Any]
) -> tuple[pd.DataFrame, Cohort | CohortError]:
    """Return how each column was read, and the cohort or what still stands in its way."""
    settings = settings_for(Definition, data, options)
    source, scans = gather_for(data_of(data, settings), settings, purpose)
    try:
        cohort = assemble(source, scans, settings, purpose)
    except CohortError as error:
        return codebook_of(source, settings, None), error
    features = [name for name in source.columns if safe_name(name) in cohort.features]
    return codebook_of(source, settings, features), cohort


def settings_for(kind: type[Kind], data: object, options: dict[str, Any]) -> Kind:
    path = {"data": data} if isinstance(data, str | Path) else {}
    given = {name: value for name, value in options.items() if value is not None}
    config = read_config(given.pop("config")) if "config" in given else {}
    config = of_any_study(config) if kind is Definition else config
    return with_roles(checked(kind, config | given | path))


def data_of(data: object, settings: Definition) -> Path | pd.DataFrame:
    if is_frame(data):
        return as_pandas(data)
    if settings.data is None:
        raise CohortError("Name the data: a table, or the folder of a cohort's download.")
    return settings.data


def _variables(cohort: Cohort) -> pd.DataFrame:
    """Return the first clinical features, and the context that does not repeat one of them."""
    clinical = cohort.features.drop(columns=list(cohort.volumes)).iloc[:, :_MOST_DESCRIBED]
    others = {
        name: column
        for name, column in cohort.context.items()
        if name not in ("site", *clinical)
        and not any(column.equals(clinical[own]) for own in clinical)
    }
    return pd.concat([clinical, pd.DataFrame(others, clinical.index)], axis=1)


def _feature_table(cohort: Cohort) -> pd.DataFrame:
    names, is_number = (
        cohort.features.columns,
        [kind.kind == "f" for kind in cohort.features.dtypes],
    )
    kinds = np.select(
        [names.isin(cohort.volumes), np.array(is_number)], ["volume", "number"], "text"
    )
    missing = cohort.features.isna().sum().to_numpy()
    return pd.DataFrame({"feature": list(names), "kind": kinds, "missing": missing})


def describe(cohort: Cohort) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
    """Return a cohort's headline figures and tables, for `inspect` and for every report."""
    subjects, names = pd.factorize(cohort.subjects)
    # Visits of one person are not independent, so the tests take each subject's first.
    first_rows = cohort.first_rows(subjects)
    tables = {
        "flow": cohort.flow.to_frame(),
        "exclusions": cohort.flow.exclusions(),
        "characteristics": characteristics(
            _variables(cohort), cohort.labels, cohort.classes, first_rows, subjects
        ),
        "features": _feature_table(cohort),
        "changes": cohort.changes,
    }
    if cohort.labels.min() < 0:
        del tables["characteristics"]
    if cohort.losses is not None:
        tables["losses"] = cohort.losses
    summary = cohort.facts | {
        "cohort": cohort.name,
        "n_subjects": len(names),
        "n_rows": len(subjects),
        "n_features": cohort.features.shape[1],
        "classes": list(cohort.classes),
        "class_rows": np.bincount(
            cohort.labels[cohort.labels >= 0], minlength=len(cohort.classes)
        ).tolist(),
        "notes": list(cohort.flow.notes),
        "cautions": list(cohort.flow.cautions),
    }
    if FOLLOW_UP in cohort.context:
        summary["follow_up_range"] = cohort.context[FOLLOW_UP].agg(["min", "max"]).tolist()
        summary["follow_up_limits"] = shared_range(cohort.context[FOLLOW_UP], subjects)
    if cohort.censoring:
        summary["horizon"] = cohort.censoring.horizon
        summary["kaplan_meier_risk"] = list(cohort.censoring.kaplan_meier_risk())
    return summary, tables


def simulate(folder: str | Path, subjects: int | None = None, seed: int = 0) -> Path:
    """Write made-up downloads to `folder/adni` and `folder/aibl`, and `folder/truth.csv`.

    `subjects` sizes the ADNI download; the default is the first paper's 2,250.
    """
    from cohortlens.simulation.downloads import PAPER_SIZE, download_files
    from cohortlens.store.files import write_new_files

    least, most = _SIMULATED_RANGE
    if not least <= (subjects := PAPER_SIZE if subjects is None else subjects) <= most:
        raise CohortError(f"The simulator makes {least} to {most:,} subjects, not {subjects:,}.")
    write_new_files(Path(folder), dict(download_files(subjects, Seed(seed) / "simulate")))
    return Path(folder)
