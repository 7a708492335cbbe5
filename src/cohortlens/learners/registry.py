"""Find the learner for a user's `model`."""

from importlib import import_module
from typing import Any

from cohortlens.errors import CohortError, listing
from cohortlens.learners.base import Learner

# Imported on demand: XGBoost and scikit-learn each take longer to load than a small run takes.
_LEARNERS = {
    "forest": "forest.Forest",
    "logistic": "logistic.Logistic",
    "xgboost": "boosting.Boosting",
}


def learner_for(model: Any) -> Learner:
    """Return the learner of that name, or one that fits clones of a scikit-learn classifier."""
    if not isinstance(model, str):
        from cohortlens.learners.estimator import Estimator

        return Estimator(model)
    if model not in _LEARNERS:
        raise CohortError(f"The model must be one of {listing(_LEARNERS)}, not {model!r}.")
    module, name = _LEARNERS[model].split(".")
    learner: Learner = getattr(import_module(f"cohortlens.learners.{module}"), name)()
    return learner
