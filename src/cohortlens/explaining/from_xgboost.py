"""XGBoost's boosters and its scikit-learn wrappers."""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import xgboost
from pydantic_core import from_json

from cohortlens.arrays import Array, Floats
from cohortlens.explaining.forms import LOG_ODDS, PREDICTION, SCORE, TreeForm
from cohortlens.kernels.trees import Trees, end_to_end

_IDENTITY_LINKS = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
    "reg:squaredlogerror",
)


def booster_output(booster: xgboost.Booster, missing: float, margin: bool, rows: Any) -> Floats:
    if margin and isinstance(rows, np.ndarray):  # trees can then do without a DMatrix
        return booster.inplace_predict(
            rows, predict_type="margin", missing=missing, validate_features=False
        )
    matrix = xgboost.DMatrix(rows, missing=missing, enable_categorical=True, nthread=1)
    return np.asarray(booster.predict(matrix, output_margin=margin, validate_features=False), float)


def _units(objective: str) -> str:
    if "logi" in objective or "soft" in objective:
        return LOG_ODDS
    return PREDICTION if objective in _IDENTITY_LINKS else SCORE


def _trees(stored: dict[str, Any], scales: list[float] | float) -> Trees:
    def per_node(name: str, kind: type) -> Array:
        return np.fromiter(chain.from_iterable(tree[name] for tree in stored["trees"]), kind)

    sizes = [len(tree["left_children"]) for tree in stored["trees"]]
    numbers = per_node("split_conditions", np.float32)  # at a leaf, its value
    below = np.nextafter(numbers, np.float32(-np.inf))  # XGBoost tests with <, we with <=
    outputs = np.eye(max(stored["tree_info"]) + 1)[stored["tree_info"]]
    value = numbers[:, None] * np.repeat(outputs * np.reshape(scales, (-1, 1)), sizes, axis=0)
    feature, left, right, missing_left = (
        per_node(name, int)
        for name in ("split_indices", "left_children", "right_children", "default_left")
    )
    return end_to_end(sizes, (feature, below, left, right, missing_left, value))


def form_of(model: Any) -> TreeForm | None:
    booster, missing = model, np.nan
    if isinstance(model, xgboost.XGBModel):
        booster, missing = model.get_booster(), model.missing
        # After early stopping, the wrappers predict with the best rounds only.
        if (best := booster.attr("best_iteration")) is not None:
            booster = booster[: int(best) + 1]
    learner = from_json(booster.save_raw("json"))["learner"]  # twice as fast as `json`
    boosted = learner["gradient_booster"]
    stored = boosted.get("gbtree", boosted)["model"]
    if not stored.get("trees") or "c" in learner.get("feature_types", []):
        return None  # a linear booster, or categories
    for tree in stored["trees"]:
        if any(tree["split_type"]) or int(tree["tree_param"]["size_leaf_vector"]) > 1:
            return None
    trees = _trees(stored, boosted.get("weight_drop") or stored.get("weight_drop") or 1.0)
    output = partial(booster_output, booster, missing, True)
    return TreeForm(trees, _units(learner["objective"]["name"]), output, missing)
