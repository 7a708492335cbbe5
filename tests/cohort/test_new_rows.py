"""New and external rows are read as the training rows were."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cohortlens as cl
from cohortlens.cohort.new_subjects import new_subjects
from cohortlens.cohort.training import Training
from cohortlens.settings import Definition

CASES = Path(__file__).parents[1] / "cases"


def typed(name):
    return pd.read_csv(CASES / name, dtype=str, keep_default_na=False)


def with_genotypes(table):
    return table.assign(snp=np.resize(["AA", "Aa", "Aa"], len(table)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return cl.run_selection(
        with_genotypes(typed("new-rows/in.csv")),
        out=tmp_path_factory.mktemp("trained") / "run",
        external=with_genotypes(typed("new-rows/ext.csv")),
        id="id",
        label="dx",
        model="logistic",
        quick=True,
        budget=200,
        n_jobs=1,
    )


@pytest.fixture
def new():
    return with_genotypes(typed("plus-minus/new.csv"))


def predicted(run, table):
    return cl.predict(run, table, id="id", n_jobs=1).tables["predictions"].set_index("subject")


def is_flagged(column):
    return column.fillna("").astype(bool)


def test_a_minus_is_not_imputed(run, new):
    assert is_flagged(predicted(run, new)["imputed"]).sum() == 1


def test_a_real_999_is_kept_in_a_small_batch(run):
    table = predicted(run, with_genotypes(typed("new-rows/new.csv")))
    assert not is_flagged(table["imputed"]).any()


def test_a_new_genotype_is_not_taken_for_a_known_one(run, new):
    new.loc[1, "snp"] = "aa"
    assert "snp" in predicted(run, new).loc["B1", "outside_training_range"]


def test_spellings_of_sex_match(run, new):
    spelled = new.replace({"sex": {"F": "Female", "M": "male"}})
    assert_allclose(predicted(run, spelled)["p_AD"], predicted(run, new)["p_AD"])


def test_other_units_stand_among_the_findings(run):
    assert "'tau' seems to be in other units" in " ".join(run.findings)


def test_an_unknown_word_among_numbers_stops_the_run(run, new):
    new.loc[3, "tau"] = "high"
    with pytest.raises(cl.CohortError, match="'high'"):
        predicted(run, new)


@pytest.mark.parametrize("seed", range(3))
def test_a_rows_risk_does_not_depend_on_the_other_rows(seed, run, new):
    rng, table = np.random.default_rng(seed), new.head(12).copy()
    for name in ("tau", "ptau", "MMSE", "sexn"):
        table.loc[rng.choice(12, 3), name] = rng.choice(["999", "-4", "9", "9999", ">30", "-"], 3)
    for name in ("amy", "hand", "sex"):
        table.loc[rng.choice(12, 3), name] = rng.choice(["-", "n/a", "pos", "l", "female", "1"], 3)
    together = predicted(run, table)["risk_AD"]
    for part in np.split(rng.permutation(12), [1, 2, 5]):
        alone = predicted(run, table.iloc[part])["risk_AD"]
        assert_allclose(alone, together[alone.index], rtol=1e-12)


@pytest.mark.parametrize("name", ["tau_feature", "time"])
def test_a_codebook_lasts_whatever_the_feature_is_called(name, tmp_path):
    table = pd.DataFrame(
        {name: np.linspace(1, 9, 40), "x": np.sin(range(40)), "dx": ["CN", "AD"] * 20}
    )
    table.loc[:2, name] = 5.5
    (codebook := tmp_path / "codebook.csv").write_text(f"column,type,missing\n{name},number,5.5\n")
    main = cl.load_cohort(table, label="dx", codebook=codebook)
    new, _ = new_subjects(table, Definition(), Training.of(main), main.definition)
    assert new.features.iloc[:, 0].isna().sum() == 3
