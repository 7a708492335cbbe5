"""Rewrite the splits that `Trees` cannot hold as float32 thresholds on columns made for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.explaining.converted import require_width
from cohortlens.kernels.ranks import rank_among
from cohortlens.kernels.trees import LEAF, Trees, by_feature


class Categories(NamedTuple):
    """Splits that send a set of codes one way, and every other number the other way."""

    nodes: Ints
    owners: Ints  # per listed code, its place in `nodes`
    codes: Ints
    go_left: bool  # the listed codes' way
    rounding: Callable[[Floats], Floats] = np.trunc  # from a number to its code

    @classmethod
    def left_of_bitsets(cls, nodes: Ints, words: Ints, n_words: Ints) -> Self:
        """Read sets that go left, each held as the bits of `n_words` 32-bit words."""
        bits = np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))
        starts = 32 * (np.cumsum(n_words) - n_words)
        owners = np.searchsorted(starts, bits, "right") - 1
        return cls(nodes, owners, bits - starts[owners], go_left=True)


@dataclass(frozen=True, eq=False)
class _Sets:
    """The distinct sets that one feature is split by."""

    feature: int
    codes: Floats  # sorted, and closed by infinity, which stands for every other code
    goes_right: Bools  # (n_sets, n_codes)
    rounding: Callable[[Floats], Floats]

    def sides(self, cells: Floats) -> Floats:
        codes = self.rounding(cells)
        places = self.codes[:-1].searchsorted(codes)
        places[self.codes[places] != codes] = -1
        return np.where(np.isnan(cells), np.float32(np.nan), self.goes_right[:, places])


class _Cuts(NamedTuple):
    """The distinct thresholds of each feature, in order and end to end."""

    cuts: Floats
    starts: Ints  # per feature, and one more

    def ranks(self, rows: Floats) -> Floats:
        """Return (n_features, n_rows)."""
        require_width(rows, self.starts.size - 1)  # the kernel does not check bounds
        ranks = np.empty(rows.shape[::-1], np.float32)
        rank_among(self.cuts, self.starts, np.require(rows, float, ["C", "W"]), ranks)
        return ranks


@dataclass(frozen=True, eq=False)
class Recoding:
    """Keep each feature, as its rank if there are `cuts`, and add a column per set."""

    n_features: int
    cuts: _Cuts | None
    sets: list[_Sets]

    @property
    def source(self) -> Ints:
        added = (np.full(len(sets.goes_right), sets.feature) for sets in self.sets)
        return np.concatenate([np.arange(self.n_features), *added])

    def __call__(self, rows: Floats) -> Floats:
        columns = by_feature(rows) if self.cuts is None else self.cuts.ranks(rows)
        added = [sets.sides(rows[:, sets.feature]) for sets in self.sets]
        return (np.vstack([columns, *added]) if added else columns).T


def recoded(
    trees: Trees, n_features: int, categories: Categories, thresholds: Floats | None = None
) -> tuple[Trees, Recoding]:
    """Return trees that route recoded rows as these route the rows. NaN keeps its way.

    `thresholds` are for a library that compares in float64, which no rounding can imitate.
    """
    feature, threshold = trees.feature.copy(), trees.threshold.copy()
    cuts = None
    if thresholds is not None:
        by_size = feature != LEAF
        by_size[categories.nodes] = False
        threshold[by_size], cuts = _ranks(feature[by_size], thresholds[by_size], n_features)
    sets, n_columns, split_on = [], n_features, feature[categories.nodes]
    for column in np.unique(split_on):
        own, which = _distinct_sets(categories, split_on == column, column)
        feature[categories.nodes[split_on == column]] = n_columns + which
        n_columns += len(own.goes_right)
        sets.append(own)
    threshold[categories.nodes] = 0.5
    return trees._replace(feature=feature, threshold=threshold), Recoding(n_features, cuts, sets)


def _ranks(features: Ints, thresholds: Floats, n_features: int) -> tuple[Ints, _Cuts]:
    """Return each threshold's rank among its feature's, and each feature's in order."""
    distinct, places = np.unique(thresholds, return_inverse=True)
    pairs, ranks = np.unique(features.astype(int) * distinct.size + places, return_inverse=True)
    owners, cuts = pairs // distinct.size, distinct[pairs % distinct.size]
    starts = owners.searchsorted(np.arange(n_features + 1))
    return ranks - starts[features], _Cuts(cuts, starts)


def _distinct_sets(categories: Categories, chosen: Bools, feature: int) -> tuple[_Sets, Ints]:
    """Return the sets of the `chosen` splits, and which of them each split has."""
    listed = chosen[categories.owners]
    codes, places = np.unique(categories.codes[listed], return_inverse=True)
    holds = np.zeros((np.count_nonzero(chosen), codes.size + 1), bool)
    holds[(np.cumsum(chosen) - 1)[categories.owners[listed]], places] = True
    whole_rows = holds.view(f"V{holds.shape[1]}").ravel()  # far faster than `axis=0`
    _, first, which = np.unique(whole_rows, return_index=True, return_inverse=True)
    goes_right = holds[first] != categories.go_left
    return _Sets(feature, np.append(codes, np.inf), goes_right, categories.rounding), which


def in_own_outputs(values: Floats, sizes: Ints | list[int], outputs: Ints) -> Floats:
    """Return (n_nodes, n_outputs) for trees of these `sizes` that each add to one of `outputs`."""
    spread = np.zeros((values.size, outputs.max() + 1))
    spread[np.arange(values.size), np.repeat(outputs, sizes)] = values
    return spread


def within_trees(sizes: Ints) -> Ints:
    """Return each node's number in its own tree."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
