"""scikit-learn's histogram boosting, which offers its trees through private attributes only."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from cohortlens.arrays import Floats
from cohortlens.explaining.converted import Converted, class_units, numbers, require_width
from cohortlens.explaining.forms import PREDICTION, SCORE, TreeForm
from cohortlens.explaining.splits import Categories, in_own_outputs, recoded
from cohortlens.kernels.trees import LEAF, end_to_end

_IDENTITY_LINKS = ("squared_error", "absolute_error", "quantile")
_WORDS_PER_SET = 8


def _raw_prediction(model: Any, rows: Floats) -> Floats:
    """Like `_raw_predict`, for rows whose categories are coded already, which is the slow part."""
    require_width(rows, model.n_features_in_)
    rows, raw = np.asarray(rows, float), np.tile(model._baseline_prediction, (len(rows), 1))
    model._predict_iterations(rows, model._predictors, raw, is_binned=False, n_threads=1)
    return raw


def convert(model: Any) -> Converted:
    members = [member for iteration in model._predictors for member in iteration]
    sizes, n_outputs = [len(member.nodes) for member in members], model.n_trees_per_iteration_
    # NumPy would compare the records' types tree by tree.
    nodes = np.frombuffer(
        b"".join(member.nodes.tobytes() for member in members), members[0].nodes.dtype
    )
    is_split = nodes["is_leaf"] == 0
    value = in_own_outputs(nodes["value"], sizes, np.arange(len(members)) % n_outputs)
    left, right = (np.where(is_split, nodes[side].astype(int), LEAF) for side in ("left", "right"))
    ranked_later = np.zeros(nodes.size)
    trees = end_to_end(
        sizes, (nodes["feature_idx"], ranked_later, left, right, nodes["missing_go_to_left"], value)
    )

    by_set = np.flatnonzero(is_split & (nodes["is_categorical"] > 0))
    sets = [member.raw_left_cat_bitsets for member in members]
    first_set = np.repeat(np.cumsum([0, *map(len, sets[:-1])]), sizes)
    words = np.concatenate(sets)[(first_set + nodes["bitset_idx"])[by_set]]
    n_words = np.full(by_set.size, _WORDS_PER_SET)
    categories = Categories.left_of_bitsets(by_set, words.ravel(), n_words)
    trees, recoding = recoded(trees, model.n_features_in_, categories, nodes["num_threshold"])

    source, coded = recoding.source, numbers
    if model.is_categorical_ is not None:  # coding puts them first, and makes unseen ones NaN
        source = np.argsort(~model.is_categorical_, kind="stable")[source]
        coded = partial(model._preprocess_X, reset=False)
    units = PREDICTION if model.loss in _IDENTITY_LINKS else SCORE
    units = class_units(n_outputs) if is_classifier(model) else units
    form = TreeForm(trees, units, partial(_raw_prediction, model))
    return Converted(form, (coded,), recoding, source)
