"""Load a cohort, or make one up."""

from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from cohortlens.cohort.assemble import assemble, gather_for
from cohortlens.cohort.codebook import with_roles
from cohortlens.cohort.columns import safe_name
from cohortlens.cohort.model import Cohort, Purpose
from cohortlens.cohort.record import codebook_of
from cohortlens.errors import CohortError
from cohortlens.seeds import Seed
from cohortlens.settings import Definition
from cohortlens.settings.config import Kind, checked, of_any_study, read_config
from cohortlens.tables.frames import as_pandas, is_frame

Data: TypeAlias = str | Path | pd.DataFrame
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
