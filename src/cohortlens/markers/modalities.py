"""How the SHAP values of cognitive scores and of brain measures go together."""

import numpy as np
import pandas as pd
from scipy import stats

from cohortlens.arrays import Floats, Ints
from cohortlens.markers.groups import Explained
from cohortlens.stats.intervals import Z_95
from cohortlens.vocabulary.regions import collective

ALL_SCORES = "All scores"
_MOST_SHOWN = 10


def _leading(shap: pd.DataFrame, total: str) -> pd.DataFrame:
    order = shap.abs().mean().sort_values(ascending=False, kind="stable").index[:_MOST_SHOWN]
    return pd.concat([shap.sum(axis=1).rename(total), shap[order]], axis=1)


def correlate(explained: Explained, volumes: tuple[str, ...], rows: Ints) -> pd.DataFrame:
    """Return Spearman correlations of the worst class's SHAP values, over one row per subject."""
    shap = pd.DataFrame(explained.shap[rows, :, -1], columns=explained.features.columns)
    scores = _leading(shap.drop(columns=list(volumes)), ALL_SCORES)
    imaging = _leading(shap[list(volumes)], f"All {collective(volumes)}")
    with np.errstate(invalid="ignore", divide="ignore"):
        rho: Floats = np.corrcoef(stats.rankdata(np.hstack([scores, imaging]), axis=0).T)[
            : scores.shape[1], scores.shape[1] :
        ].ravel()
        centre = np.arctanh(rho)
        margin = Z_95 * np.sqrt((1 + rho**2 / 2) / (len(rows) - 3))  # Bonett and Wright
    pairs = {
        "score": np.repeat(scores.columns, imaging.shape[1]),
        "volume": np.tile(imaging.columns, scores.shape[1]),
    }
    return pd.DataFrame(
        pairs
        | {"correlation": rho, "low": np.tanh(centre - margin), "high": np.tanh(centre + margin)}
    )
