"""Relatives, copies and one person's rows stay on one side of every split."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cohortlens as cl
from cohortlens.learners.bagging import Bagging
from cohortlens.learners.blend.learner import Blend
from cohortlens.learners.blend.training import Prepared
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.forest import Forest
from cohortlens.markers import forests
from cohortlens.outcomes.classes import Classes
from cohortlens.seeds import Seed
from cohortlens.selection import paper

CASES = Path(__file__).parents[1] / "cases"
QUICK = {"id": "id", "label": "dx", "quick": True, "n_jobs": 1}


def relatives(n_families=50, size=3, seed=0):
    """Noise that relatives share, as they do their class: only a leak can predict it."""
    rng = np.random.default_rng(seed)
    kin = np.repeat(np.arange(n_families), size)
    noise = rng.normal(size=(n_families, 4))[kin] + rng.normal(0, 0.01, (kin.size, 4))
    return pd.DataFrame(noise, columns=list("abcd")).assign(
        id=[f"s{seed}-{number:03}" for number in range(kin.size)],
        dx=np.array(["CN", "AD"])[kin % 2],
        kin=[f"f{number}" for number in kin],
        clinic=rng.choice(["north", "south", "west"], kin.size),
    )


def dataset():
    """Forty subjects with two rows each, in families of unequal size."""
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(40), 2)
    families = pd.factorize(rng.integers(25, size=40))[0]
    features = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    return Dataset(
        features, subjects % 2, subjects, np.ones(80), Classes(("CN", "AD")), None, families
    )


def is_split(families, mask):
    return bool(set(families[mask]) & set(families[~mask]))


def held_out_auc(run):
    table = run.tables["predictions"]
    return roc_auc_score(table["label"] == "AD", table["p_AD"])


def test_relatives_would_leak_without_the_option():
    assert held_out_auc(cl.run_markers(relatives(), drop=["kin"], budget=20, **QUICK)) > 0.9


def test_no_family_helps_to_predict_itself_in_markers(monkeypatch):
    tuned, tune = [], forests.tune

    def watched(sample, units, *rest):
        tuned.append(pd.Series(sample.features[:, 0]).groupby(units).agg(np.ptp))
        return tune(sample, units, *rest)

    monkeypatch.setattr(forests, "tune", watched)
    assert held_out_auc(cl.run_markers(relatives(), family="kin", budget=20, **QUICK)) < 0.7
    assert max(map(len, tuned)) <= 50  # tuning deals out families, not the 150 subjects


def test_no_family_helps_to_predict_itself_in_select_or_across_sites():
    run = cl.run_selection(relatives(), family="kin", site="clinic", budget=200, **QUICK)
    assert held_out_auc(run) < 0.7
    across = run.tables["performance"].query("cohort == 'new_sites' and metric == 'auc'")
    assert across["estimate"].max() < 0.7


@pytest.mark.parametrize("seed", range(3))
def test_folds_and_the_papers_split_take_whole_families(seed):
    data = dataset()
    for masks in (data.folds(5, Seed(seed)), list(paper.split(data, Seed(seed)).values())):
        assert not any(is_split(data.families, mask) for mask in masks)
        assert np.all(np.sum(masks, axis=0) == 1)


def test_bags_take_whole_families():
    data = dataset()
    _, left_out = Bagging.of(data, Forest(5)).draw(Seed(0), 20)
    assert left_out.any()
    assert not any(is_split(data.families, mask) for mask in left_out)


@pytest.mark.parametrize("odd", ["7b", "99", "999"])
def test_any_name_makes_a_family(odd):
    table = relatives(12, 2)
    table["kin"] = table["kin"].str[1:].replace("11", odd)
    cohort = cl.load_cohort(table, id="id", label="dx", family="kin")
    assert cohort.families.tolist() == np.repeat(range(12), 2).tolist()


@pytest.mark.parametrize("prefix", ["f", "00"])
def test_an_external_cohort_may_share_no_family(prefix):
    ours, theirs = (relatives(seed=seed).replace("^f", prefix, regex=True) for seed in (0, 1))
    with pytest.raises(cl.CohortError, match="50 of its families"):
        cl.run_selection(ours, family="kin", external=theirs, budget=200, **QUICK)


def test_copied_rows_do_not_make_noise_predictive():
    run = cl.run_selection(CASES / "copied-rows/in.csv", budget=200, **QUICK)
    assert held_out_auc(run) < 0.62
    assert "copies" in " ".join(run.findings)


def test_rows_that_match_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(4, size=(300, 4)), columns=list("abcd"))
    assert not cl.load_cohort(table.assign(dx=["CN", "AD"] * 150), label="dx").flow.cautions


@pytest.mark.parametrize("name", ["projid", "RID", "case_no", "x7"])
def test_a_repeating_identifier_stops_the_run(name):
    table = pd.read_csv(CASES / "copied-rows/projid.csv").rename(columns={"projid": name})
    with pytest.raises(cl.CohortError, match=f"id={name!r}"):
        cl.load_cohort(table, label="dx")
    assert cl.load_cohort(table, label="dx", id=name).to_frame()["subject"].nunique() == 80


def test_signs_of_visits_are_named_without_an_identifier():
    cohort = cl.load_cohort(CASES / "visits-without-id/visits.csv", label="Group")
    assert "as one person's visits would" in " ".join(cohort.flow.cautions)


@pytest.mark.parametrize(("column", "option"), [("household", "household"), ("famid", None)])
def test_a_condition_on_the_family_is_not_quoted(column, option):
    names = [f"Ames{number // 2}" for number in range(40)]
    table = pd.DataFrame({column: names, "x": np.sin(range(40)), "dx": ["CN", "AD"] * 20})
    cohort = cl.load_cohort(table, label="dx", family=option, where=f"{column} != Ames3")
    assert cohort.flow.steps[-1][:2] == ("Does not meet: a condition on the family", 2)


def test_the_blends_inner_folds_take_whole_families():
    data = dataset()
    inner = Prepared(data.prepare(Blend())[0])
    assert not any(is_split(data.clusters[inner.order], inner.folds == fold) for fold in range(5))
