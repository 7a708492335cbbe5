"""Find rows that are not independent: one person under several names, or members of a family."""

import re

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cohortlens.arrays import Array, Ints
from cohortlens.cohort.codes import has_fractions
from cohortlens.cohort.model import Flow
from cohortlens.errors import listing
from cohortlens.tables.table import fold

_SUBJECT_NAME = re.compile(
    r"(r|pt|p|s|nacc|oasis|e|u?subj?|subject|patient|participant|person|record)?_?id|subj|subject|"
    r"patient|participant|mrn|(subject|patient|participant)_?(no|nr|number|code|name)"
)
_NUMBERED_NAME = re.compile(r"(id|(^|_)(no|nr)|number|code)$")
_ENGLISH = re.compile(r"(oid|fluid|liquid|acid|lipid|covid|valid|mid|rapid|solid|morbid|paid)$")
LEAST_NAMES = 20
_RARE = 0.05  # the chance that some other row equals this one by luck
_MOST_COLUMNS_COMPARED = 200


def names_a_subject(name: str) -> bool:
    return _SUBJECT_NAME.fullmatch(fold(name)) is not None


def is_named_as_number(name: str) -> bool:
    """Return whether a name ends as "projid" and "case_no" do, and "csf_fluid" does not."""
    return bool(_NUMBERED_NAME.search(fold(name)) and not _ENGLISH.search(fold(name)))


def repeats_subjects(column: pd.Series) -> bool:
    """Return whether a column seems to name people, many of whom have several rows."""
    name = str(column.name)
    if column.dtype.kind == "M" or (column.dtype.kind == "f" and has_fractions(column.to_numpy())):
        return False
    counts = column.value_counts()
    if names_a_subject(name):
        return bool(counts.gt(1).any())
    repeated = counts[counts > 1].sum() / len(column)
    if (
        len(counts) < max(LEAST_NAMES, 0.05 * len(column))
        or counts.sum() <= 0.9 * len(column)
        or repeated <= 0.3
        or "site" in fold(name)
    ):
        return False
    if column.dtype.kind != "f" or is_named_as_number(name):
        return True
    # Measurements spread this thinly over their range would hardly ever repeat.
    steps = np.diff(np.sort(counts.index.to_numpy().clip(-1e15, 1e15))).astype(np.int64)
    return bool(repeated > 0.8 and np.median(steps) > 20 * np.gcd.reduce(steps))


def signs_of_visits(columns: pd.DataFrame) -> list[str]:
    """Return the columns that stay the same over short runs of rows, as a person's traits do."""
    steady = {}
    for name, column in columns.iloc[:, :_MOST_COLUMNS_COMPARED].items():
        levels = pd.factorize(column, use_na_sentinel=False)[0]
        same = levels[1:] == levels[:-1]
        chance = np.sum((np.bincount(levels) / levels.size) ** 2)
        error = np.sqrt(chance * (1 - chance) / max(same.size, 1))
        if same.size and same.mean() - chance > max(0.3 * (1 - chance), 3.5 * error):
            steady[str(name)] = same
    # A file sorted by a column or two has few, long runs.
    n_runs = 1 + np.sum(~np.all(list(steady.values()), axis=0)) if steady else 0
    return list(steady) if len(steady) > 1 and n_runs >= max(10, len(columns) / 20) else []


def copies(features: pd.DataFrame, subjects: Ints) -> Ints:
    """Return pairs of subjects (n, 2) who share a row that is too detailed to match by luck."""
    # Rows that differ early on need not be compared to the end of a wide table.
    for columns in (features.iloc[:, :_MOST_COLUMNS_COMPARED], features):
        hashes = pd.util.hash_pandas_object(columns, index=False).to_numpy()
        _, first, places = np.unique(hashes, return_index=True, return_inverse=True)
        pairs = np.column_stack([subjects, subjects[first[places]]])
        copied = pairs[:, 0] != pairs[:, 1]
        if not copied.any():
            return pairs[:0]
    luck = np.full(len(features), float(len(features)))
    for _, column in features.iloc[:, :_MOST_COLUMNS_COMPARED].items():
        levels = pd.factorize(column)[0] + 1
        luck *= np.where(levels > 0, np.bincount(levels)[levels] / len(levels), 1)
    rare = luck < _RARE
    # Features go together, so more rows match by luck than independence would have it.
    return pairs[copied & rare] if np.sum(copied & rare) > 10 * luck[rare].sum() else pairs[:0]


def families_of(
    names: Array, features: pd.DataFrame, family: pd.Series | None, flow: Flow
) -> Ints | None:
    """Number each subject's family, or return None if all are alone. Copies are one family."""
    subjects, distinct = pd.factorize(names)
    links = copies(features, subjects)
    if len(links):
        flow.note(
            f"{np.unique(links).size:,} subjects share a row of features with another, too "
            "detailed to be chance. They may be copies, so each set stays on one side of every "
            "split; the counts of subjects include them all.",
            grave=True,
        )
    if family is not None:
        levels = pd.factorize(family)[0]
        known = np.column_stack([subjects, len(distinct) + levels])[levels >= 0]
        links = np.concatenate([links, known])
    if not len(links):
        return None
    size = max(links.max() + 1, len(distinct))
    graph = coo_array((np.ones(len(links)), tuple(links.T)), (size, size))
    families = pd.factorize(connected_components(graph, directed=False)[1][: len(distinct)])[0]
    return families if families.max() + 1 < len(distinct) else None


def caution_about_rows(columns: pd.DataFrame, flow: Flow) -> None:
    """Without an identifier, name any signs that people have several rows."""
    if signs := signs_of_visits(columns):
        flow.note(
            f"Neighbouring rows often agree in {listing(signs)}, as one person's visits would. If "
            "people have several rows, the scores are too good: name them with --id.",
            grave=True,
        )
