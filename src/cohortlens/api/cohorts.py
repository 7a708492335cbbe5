"""Load a cohort, or make one up."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from cohortlens.api.options import Data, DataOptions, lists_options
from cohortlens.api.resolving import require_purpose, settings_for
from cohortlens.cohort.assemble import assemble, gather_for
from cohortlens.cohort.columns import safe_name
from cohortlens.cohort.model import Cohort, Purpose
from cohortlens.cohort.record import codebook_of
from cohortlens.errors import CohortError
from cohortlens.seeds import Seed
from cohortlens.settings import Definition
from cohortlens.tables.frames import as_pandas, is_frame

_SIMULATED_RANGE = (50, 100_000)


@lists_options(Definition)
def load_cohort(
    data: Data | None = None, purpose: Purpose = "select", **options: Unpack[DataOptions]
) -> Cohort:
    """Read a table or a cohort's download, as `cohortlens inspect` does.

    Args:
        data: A file, a download's folder, or a pandas, polars or Arrow table. None takes the
            path in `config`.
        purpose: "select" for the cohort of `run_valuation` and `run_selection`, "markers" for
            that of `run_markers`.

    Returns:
        The rows to analyse. They keep these options as their `definition`, so a study needs
        none of them again.

    Raises:
        CohortError: If the data cannot be read, or is ambiguous.

    Example:
        >>> import cohortlens as cl, pandas as pd
        >>> table = pd.DataFrame({"age": [61, 70, 66, 75, 80, 72], "dx": ["CN", "AD"] * 3})
        >>> cl.load_cohort(table, label="dx", features="age").classes
        ('CN', 'AD')
    """
    if purpose not in ("select", "markers"):
        raise CohortError(f"purpose must be 'select' or 'markers', not {purpose!r}.")
    cohort = cohort_for(data, settings_for(Definition, data, options), purpose)
    return replace(cohort, flow=cohort.flow.worded())


def cohort_for(data: object, settings: Definition, purpose: Purpose) -> Cohort:
    """Read the data, or check a cohort that has been loaded."""
    if isinstance(data, Cohort):
        require_purpose(data, purpose)
        return replace(data, flow=data.flow.as_written())
    source, scans = gather_for(data_of(data, settings), settings, purpose)
    return assemble(source, scans, settings, purpose)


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


def data_of(data: object, settings: Definition) -> Path | pd.DataFrame:
    if is_frame(data):
        return as_pandas(data)
    if not (data is None or isinstance(data, str | Path)):
        raise CohortError(f"The data must be a path or a table, not a {type(data).__name__}.")
    if settings.data is None:
        raise CohortError("Name the data: a table, or the folder of a cohort's download.")
    return settings.data


def simulate(folder: str | Path, subjects: int | None = None, seed: int = 0) -> Path:
    """Write made-up downloads to `folder/adni` and `folder/aibl`, and `folder/truth.csv`.

    Args:
        folder: Where to write.
        subjects: The size of the ADNI download. None is the first paper's 2,250.
        seed: The same seed gives the same files.

    Returns:
        The folder.

    Example:
        >>> import cohortlens as cl
        >>> (cl.simulate("sim", subjects=50) / "truth.csv").exists()
        True
    """
    from cohortlens.simulation.downloads import PAPER_SIZE, download_files
    from cohortlens.store.files import write_new_files

    least, most = _SIMULATED_RANGE
    if not least <= (subjects := PAPER_SIZE if subjects is None else subjects) <= most:
        raise CohortError(f"The simulator makes {least} to {most:,} subjects, not {subjects:,}.")
    write_new_files(Path(folder), dict(download_files(subjects, Seed(seed) / "simulate")))
    return Path(folder)
