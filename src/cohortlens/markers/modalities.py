"""How the SHAP values of cognitive scores and of brain measures go together."""

import numpy as np
import pandas as pd

from cohortlens.arrays import Ints
from cohortlens.markers.explained import Explained
from cohortlens.stats.intervals import Z_95
from cohortlens.vocabulary.regions import collective

ALL_SCORES = "All scores"
_MOST_SHOWN = 10
_LEAST_SUBJECTS = 10  # who have both features


def _leading(shap: pd.DataFrame, total: str) -> pd.DataFrame:
    order = shap.abs().mean().sort_values(ascending=False, kind="stable").index[:_MOST_SHOWN]
    return pd.concat([shap.sum(axis=1, min_count=1).rename(total), shap[order]], axis=1)


def correlate(explained: Explained, volumes: tuple[str, ...], rows: Ints) -> pd.DataFrame:
    """Return Spearman correlations of the worst class's SHAP values, over one row per subject."""
    shap = pd.DataFrame(explained.measured_shap[rows, :, -1], columns=explained.features.columns)
    scores = _leading(shap.drop(columns=list(volumes)), ALL_SCORES)
    imaging = _leading(shap[list(volumes)], f"All {collective(volumes)}")
    both = pd.DataFrame(np.hstack([scores, imaging])).corr("spearman", _LEAST_SUBJECTS).to_numpy()
    rho = both[: scores.shape[1], scores.shape[1] :].ravel()
    counts = (scores.notna().to_numpy(int).T @ imaging.notna().to_numpy(int)).ravel()
    with np.errstate(invalid="ignore", divide="ignore"):
        centre = np.arctanh(rho)
        margin = Z_95 * np.sqrt((1 + rho**2 / 2) / (counts - 3))  # Bonett and Wright
    pairs = {
        "score": np.repeat(scores.columns, imaging.shape[1]),
        "volume": np.tile(imaging.columns, scores.shape[1]),
        "subjects": counts,
    }
    return pd.DataFrame(
        pairs
        | {"correlation": rho, "low": np.tanh(centre - margin), "high": np.tanh(centre + margin)}
    )
