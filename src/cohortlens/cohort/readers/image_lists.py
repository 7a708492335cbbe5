"""The archive's lists of images, which give the visit or the day of each image number."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from cohortlens.cohort.model import Flow
from cohortlens.cohort.readers.mapping import Headers, has
from cohortlens.errors import CohortError
from cohortlens.tables.cells import each_distinct
from cohortlens.tables.files import read_table
from cohortlens.tables.table import bare

_COLUMNS = {
    "image": ("Image ID", "Image Data ID"),
    "subject": ("Subject ID", "Subject"),
    "visit": ("Visit", "image_visit"),
    "date": ("Acq Date", "Study Date", "image_date"),
}


def _columns_in(header: list[str]) -> dict[str, str]:
    return {
        role: name for role, names in _COLUMNS.items() for name in names[::-1] if has(header, name)
    }


def _is_image_list(header: list[str]) -> bool:
    roles = set(_columns_in(header))
    return roles > {"image", "subject"}


def read_image_lists(
    headers: Headers,
    subject_of: Callable[[str], str | None],
    visit_codes: Callable[[pd.Series, pd.Series], pd.Series],
    flow: Flow,
) -> dict[Path, pd.DataFrame]:
    """Read every list of images. Most studies need none, so a broken one is only noted."""
    lists = {}
    for path in (path for path, header in headers.items() if _is_image_list(header)):
        try:
            lists[path] = _read_list(path, subject_of, visit_codes)
        except CohortError:  # its message quotes a cell, which no note may
            flow.notes.append(
                "A list of images was passed over, since it has no rows, a broken row or an "
                "unreadable date."
            )
    return lists


def _read_list(
    path: Path,
    subject_of: Callable[[str], str | None],
    visit_codes: Callable[[pd.Series, pd.Series], pd.Series],
) -> pd.DataFrame:
    """Return `image`, `subject`, and `visit` or `date` or both."""
    wanted = {bare(name) for names in _COLUMNS.values() for name in names}
    table = read_table(path, lambda name: bare(name) in wanted)
    columns = _columns_in(table.names)
    images = pd.DataFrame(
        {
            "image": pd.to_numeric(table.text(columns["image"]).str.lstrip("Ii"), errors="coerce"),
            "subject": each_distinct(table.text(columns["subject"]), subject_of).astype("str"),
        }
    )
    if "visit" in columns:
        images["visit"] = visit_codes(images["subject"], table.words(columns["visit"]))
    if "date" in columns:
        images["date"] = table.dates(columns["date"], month_first=True)
    return images


def pooled_images(parts: list[pd.DataFrame]) -> pd.DataFrame | None:
    """Return `Source.images` from frames that have at least `image` and `subject`."""
    if not parts:
        return None
    images = pd.concat([part.filter(items=list(_COLUMNS)) for part in parts])
    return images.dropna(subset=["image", "subject"])
