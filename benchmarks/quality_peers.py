"""The models that `quality` sets against the blend. Each is tuned within its training rows."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV


def catboost(X, y):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(verbose=False, thread_count=1, allow_writing_files=False).fit(X, y)


def _tuned(model, X, y, strengths):
    return GridSearchCV(model, {"C": strengths}, scoring="neg_log_loss").fit(X, y)


def ridge(X, y):
    return _tuned(LogisticRegression(max_iter=1000), X, y, np.logspace(-4, 1, 11))


def lasso(X, y):
    # liblinear penalises the intercept, unless it is scaled up.
    model = LogisticRegression(l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=0)
    return _tuned(model, X, y, np.logspace(-2, 0.5, 11))


def forest(X, y):
    """Choose the size of the leaves by the out-of-bag Brier score."""
    forests = [
        RandomForestClassifier(300, min_samples_leaf=leaf, oob_score=True, random_state=0).fit(X, y)
        for leaf in (1, 5, 15)
    ]
    return min(forests, key=lambda each: brier_score_loss(y, each.oob_decision_function_[:, 1]))


PEERS = {"CatBoost": catboost, "ridge": ridge, "lasso": lasso, "tuned forest": forest}


def peer_risks(name, X, y, X_test):
    return PEERS[name](X, y).predict_proba(X_test)[:, 1]
