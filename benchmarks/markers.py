"""The forests of `markers` at the paper's size, against the same scheme on scikit-learn and shap.

Both sides are timed on a few of the 1,000 forests, on one core, and scaled up.
"""

import tempfile

import numpy as np
import shap
from harness import show, timed
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold

import cohortlens as cl
from cohortlens.cohort.incomplete import complete_cases
from cohortlens.execution import Executor
from cohortlens.markers import forests
from cohortlens.markers.study import MarkerStudy
from cohortlens.seeds import Seed
from cohortlens.settings import MarkerSettings

N_FORESTS, N_PEER_ROWS = 1000, 40


def peer_forest(visits, held, seed):
    """Return the seconds to tune and fit one forest, and to explain the held-out visits."""
    chosen = forests.under_sample(visits, ~held, seed.generator())
    X, y, groups = (
        each[chosen.ravel()]
        for each in (visits.sample.features, visits.sample.targets, visits.subjects)
    )

    def tuned():
        scores = {}
        for train, test in GroupKFold(forests.N_TUNING_FOLDS).split(X, y, groups):
            for mtry in visits.mtry_grid:
                forest = RandomForestClassifier(max_features=mtry, warm_start=True, random_state=0)
                for count in forests.TREE_COUNTS:  # it too grows only the largest forest
                    accuracy = (
                        forest.set_params(n_estimators=count)
                        .fit(X[train], y[train])
                        .score(X[test], y[test])
                    )
                    scores[count, mtry] = scores.get((count, mtry), 0) + accuracy
        count, mtry = max(scores, key=scores.get)
        return RandomForestClassifier(count, max_features=mtry, random_state=0).fit(X, y)

    model, fitting = timed(tuned)
    background = visits.sample.features[chosen[:, : visits.background_per_class].ravel()]
    rows = visits.sample.features[held[visits.subjects]]
    explainer = shap.TreeExplainer(
        model,
        shap.maskers.Independent(background, len(background)),
        feature_perturbation="interventional",
    )
    _, explaining = timed(lambda: explainer.shap_values(rows[:N_PEER_ROWS], check_additivity=False))
    return fitting, explaining * len(rows) / N_PEER_ROWS


def main():
    with tempfile.TemporaryDirectory() as folder:
        # shap cannot average over gaps, so both sides take complete visits.
        cohort = complete_cases(cl.load_cohort(cl.simulate(folder) / "adni", "markers"))
    with Executor(1) as executor:
        study = MarkerStudy(cohort, MarkerSettings(), executor)
        visits, folds = study.visits, study.data.folds(10, Seed(0))

        def ours(fold):
            rows = study.data.rows_of(folds[fold])
            return timed(
                lambda: forests.explain_block(
                    (visits, visits.sample.features), Seed(fold), ~folds[fold], rows
                )
            )[1]

        ours(0)  # loads the kernels
        own = np.mean([ours(fold) for fold in range(10)])
        fitting, explaining = np.mean(
            [peer_forest(visits, folds[fold], Seed(fold)) for fold in range(5)], axis=0
        )
    seconds = {"ours": own, "peer, fitting": fitting, "peer, explaining": explaining}
    sizes = {"visits": len(cohort.labels), "subjects": study.data.n_subjects}
    show(
        "markers_cpu_seconds",
        [
            sizes
            | {name: N_FORESTS * each for name, each in seconds.items()}
            | {"ratio": (fitting + explaining) / own}
        ],
    )
