"""Table 1, and the included beside the excluded."""

import numpy as np
import pandas as pd
import pytest
from reading_pages import grid

import cohortlens as cl


def people(n=120):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": range(n),
            "age": rng.normal(70, 5, n),
            "tau": 100 * rng.lognormal(size=n),
            "sex": rng.choice(["F", "M"], n),
            "dx": np.tile(["CN", "AD"], n // 2),
        }
    )
    table.loc[:7, "age"] = np.nan
    return table


def valued(table, n_labelled, **options):
    table = table.assign(dx=table["dx"][:n_labelled])
    return cl.run_valuation(table, id="id", label="dx", method="knn", model="logistic", **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    codebook = tmp_path_factory.mktemp("table") / "codebook.csv"
    codebook.write_text("column,unit\nage,years\n")
    return valued(people(), 90, codebook=codebook)


def test_the_cells_are_conventional(run):
    cells, ill = grid(run, "Characteristics"), people()[:90].query("dx == 'AD'")
    women, tau = ill["sex"].eq("F"), ill["tau"].quantile([0.5, 0.25, 0.75])
    assert cells.loc["Sex: F", "AD"] == f"{women.sum()} ({women.mean():.1%})"
    assert cells.loc["tau", "AD"] == "{:.1f} [{:.1f}, {:.1f}]".format(*tau)
    assert cells.loc["Age (years)", "AD"] == f"{ill['age'].mean():.1f} ± {ill['age'].std():.1f}"
    assert cells.loc["Age (years)", "Missing"] == "8 (8.9%)"


def test_the_excluded_stand_beside_the_included(run):
    cells, age = grid(run, "The included and the excluded"), people()["age"][90:]
    assert cells.loc["Subjects"].tolist()[:2] == ["90", "30"]
    assert cells.loc["Age (years)", "Excluded"] == f"{age.mean():.1f} ± {age.std():.1f}"


def test_few_people_give_neither_quartiles_nor_a_table_of_the_excluded():
    few = valued(people(30), 27)
    assert few.tables["characteristics"].query("variable == 'tau'")["skewed"].all()
    assert "±" in grid(few, "Characteristics").loc["tau", "AD"]
    assert "inclusion" in few.tables
    with pytest.raises(IndexError):
        grid(few, "The included and the excluded")
