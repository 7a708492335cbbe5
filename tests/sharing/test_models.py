"""Each kind of model, as an export holds it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cohortlens.cohort.comparison import profile
from cohortlens.execution import Executor
from cohortlens.explaining.attribution import explain_predictor
from cohortlens.kernels.trees import LEAF, Trees
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.registry import MODELS, learner_for
from cohortlens.outcomes import outcome_kind
from cohortlens.seeds import Seed
from cohortlens.selection.procedure import fit_predictor
from cohortlens.sharing.background import similar_groups
from cohortlens.sharing.predictor import TrainingRows, shared_predictor
from cohortlens.sharing.trees import off_rare_values, pruned
from cohortlens.stats.calibration import Unchanged
from cohortlens.stats.events import event_times
from cohortlens.store.soundness import check_booster

N_PEOPLE = 70
EVERY_MODEL = [(task, name) for task, models in MODELS.items() for name in models]


def visits(task, seed):
    """Two visits each. Two people have a category of their own, and extreme outcomes."""
    rng, people = np.random.default_rng(seed), np.arange(N_PEOPLE).repeat(2)
    x = rng.normal(size=(people.size, 2))
    town = np.where(people < 2, "Tiny", rng.choice(["A", "B", "C"], N_PEOPLE)[people])
    table = pd.DataFrame({"x": x[:, 0], "score": (3 * x[:, 1]).round(), "town": town})
    severity = x.sum(axis=1) + rng.normal(size=people.size) + 4 * (people < 2)
    y = {
        "class": np.digitize(severity, [-1, 1]),
        "number": severity,
        "time": event_times(12 * np.exp(-severity / 2), rng.choice([0, 1, 1, 2], people.size)),
    }[task]
    outcome, labels = outcome_kind(task).of(y, "y")
    return Dataset(table, labels, people, np.ones(people.size), outcome)


def people_by_leaf(trees, rows, people):
    """Walk each tree with sets of rows, apart from the kernels."""
    waiting = [(root, np.arange(len(rows))) for root in trees.roots]
    while waiting:
        node, members = waiting.pop()
        if trees.feature[node] == LEAF:
            yield len(set(people[members]))
            continue
        left = rows[members, trees.feature[node]] <= trees.threshold[node]
        waiting += [(trees.left[node], members[left]), (trees.right[node], members[~left])]


def ensembles(parts):
    prefixes = (name.removesuffix("roots") for name in parts if name.endswith("roots"))
    return [Trees(*(parts[prefix + field] for field in Trees._fields)) for prefix in prefixes]


@pytest.fixture(scope="module", params=EVERY_MODEL, ids="-".join)
def case(request):
    task, name = request.param
    data, learner = visits(task, 0), learner_for(name, task).replicate()
    everyone, n_rows = np.ones(N_PEOPLE, bool), len(data.labels)
    own = fit_predictor(data, learner, everyone, Unchanged(1, np.zeros(data.n_outputs)), Seed(0))
    encoded = own.transform(data.features)
    rows = TrainingRows(
        data.features, encoded, data.subjects, np.ones(n_rows, bool), data.first_rows
    )
    known = profile(data.features, data.subjects) | {"town": {"levels": ["A", "B", "C"]}}
    shared = shared_predictor(own, rows, known, data.outcome, learner.describes_no_one)
    return data, learner, own, shared


def test_no_leaf_cut_or_category_belongs_to_a_few(case):
    data, learner, _, shared = case
    model, encoder = shared.predictor.model, shared.predictor.transform
    assert "Tiny" not in encoder.categories["town"]
    rows = encoder(data.features)
    rows = model.scaling.apply(rows) if hasattr(model, "scaling") else rows.astype(np.float32)
    for trees in ensembles(learner.pack(model)):
        assert min(people_by_leaf(trees, rows, data.subjects)) >= 5
        for feature, column in enumerate(rows.T):
            holders = pd.Series(data.subjects).groupby(column).nunique()
            assert not np.isin(
                trees.threshold[trees.feature == feature], holders.index[holders < 5]
            ).any()


def test_only_pruned_trees_predict_otherwise_and_by_as_much_as_is_stated(case):
    data, learner, own, shared = case
    common = data.features[data.features["town"] != "Tiny"]
    gaps = np.abs(shared.predictor(common).risks - own(common).risks)
    gaps = gaps[:, 1:] if data.outcome.times is not None else gaps
    assert gaps.max(axis=1) == pytest.approx(shared.changes[common.index], abs=1e-9)
    if learner.name in ("forest", "xgboost"):
        last = [each(common).risks[:, -1] for each in (own, shared.predictor)]
        assert np.corrcoef(last)[0, 1] > 0.8
        assert np.mean(last[1]) == pytest.approx(np.mean(last[0]), abs=0.03)
        return
    new = visits(data.outcome.task, 1).features
    new = new if learner.name == "blend" else new[new["town"] != "Tiny"]
    assert shared.predictor(new).risks[:, -3:] == pytest.approx(own(new).risks[:, -3:], abs=1e-12)


def test_it_is_stored_as_arrays_and_explained_exactly(case):
    data, learner, own, shared = case
    predictor, rows = shared.predictor, shared.predictor.transform(data.features)
    parts = learner.pack(predictor.model)
    assert not any(name.endswith(".json") for name in parts)
    again = learner.unpack(parts, rows.shape[1], data.n_outputs)
    assert np.array_equal(again.predict(rows), predictor.model.predict(rows))
    with Executor(1) as executor:
        before, after = (
            explain_predictor(each, data.features[4:40], Seed(0), executor)
            for each in (own, predictor)
        )
    assert after.exact
    assert after.units == before.units
    assert np.corrcoef(before.values.ravel(), after.values.ravel())[0, 1] > 0.85


def stump(threshold):
    numbers = (np.array(each, np.int32) for each in ([0], [0, LEAF, LEAF], [1, 0, 0], [2, 0, 0]))
    roots, feature, left, right = numbers
    cut, values = np.array([threshold, 0, 0], np.float32), np.array([[9.0], [0], [1]])
    return Trees(roots, feature, cut, left, right, np.zeros(3, bool), values)


def test_a_cut_on_one_persons_value_moves_and_one_on_a_common_value_stays():
    rows = np.array([0] * 5 + [1] * 6 + [2] * 5, np.float32)[:, None]
    people = np.array([*range(5), *[5] * 6, *range(6, 11)])
    assert 1 < off_rare_values(stump(1), rows, people).threshold[0] < 2
    assert off_rare_values(stump(0), rows, people).threshold[0] == 0


def test_one_persons_many_visits_make_no_leaf():
    rows, people = np.arange(16.0)[:, None], np.array([*range(10), *[10] * 6])
    assert pruned(stump(9.5), rows, people).value.tolist() == [[6 / 16]]
    assert pruned(stump(9.5), rows, np.arange(16)).value.tolist() == [[0], [0], [1]]


@pytest.mark.parametrize("n_rows", [5, 9, 14, 101, 1203])
def test_each_background_point_stands_for_five_people_or_more(n_rows):
    groups = similar_groups(np.random.default_rng(0).normal(size=(n_rows, 3)))
    assert sorted(np.concatenate(groups)) == list(range(n_rows))
    assert min(map(len, groups)) >= 5
    assert np.ptp(list(map(len, groups))) <= 1


@pytest.mark.parametrize("field", ["left_children", "right_children", "split_indices"])
def test_xgboost_is_not_handed_a_tree_that_points_outside_itself(field):
    data, learner = visits("number", 0), learner_for("xgboost", "number")
    sample, _ = data.prepare(learner)
    content = learner.pack(learner.fit(sample, 0))["booster.json"].tobytes()
    check_booster(content, sample.features.shape[1])
    booster = json.loads(content)
    booster["learner"]["gradient_booster"]["model"]["trees"][0][field][0] = 10**6
    with pytest.raises(ValueError, match="not well formed"):
        check_booster(json.dumps(booster).encode(), sample.features.shape[1])


def test_leaves_hold_five_of_those_who_were_kept_in_the_replicates_too():
    data, learner = visits("class", 0), learner_for("forest").replicate()
    kept = np.arange(N_PEOPLE) % 3 > 0
    own = fit_predictor(data, learner, kept, Unchanged(1, np.zeros(3)), Seed(0))
    own, learnt = replace(own, replicates=(own.model,)), kept[data.subjects]
    encoded = own.transform(data.features)
    rows = TrainingRows(data.features, encoded, data.subjects, learnt, data.first_rows)
    known = profile(data.features, data.subjects)
    shared = shared_predictor(own, rows, known, data.outcome, False).predictor
    for model in (shared.model, *shared.replicates):
        assert min(people_by_leaf(model.trees, encoded[learnt], data.subjects[learnt])) >= 5
