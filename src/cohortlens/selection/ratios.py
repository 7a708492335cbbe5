"""The odds or hazard ratios of a linear model, or of a blend's ridge regression."""

import numpy as np
import pandas as pd

from cohortlens.learners.dataset import Dataset
from cohortlens.learners.encoding import MAX_CATEGORIES
from cohortlens.learners.predictor import Predictor
from cohortlens.stats.characteristics import is_categorical, level_text
from cohortlens.stats.privacy import LEAST_PEOPLE
from cohortlens.tables.cells import commonest_first

_MOST_FEATURES = 2000  # the probes grow with the square, and no one reads so many ratios
_COLUMNS = ["feature", "level", "reference", "step", "people"]


def ratios(predictor: Predictor, train: Dataset) -> pd.DataFrame | None:
    """Return `feature, level, reference, step, people, class, against, ratio`, if there are any.

    A number rises from its median by a `step` of one standard deviation, and a category goes from
    its commonest level, or its lowest code, to each other. The model is asked for its scores,
    since it may scale and clip its input.
    """
    linear_scores = getattr(predictor.model, "linear_scores", None)
    if linear_scores is None or train.features.shape[1] > _MOST_FEATURES:
        return None
    features, usual, values = train.features, {}, []
    rows: list[tuple[object, ...]] = []
    for name, column in features.items():
        counts = commonest_first(column)
        if len(counts) < 2:
            usual[name] = column.iloc[0]
        elif is_categorical(column):
            levels = counts.index[:MAX_CATEGORIES]
            held = {level: np.unique(train.subjects[column == level]).size for level in levels}
            from_lowest = column.dtype.kind == "f" and held[levels.min()] >= LEAST_PEOPLE
            usual[name], *others = levels.sort_values() if from_lowest else levels
            for level in others:
                people = min(held[level], held[usual[name]])
                rows.append((name, level_text(level), level_text(usual[name]), np.nan, people))
                values.append(level)
        else:
            usual[name], people = column.median(), np.unique(train.subjects[column.notna()]).size
            rows.append((name, None, None, column.std(), people))
            values.append(usual[name] + column.std())
    table = pd.DataFrame(rows, columns=_COLUMNS).astype({"level": "str", "reference": "str"})
    if table.empty:
        return None
    probes = {name: np.full(len(table) + 1, value, object) for name, value in usual.items()}
    for place, (name, value) in enumerate(zip(table["feature"], values, strict=True), 1):
        probes[name][place] = value
    scores = linear_scores(predictor.transform(pd.DataFrame(probes).astype(features.dtypes)))
    parts = [
        table.assign(**{"class": name, "against": against, "ratio": np.exp(logs)})
        for name, against, logs in train.outcome.log_ratios(
            scores[1:] - scores[0], getattr(predictor.model, "is_one_against_the_rest", False)
        )
    ]
    return pd.concat(parts, ignore_index=True).astype({"against": "str"}) if parts else None
