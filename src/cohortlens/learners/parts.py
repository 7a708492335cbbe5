"""A model's arrays as they are stored. Those read from a file raise ValueError unless sound."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cohortlens.arrays import Floats
from cohortlens.kernels.trees import Trees, is_well_formed
from cohortlens.learners.base import Parts
from cohortlens.stats.events import CAUSES


def flattened(records: Mapping[str, Any]) -> Parts:
    """Return the arrays of these named tuples, each as `<name>_<field>`."""
    return {
        f"{name}_{field}": array
        for name, record in records.items()
        for field, array in record._asdict().items()
    }


def stored_numbers(parts: Parts, name: str, *shape: int) -> Floats:
    if parts[name].shape != shape or not np.isfinite(parts[name]).all():
        raise ValueError(f"its array {name!r} is not sound")
    return np.array(parts[name], float, order="C")


def stored_baselines(parts: Parts, name: str, n_outputs: int) -> Floats:
    baselines = stored_numbers(parts, name, len(CAUSES), n_outputs - 1)
    if np.any(np.diff(baselines, prepend=0) < 0):
        raise ValueError("its cumulative hazards fall")
    return baselines


def stored_trees(parts: Parts, prefix: str, n_features: int, n_scores: int) -> Trees:
    trees = Trees(*(parts[prefix + field] for field in Trees._fields))
    if not (is_well_formed(trees, n_features, n_scores) and np.isfinite(trees.value).all()):
        raise ValueError("its trees are not well formed")
    return trees
