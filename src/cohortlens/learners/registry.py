"""The built-in models, by the outcome's task and by name."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, cast

from cohortlens.errors import CohortError, listing
from cohortlens.learners.base import Learner
from cohortlens.learners.forest import Forest


@dataclass(frozen=True)
class BuiltIn:
    """A learner's class, and what reports call it."""

    home: str  # imported on demand, since XGBoost takes longer to load than a small run takes
    title: str
    description: str


_BLEND = BuiltIn(
    "blend.learner:Blend",
    "blend",
    "a blend of ridge regression, the lasso, linear splines, boosted trees and a forest, "
    "tuned, weighted and calibrated on held-out scores within the training subjects",
)
MODELS = {
    "class": {
        "blend": _BLEND,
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
    },
    "number": {
        "blend": _BLEND,
        "forest": BuiltIn(
            "forest:RegressionForest",
            "forest",
            "a random forest of 50 regression trees, with a third of the features per split and "
            "leaves of at least five rows (Breiman, 2001)",
        ),
        "ridge": BuiltIn(
            "ridge:Ridge",
            "ridge regression",
            "ridge regression on standardised features, with their number as its penalty",
        ),
        "xgboost": BuiltIn(
            "boosting:RegressionBoosting",
            "XGBoost model",
            "XGBoost (100 rounds, depth 3, learning rate 0.05, subsample 0.6)",
        ),
    },
    "time": {
        "blend": BuiltIn(
            "survival.blend:SurvivalBlend",
            "blend",
            "a blend of cause-specific ridge Cox regression, boosted trees and a survival forest "
            "of randomised trees, tuned, weighted and calibrated on held-out scores within the "
            "training subjects",
        ),
        "forest": BuiltIn(
            "survival.forest:SurvivalForest",
            "survival forest",
            "a survival forest of 50 trees, cut on each cause's log-rank scores, whose leaves of "
            "at least ten rows hold Aalen-Johansen risks",
        ),
        "cox": BuiltIn(
            "survival.cox:Cox",
            "Cox model",
            "cause-specific ridge Cox regression on standardised features, with their number as "
            "its penalty and Efron's handling of ties",
        ),
        "xgboost": BuiltIn(
            "survival.boosting:BoostedCox",
            "XGBoost model",
            "XGBoost on each cause's Cox partial likelihood (100 rounds, depth 2, learning rate "
            "0.05, subsample 0.6, L2 penalty 70)",
        ),
    },
}


def learner_for(model: Any, task: str = "class") -> Learner:
    """Return the learner of that name, or one that fits clones of a scikit-learn estimator."""
    models = MODELS[task]
    if isinstance(model, str):
        if model in models:
            learner: Learner = resolve_name(f"cohortlens.learners.{models[model].home}")()
            return learner
    elif not isinstance(model, type) and hasattr(model, "__sklearn_tags__"):
        from cohortlens.learners.estimator import Estimator

        if (learner := Estimator(model)).task == task:
            return learner
    own = {"class": " or a scikit-learn classifier", "number": " or a scikit-learn regressor"}
    raise CohortError(
        f"For a {task} outcome, the model must be one of {listing(models)}{own.get(task, '')}, "
        f"not {model!r}."
    )


def forest_for(task: str, **settings: Any) -> Forest:
    """Return a task's own forest, with other settings."""
    return replace(cast("Forest", learner_for("forest", task)), **settings)
