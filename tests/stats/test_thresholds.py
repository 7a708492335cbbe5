import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, precision_score, recall_score, roc_auc_score

from cohortlens.outcomes import Classes, Times
from cohortlens.report.shareable import clinical_use as shareable
from cohortlens.seeds import Seed
from cohortlens.selection.audit import groupings
from cohortlens.selection.clinical_use import subgroup_scores
from cohortlens.stats.events import event_times
from cohortlens.stats.performance import Predictions, ScoredRows

TWO = Classes(("well", "ill"))


def scored(labels, classes=(), weights=None):
    people = np.arange(len(labels))
    weights = np.ones(len(labels)) if weights is None else weights
    return ScoredRows(labels, people, weights, classes, people)


def two_classes(n=300):
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 2, n).round(2)  # many lie on a threshold
    both = np.column_stack([1 - risk, risk])
    return Predictions(both, both, 0.255), (rng.random(n) < risk).astype(int)


def table_of(outcome, predictions, rows):
    return outcome.thresholds({"selected": predictions}, rows, Seed(0)).set_index("threshold")


@pytest.mark.parametrize("threshold", [0.1, 0.255, 0.6])
def test_weighted_figures_are_those_of_scikit_learn(threshold):
    predictions, ill = two_classes()
    weights = np.random.default_rng(1).uniform(0.5, 2, ill.size)
    row = table_of(TWO, predictions, scored(ill, TWO.names, weights)).loc[threshold]
    given = {
        "y_true": ill,
        "y_pred": predictions.risks[:, 1] >= threshold,
        "sample_weight": weights,
    }
    assert row["sensitivity"] == pytest.approx(recall_score(**given))
    assert row["specificity"] == pytest.approx(recall_score(**given, pos_label=0))
    assert row["ppv"] == pytest.approx(precision_score(**given))
    assert row["npv"] == pytest.approx(precision_score(**given, pos_label=0))
    _, mistaken, _, found = confusion_matrix(**given, normalize="all").ravel()
    assert row["net_benefit"] == pytest.approx(found - mistaken * threshold / (1 - threshold))
    share = np.average(ill, weights=weights)
    assert row["treat_all"] == pytest.approx((share - threshold) / (1 - threshold))


def test_a_share_of_all_is_not_certain():
    predictions, ill = two_classes()
    row = table_of(TWO, predictions, scored(ill, TWO.names)).loc[0.01]
    assert row["sensitivity"] == 1
    assert row["sensitivity_low"] == pytest.approx(ill.sum() / (ill.sum() + 1.96**2), abs=1e-4)


def test_censoring_weights_recover_the_figures_of_full_follow_up():
    rng, n = np.random.default_rng(0), 3000
    rate = np.exp(rng.normal(size=n)) / 40
    onset, death, leaving = rng.exponential([1 / rate, np.full(n, 80), np.full(n, 30)])
    ending, status = np.minimum(onset, death), np.where(onset < death, 1, 2)
    labels = event_times(np.minimum(ending, leaving), np.where(leaving < ending, 0, status))
    outcome = Times(("dementia",), (24.0,))
    risks = 1 - np.exp(-np.outer(rate, np.append(1, outcome.times)))
    row = table_of(outcome, Predictions(risks, risks), scored(labels)).loc[0.4]
    cases, positive = (status == 1) & (ending <= 24), risks[:, -1] >= 0.4
    known = (leaving >= ending) | (leaving >= 24)
    assert row["ppv_low"] < cases[positive].mean() < row["ppv_high"]
    assert cases[positive & known].mean() > row["ppv_high"]
    assert row["npv_low"] < 1 - cases[~positive].mean() < row["npv_high"]


def test_no_threshold_that_sets_a_few_people_apart_is_shared():
    predictions, ill = two_classes()
    table = table_of(TWO, predictions, scored(ill, TWO.names))
    above = pd.Series([np.sum(predictions.risks[:, 1] >= at) for at in table.index], table.index)
    few = above.between(1, 4) | (ill.size - above).between(1, 4)
    assert few.any()
    assert shareable.thresholds(table).index.tolist() == table.index[~few].tolist()


def test_subgroups_have_intervals_and_add_up():
    predictions, ill = two_classes()
    sites = np.repeat([*"ABCDE", None], [150, 100, 19, 15, 3, 13])
    groups = groupings(pd.DataFrame({"site": sites}), np.arange(ill.size))
    table = subgroup_scores(TWO, groups, predictions, scored(ill, TWO.names), Seed(0))
    first = table.iloc[0]
    assert first["auc"] == pytest.approx(roc_auc_score(ill[:150], predictions.risks[:150, 1]))
    assert first["auc_low"] < first["auc"] - 0.05 < first["auc"] + 0.05 < first["auc_high"]
    assert table["subjects"].sum() == ill.size
    assert shareable.subgroup_scores(table, "auc")["group"].tolist() == ["A", "B"]


def test_copies_of_a_subjects_row_narrow_no_interval():
    predictions, ill = two_classes()
    people = np.arange(ill.size).repeat(3)
    copied = ScoredRows(ill[people], people, np.ones(people.size), TWO.names, people)
    pd.testing.assert_frame_equal(
        table_of(TWO, predictions.take(people), copied),
        table_of(TWO, predictions, scored(ill, TWO.names)),
    )


def test_a_subgroup_with_four_cases_shares_no_auc():
    predictions, _ = two_classes(60)
    ill = np.repeat([1, 0, 1, 0], [4, 26, 5, 25])
    groups = groupings(pd.DataFrame({"site": np.repeat([*"AB"], 30)}), np.arange(60))
    table = subgroup_scores(TWO, groups, predictions, scored(ill, TWO.names), Seed(0))
    assert shareable.subgroup_scores(table, "auc")["auc"].isna().tolist() == [True, False]
