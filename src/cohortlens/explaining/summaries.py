"""Small tables that sum explanations up: for summary plots, force plots and plausibility."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Floats
from cohortlens.vocabulary import expected_direction, value_text

N_FEATURES_SHOWN = 12
MOST_POINTS = 600
_CLEAR_DIRECTION = 0.2


def _ranks(column: pd.Series) -> pd.Series:
    """Return each value's place from 0 to 1. Text has one only if it takes two values."""
    ranks = (
        column.rank()
        if column.dtype.kind in "fiub" or column.nunique() == 2
        else pd.Series(np.nan, column.index)
    )
    return (ranks - ranks.min()) / (ranks.max() - ranks.min())


def summary_points(panel: str, shap: Floats, features: pd.DataFrame) -> pd.DataFrame:
    """Return `panel, feature, shap, rank` for the leading features of (n_rows, n_features)."""
    rows = np.arange(len(shap))[:: -(-len(shap) // MOST_POINTS)]
    leading = np.argsort(-pd.DataFrame(shap).abs().mean().to_numpy(), kind="stable")[
        :N_FEATURES_SHOWN
    ]
    parts = [
        # Sorted, so that the features of one subject cannot be put together again.
        pd.DataFrame(
            {
                "panel": panel,
                "feature": features.columns[place],
                "shap": shap[rows, place],
                "rank": _ranks(features.iloc[:, place]).to_numpy()[rows],
            }
        )
        .dropna(subset="shap")
        .sort_values("shap", kind="stable")
        for place in leading
    ]
    return pd.concat(parts, ignore_index=True)


def _rank_correlations(features: pd.DataFrame, shap: Floats) -> Floats:
    """Correlate each feature's ranks with those of its SHAP values, where it is not missing."""
    text = features.select_dtypes(exclude=["number", "bool"])
    numbers = features.assign(**{name: _ranks(text[name]) for name in text})
    own = pd.DataFrame(numbers.to_numpy(float, na_value=np.nan)).rank().to_numpy()
    theirs = pd.DataFrame(shap).mask(np.isnan(own)).rank().to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        counts = np.sum(~np.isnan(own), axis=0)
        a, b = (np.nan_to_num(each - np.nansum(each, axis=0) / counts) for each in (own, theirs))
        return np.asarray((a * b).sum(axis=0) / np.sqrt((a**2).sum(axis=0) * (b**2).sum(axis=0)))


def directions(panel: str, shap: Floats, features: pd.DataFrame) -> pd.DataFrame:
    """Compare each feature's learned direction, toward the worst class, with the expected one."""
    used = np.abs(shap).mean(axis=0) > 0
    shap, features = shap[:, used], features.loc[:, used]
    correlation = _rank_correlations(features, shap)
    expected = np.array([expected_direction(name) for name in features])
    agreement = np.nan_to_num(correlation) * expected
    table = pd.DataFrame(
        {
            "panel": panel,
            "feature": list(features),
            "mean_abs_shap": np.abs(shap).mean(axis=0),
            "correlation": correlation,
            "expected": expected,
            "verdict": np.select(
                [expected == 0, agreement > _CLEAR_DIRECTION, agreement < -_CLEAR_DIRECTION],
                ["no expectation", "as expected", "opposite"],
                "unclear",
            ),
        }
    )
    return table.sort_values("mean_abs_shap", ascending=False, kind="stable")


def force(panel: str, shap: Floats, base: float, row: pd.Series) -> pd.DataFrame:
    """Return one subject's `panel, feature, value, shap, base_value`."""
    shown = [value_text(str(name), value) for name, value in row.items()]
    return pd.DataFrame(
        {
            "panel": panel,
            "feature": list(row.index),
            "value": shown,
            "shap": shap,
            "base_value": base,
        }
    ).query("shap != 0")
