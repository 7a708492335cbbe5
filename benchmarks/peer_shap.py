"""Time one peer's interventional Tree SHAP. This runs in the peers' own environment."""

import json
import sys
import time

import numpy as np
import pandas as pd
import xgboost
from sklearn.ensemble import RandomForestClassifier

MOST_SECONDS = 2


def fitted(kind, X, y):
    """Both environments fit the same model from the same seed."""
    if kind == "xgboost":
        return xgboost.XGBClassifier(n_estimators=100, max_depth=6, n_jobs=1, random_state=0).fit(
            X, y
        )
    return RandomForestClassifier(100, random_state=0).fit(X, y)


def first_trees(model, count):
    if isinstance(model, xgboost.XGBClassifier):
        return model, 1
    model.estimators_, model.n_estimators = model.estimators_[:count], count
    return model, 100 / count


def explainer(peer, model, background):
    """Return a function of the rows. shapiq and Woodelf explain one class only."""
    if peer == "shap":
        import shap

        masker = shap.maskers.Independent(background, max_samples=len(background))
        tree = shap.TreeExplainer(model, masker, feature_perturbation="interventional")
        return lambda rows: tree.shap_values(rows, check_additivity=False)
    if peer == "shapiq":
        import shapiq

        return shapiq.TreeExplainer(
            model,
            mode="interventional",
            reference_dataset=background,
            class_index=1,
            backend="shapiq",
        ).explain_X
    from woodelf import WoodelfExplainer

    tree = WoodelfExplainer(model, pd.DataFrame(background))
    return lambda rows: tree.shap_values(pd.DataFrame(rows), verbose=False)


def seconds(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main(path, kind, peer):
    """Slow peers are timed on some of the rows, or for Woodelf some of the trees, and scaled up."""
    data = np.load(path)
    model, rows, scale = fitted(kind, data["X"], data["y"]), data["rows"], 1
    if peer == "woodelf":
        model, scale = first_trees(model, 2)
    explain, set_up = seconds(explainer, peer, model, data["background"])
    if peer == "woodelf":
        total = (set_up + seconds(explain, rows)[1]) * scale
    else:
        _, one = seconds(explain, rows[:1])
        count = int(np.clip(MOST_SECONDS / one, 1, len(rows)))
        total = set_up + seconds(explain, rows[:count])[1] * len(rows) / count
    print(json.dumps({"seconds": total}))


if __name__ == "__main__":
    main(*sys.argv[1:])
