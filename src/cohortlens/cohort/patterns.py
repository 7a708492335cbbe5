"""Options that name many columns at once, with `*` for any letters."""

import re
from collections.abc import Iterable

from cohortlens.errors import CohortError, listing
from cohortlens.tables.table import fold


def matching(
    names: Iterable[str], columns: Iterable[str], required: bool = False
) -> tuple[str, ...]:
    """Replace each pattern by the columns that it matches. If `required`, each must match one."""
    columns, found = list(columns), []
    for name in names:
        if "*" not in name or name in columns:
            found.append(name)
            continue
        pattern = re.compile(".*".join(map(re.escape, re.split(r"\*+", fold(name)))))
        matches = [column for column in columns if pattern.fullmatch(fold(column))]
        if required and not matches:
            raise CohortError(f"No column matches {name!r}. There are {listing(columns, 12)}.")
        found += matches
    return tuple(dict.fromkeys(found))
