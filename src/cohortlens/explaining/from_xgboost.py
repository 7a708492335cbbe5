"""XGBoost's boosters and its scikit-learn wrappers."""

import json
from functools import partial
from typing import Any

import numpy as np
import xgboost

from cohortlens.arrays import Floats
from cohortlens.explaining.forms import LOG_ODDS, PREDICTION, SCORE, TreeForm
from cohortlens.kernels.trees import joined

_IDENTITY_LINKS = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
    "reg:squaredlogerror",
)


def booster_output(booster: xgboost.Booster, missing: float, margin: bool, rows: Any) -> Floats:
    matrix = xgboost.DMatrix(rows, missing=missing, enable_categorical=True, nthread=1)
    return np.asarray(booster.predict(matrix, output_margin=margin, validate_features=False), float)


def form_of(model: Any) -> TreeForm | None:
    booster, missing = model, np.nan
    if isinstance(model, xgboost.XGBModel):
        booster, missing = model.get_booster(), model.missing
        if (
            best := booster.attr("best_iteration")
        ) is not None:  # the wrappers predict with these only
            booster = booster[: int(best) + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    boosted = learner["gradient_booster"]
    stored = boosted.get("gbtree", boosted)["model"]
    members = stored.get("trees", [])
    if (
        not members
        or "c" in learner.get("feature_types", [])
        or any(
            any(member["split_type"]) or int(member["tree_param"]["size_leaf_vector"]) > 1
            for member in members
        )
    ):
        return None  # a linear booster, categorical splits or vector leaves

    outputs = np.eye(max(stored["tree_info"]) + 1)
    scales = boosted.get("weight_drop") or stored.get("weight_drop") or [1.0] * len(members)
    parts = []
    for member, output, scale in zip(members, stored["tree_info"], scales, strict=True):
        numbers = np.array(member["split_conditions"], np.float32)  # at a leaf, its value
        below = np.nextafter(numbers, np.float32(-np.inf))  # XGBoost tests with <, we with <=
        links = (member["left_children"], member["right_children"], member["default_left"])
        parts.append(
            (member["split_indices"], below, *links, np.outer(numbers, scale * outputs[output]))
        )
    objective = learner["objective"]["name"]
    units = (
        LOG_ODDS
        if "logi" in objective or "soft" in objective
        else PREDICTION
        if objective in _IDENTITY_LINKS
        else SCORE
    )
    return TreeForm(joined(parts), units, partial(booster_output, booster, missing, True), missing)
