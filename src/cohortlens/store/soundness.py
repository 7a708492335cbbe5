"""Checks on a model's files, which may come from anyone. Each raises ValueError."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError
from pydantic_core import from_json

from cohortlens.arrays import Array
from cohortlens.results.summaries import CohortFacts
from cohortlens.tables.reading import Reading


class _Numbers(BaseModel):
    low: float
    high: float
    median: float
    sd: float
    mean: float = 0
    beyond: float = 0


class _Categories(BaseModel):
    levels: list[str]
    shares: dict[str, float] = {}


class _About(CohortFacts, frozen=True):
    classes: list[str]
    volumes: list[str]
    profile: dict[str, _Categories | _Numbers]
    readings: Mapping[str, Reading] = {}
    cohort: str | None = None
    family_names: tuple[str, ...] = ()
    horizon: FiniteFloat | None = None


class _Description(BaseModel):
    kind: str
    categories: dict[str, list[str] | None]
    slope: FiniteFloat
    threshold: FiniteFloat | None = None
    replicates: int = 0
    about: _About


def check_description(description: object) -> None:
    try:
        described = _Description.model_validate_json(json.dumps(description), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, ("model.json", *first["loc"])))
        raise ValueError(f"{where}: {first['msg']}") from None
    known, categories = described.about.profile, described.categories
    if known.keys() != categories.keys() or any(
        isinstance(known[name], _Numbers) != (levels is None)
        or (levels is not None and not 0 < len(levels) == len(set(levels)))
        for name, levels in categories.items()
    ):
        raise ValueError("its two lists of features differ")
    if described.replicates == 1 or not 0 < (described.threshold or 0.5) < 1:
        raise ValueError("its threshold or its refits are not sound")


def check_arrays(arrays: Mapping[str, Array], n_features: int, n_outputs: int) -> None:
    """Check what all models have. Each learner checks its own arrays as it unpacks them."""
    for name, array in arrays.items():
        is_plain = array.dtype.kind in "fiub" and array.dtype.isnative and array.size > 0
        if not (is_plain and np.isfinite(array).all()):
            raise ValueError(f"its array {name!r} is not sound")
    shapes = [arrays[name].shape for name in ("fill", "centre", "spread", "offsets")]
    if (
        [*shapes, arrays["background"].shape[1:]] != [*[(n_features,)] * 3, (n_outputs,), shapes[0]]
    ) or not arrays["spread"].all():
        raise ValueError("its arrays do not match its features")


def check_booster(content: bytes, n_features: int) -> None:
    """XGBoost follows a file's node numbers as blindly as our own kernels would."""
    stored: Any = from_json(content)["learner"]["gradient_booster"]["model"]
    for tree in stored["trees"]:
        left, right, feature = (
            np.array(tree[name]) for name in ("left_children", "right_children", "split_indices")
        )
        cuts = np.flatnonzero(left != -1)
        children = np.stack([left[cuts], right[cuts]])
        if not (
            np.all((children > cuts) & (children < left.size))
            and np.all((feature[cuts] >= 0) & (feature[cuts] < n_features))
        ):
            raise ValueError("its trees are not well formed")
