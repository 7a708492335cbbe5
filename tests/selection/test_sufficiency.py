"""Learning curves, complete cases, ratios and the review list, on folds fitted here."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import learner_for
from cohortlens.learners.steps import NO_STEPS
from cohortlens.outcomes import Classes, Times
from cohortlens.report.shareable.selection import _complete_cases
from cohortlens.seeds import Seed
from cohortlens.selection import nested
from cohortlens.selection.procedure import Procedure
from cohortlens.selection.ratios import ratios
from cohortlens.selection.review import review
from cohortlens.selection.sufficiency import Sufficiency, n_parameters
from cohortlens.stats.events import event_times
from cohortlens.stats.gains import Gains
from cohortlens.stats.survival import Censoring

TWO = Classes(("well", "ill"))


def people(n=160):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, n))
    table = pd.DataFrame({"a": 10 * a, "b": b, "ward": rng.choice([*"xxyz"], n)})
    return Dataset(table, (a + noise > 0).astype(int), np.arange(n), np.ones(n), TWO)


def procedure_for(data, model):
    learner = learner_for(model, data.outcome.task)
    return Procedure(learner, data.outcome.headline, NO_STEPS, removes=False)


def fitted(data, model):
    with Executor(1) as executor:
        return procedure_for(data, model).fit(data, Seed(0), executor).predictors["selected"]


@pytest.fixture(scope="module")
def study():
    """The data, its folds, their tables, and the rows of each refit."""
    data, trained = people(), []
    data.features.loc[:39, "b"] = np.nan

    class Watched(Procedure):
        def fit(self, data, seed, executor):
            trained.append(set(data.features.index))
            return super().fit(data, seed, executor)

    plain = procedure_for(data, "logistic")
    with Executor(1) as executor:
        folds = nested.cross_validate(data, data.folds(5, Seed(0)), plain, Seed(0), executor)
        gains = Gains(data.scored, nested.fold_numbers(folds), Seed(0))
        tables = Sufficiency(data, folds, Watched(**vars(plain)), gains, executor).tables(Seed(0))
    return data, folds, tables, trained


def test_no_refit_sees_the_subjects_that_score_it(study):
    _, folds, _, trained = study
    assert [len(rows) for rows in trained[:15:5]] == [32, 64, 96]
    assert not any(rows & set(fold.rows) for rows, fold in zip(trained, 4 * folds, strict=True))
    assert min(map(min, trained[15:])) == 40  # the first complete case


def test_the_scores_are_those_of_the_held_out_predictions(study):
    data, folds, tables, _ = study
    risk = nested.held_out_predictions(folds)["everyone"].outputs[:, 1]
    curve, cases = tables["learning_curve"], tables["complete_cases"]
    assert curve["estimate"].iloc[-1] == pytest.approx(roc_auc_score(data.labels, risk))
    assert (curve["estimate"] + curve["gain"])[:3].tolist() == pytest.approx(
        3 * [curve["estimate"].iloc[-1]]
    )
    assert cases["subjects"].tolist() == [40, 120, 120]
    assert cases["estimate"][1] == pytest.approx(roc_auc_score(data.labels[40:], risk[40:]))


def test_a_category_counts_a_parameter_for_each_level_but_one():
    assert n_parameters(people().features) == 4


def test_odds_ratios_are_those_of_scikit_learn():
    data = people()
    design = pd.get_dummies(data.features, dtype=float)
    spread = design.std(ddof=0)
    peer = LogisticRegression(solver="liblinear", tol=1e-9)
    slopes = peer.fit((design - design.mean()) / spread, data.labels).coef_[0] / spread
    table = ratios(fitted(data, "logistic"), data).set_index("feature")
    assert table["ratio"]["a"] == pytest.approx(np.exp(slopes["a"] * design["a"].std()), rel=1e-4)
    y = table.query("level == 'y'").iloc[0]
    assert y["ratio"] == pytest.approx(np.exp(slopes["ward_y"] - slopes["ward_x"]), rel=1e-4)


def test_a_blends_ratios_are_those_of_its_ridge_member():
    data = people().with_columns(["a", "b"])
    predictor, middle = fitted(data, "blend"), data.features.median()
    rows = pd.DataFrame([middle, middle + np.array([data.features["a"].std(), 0])])
    change = np.diff(logit(predictor.members(rows)["linear"].outputs[:, 1])).item()
    own = change / predictor.model.alone["linear"].weights.item()
    assert ratios(predictor, data)["ratio"][0] == pytest.approx(np.exp(own), rel=1e-4)


@pytest.mark.parametrize("model", ["cox", "blend"])
def test_hazard_ratios_find_the_truth(model):
    data = people(1000)
    time = np.random.default_rng(1).exponential(20 / 2 ** (data.features["a"] / 10))
    outcome = Times(("ill",), (12.0,))
    data = replace(data, labels=event_times(time, np.ones(1000)), outcome=outcome)
    assert ratios(fitted(data, model), data)["ratio"][:2].tolist() == pytest.approx([2, 1], rel=0.1)


def reasons(data, agreement):
    n = data.n_subjects
    context = pd.DataFrame({"follow_up": 24.0 + np.arange(n)})
    values, kept = np.arange(n, dtype=float), np.ones(n, bool)
    return review(data, data.features, context, values, kept, np.full(n, agreement))


def test_follow_up_past_the_horizon_is_never_short():
    data = people()
    at_horizon = Censoring(24, np.where(data.labels, 12.0, 24.0), data.labels == 1, np.ones(1))
    assert reasons(data, 0.9)["short_follow_up"].any()
    assert not reasons(replace(data, weighting=at_horizon), 0.9)["short_follow_up"].any()


def test_the_boundary_and_similar_subjects_are_blamed_only_where_they_can_be():
    assert reasons(people(), 0.5)["reason"].str.contains("boundary").any()
    assert not reasons(people(), 0.9)["reason"].str.contains("boundary").any()
    assert "similar" not in TWO.doubt(1, np.ones(10), 0.1)


@pytest.mark.parametrize(("n_incomplete", "is_shown"), [(4, False), (5, True)])
def test_complete_cases_do_not_give_a_few_others_away(study, n_incomplete, is_shown):
    table = study[2]["complete_cases"].copy()
    table.loc[0, "subjects"] = n_incomplete
    assert _complete_cases(table)["estimate"][1:].notna().tolist() == [is_shown] * 2
