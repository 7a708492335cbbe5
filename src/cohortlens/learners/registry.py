"""The built-in models, by name."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from cohortlens.errors import CohortError, listing
from cohortlens.learners.base import Learner


@dataclass(frozen=True)
class BuiltIn:
    """A learner's class, and what reports call it."""

    home: str  # imported on demand, since XGBoost takes longer to load than a small run takes
    title: str
    description: str


MODELS = {
    "forest": BuiltIn(
        "forest:Forest", "forest", "a random forest of 50 Gini trees (Breiman, 2001)"
    ),
    "logistic": BuiltIn(
        "logistic:Logistic",
        "logistic model",
        "L2 logistic regression (C = 1) on standardised features",
    ),
    "xgboost": BuiltIn(
        "boosting:Boosting",
        "XGBoost model",
        "XGBoost (100 rounds, depth 6, learning rate 0.3, subsample 0.6)",
    ),
}


def learner_for(model: Any) -> Learner:
    """Return the learner of that name, or one that fits clones of a scikit-learn classifier."""
    if not isinstance(model, str):
        from cohortlens.learners.estimator import Estimator

        return Estimator(model)
    if model not in MODELS:
        raise CohortError(f"The model must be one of {listing(MODELS)}, not {model!r}.")
    learner: Learner = resolve_name(f"cohortlens.learners.{MODELS[model].home}")()
    return learner
