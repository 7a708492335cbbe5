"""The report's names for methods, metrics and models."""

from collections.abc import Iterable

from cohortlens.report.document import number, with_limits
from cohortlens.stats.metrics import METRICS as _METRICS

METRICS = {name: metric.title for name, metric in _METRICS.items()}
METHODS = {
    "shapley": "Shapley",
    "tmc": "TMC Shapley",
    "banzhaf": "Banzhaf",
    "beta": "Beta Shapley",
    "loo": "leave-one-out",
    "knn": "KNN-Shapley",
    "oob": "out-of-bag",
    "random": "random",
}
INTERVAL = "95% interval "


def model_name(name: str) -> str:
    return {"forest": "forest", "logistic": "logistic model", "xgboost": "XGBoost model"}.get(
        name, name
    )


def valuation_name(name: str) -> str:
    """Spell out the paper protocol's names, such as "tmc forest"."""
    method, _, base = name.partition(" ")
    return METHODS[method][0].upper() + METHODS[method][1:] + f" ({base})" * bool(base)


def change(triple: Iterable[float], metric: str, lead: str = INTERVAL) -> str:
    """Write a gain: in points for shares of subjects, and plainly otherwise."""
    if _METRICS[metric].winner_only:
        return with_limits(triple, 1, 100, sign=True, unit=" points" * bool(lead), lead=lead)
    return with_limits(triple, 3, sign=True, lead=lead)


def size(gain: float, metric: str) -> str:
    return f"{number(gain, 1, 100)} points" if _METRICS[metric].winner_only else number(gain, 3)
