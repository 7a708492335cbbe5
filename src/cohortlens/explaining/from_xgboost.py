"""XGBoost's boosters and its scikit-learn wrappers."""

import json
import warnings
from functools import partial
from math import isnan
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.sparse import issparse

from cohortlens.arrays import Floats
from cohortlens.explaining.converted import Converted, numbers, require_width
from cohortlens.explaining.forms import (
    LOG_ODDS,
    PREDICTION,
    SCORE,
    SOFTMAX_INPUT,
    LinearForm,
    TreeForm,
)
from cohortlens.explaining.splits import Categories, in_own_outputs, recoded
from cohortlens.explaining.ubjson import Document
from cohortlens.kernels.trees import Trees, end_to_end

_IDENTITY_LINKS = (
    "reg:squarederror",
    "reg:absoluteerror",
    "reg:pseudohubererror",
    "reg:quantileerror",
    "reg:squaredlogerror",
)
_USUAL_CODES = (-999, -9999, -99999)  # for a missing value


def _coded(booster: xgboost.Booster, n_features: int, missing: float | None, table: Any) -> Floats:
    """Return float32 rows as XGBoost reads them, with NaN for all that it takes as missing."""
    kinds = table.dtypes.tolist() if isinstance(table, pd.DataFrame) else []
    if any(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
        levels = booster.get_categories()  # the matrix numbers categories as in training
        types = None if levels.empty() else levels
        table = xgboost.DMatrix(table, feature_types=types, enable_categorical=True, nthread=1)
        table = table.get_data()
    require_width(table, n_features)
    if issparse(table):  # a cell that is not stored is missing, not zero
        stored, rows = table.tocoo(), np.full(table.shape, np.nan, np.float32)
        rows[stored.row, stored.col] = stored.data
    else:
        rows = np.array(numbers(table), np.float32, order="C")
    if missing is not None:
        if not isnan(missing):
            rows[rows == np.float32(missing)] = np.nan
    elif codes := [code for code in _USUAL_CODES if (rows == code).any()]:
        warnings.warn(
            f"The rows hold {codes[0]}, which is taken as a measurement. If the booster was "
            f"trained with missing={codes[0]}, give that here too. If not, give missing=np.nan.",
            stacklevel=2,
        )
    return rows


def _linear_margin(booster: xgboost.Booster, rows: Floats) -> Floats:
    matrix = xgboost.DMatrix(rows, nthread=1)
    return booster.predict(matrix, output_margin=True, validate_features=False)


def _units(objective: str) -> str:
    if "soft" in objective:
        return SOFTMAX_INPUT
    if "logi" in objective:
        return LOG_ODDS
    return PREDICTION if objective in _IDENTITY_LINKS else SCORE


def _trees(stored: Document) -> Trees:
    conditions, sizes = stored.arrays("split_conditions")  # at a leaf, its value
    feature, left, right, missing_left = (
        stored.arrays(key)[0]
        for key in ("split_indices", "left_children", "right_children", "default_left")
    )
    weights, _ = stored.arrays("base_weights")
    if weights.size == conditions.size:
        value = in_own_outputs(conditions, sizes, stored.numbers("tree_info"))
    else:  # each leaf holds all outputs
        value = weights.reshape(conditions.size, -1).astype(float)
        if (of_leaves := stored.arrays("leaf_weights")[0]).size:  # where 3.2 keeps them
            of_leaves = of_leaves.reshape(-1, value.shape[1])
            n_leaves = (np.array(sizes) + 1) // 2
            first = np.repeat(np.cumsum(n_leaves) - n_leaves, sizes)
            value[left < 0] = of_leaves[(first + right)[left < 0]]
    if (scales := stored.numbers("weight_drop")).size:
        value *= np.repeat(scales, sizes)[:, None]
    with np.errstate(under="ignore"):
        below = np.nextafter(conditions, np.float32(-np.inf))  # XGBoost tests with <, we with <=
    return end_to_end(sizes, (feature, below, left, right, missing_left, value))


def _categories(stored: Document, trees: Trees) -> Categories:
    nodes, per_tree = stored.arrays("categories_nodes")
    owners = np.repeat(np.arange(nodes.size), stored.arrays("categories_sizes")[0])
    nodes = nodes + np.repeat(trees.roots, per_tree)
    return Categories(nodes, owners, stored.arrays("categories")[0], False, np.floor)


def convert(model: Any, missing: float | None = None) -> Converted | None:
    """`missing` is for a `Booster`, which does not remember its training matrix's."""
    is_wrapper = isinstance(model, xgboost.XGBModel)
    booster = model.get_booster() if is_wrapper else model
    if missing is None and is_wrapper:
        missing = model.missing
    learner = json.loads(booster.save_config())["learner"]
    units, n_features = _units(learner["objective"]["name"]), booster.num_features()
    steps = (partial(_coded, booster, n_features, missing),)
    if learner["gradient_booster"]["name"] == "gblinear":
        weights = Document(booster.save_raw("ubj")).numbers("weights").reshape(n_features + 1, -1)
        line = LinearForm(weights[:-1].astype(float), units, partial(_linear_margin, booster))
        return Converted(line, steps, np.nan_to_num)  # a missing value adds nothing
    # After early stopping, the wrappers predict with the best rounds only.
    if is_wrapper and (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]
    if not booster.num_boosted_rounds():
        return None
    stored = Document(booster.save_raw("ubj"))
    trees = _trees(stored)
    margin = partial(booster.inplace_predict, predict_type="margin", validate_features=False)
    if not stored.arrays("split_type")[0].any():
        return Converted(TreeForm(trees, units, margin), steps)
    trees, recoding = recoded(trees, n_features, _categories(stored, trees))
    return Converted(TreeForm(trees, units, margin), steps, recoding, recoding.source)
