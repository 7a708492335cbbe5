import pandas as pd
import pytest
from made_up import PUBLIC_DATA

import cohortlens as cl
from cohortlens.cli.main import main


@pytest.fixture(scope="session")
def public():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are absent; set COHORTLENS_DATA to their folder")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def abide(public):
    """Its cortical thickness with site, age and sex, and the names of the thicknesses."""
    people = pd.read_csv(public / "abide/Phenotypic_V1_0b_preprocessed1.csv", index_col="FILE_ID")
    sides = (public / f"abide/{side}.aparc_table_thickness.tsv" for side in ("lh", "rh"))
    thickness = pd.concat([pd.read_csv(path, sep="\t", index_col=0) for path in sides], axis=1)
    people = people.loc[thickness.index]
    table = thickness.assign(
        site=people["SITE_ID"], age=people["AGE_AT_SCAN"], sex=people["SEX"] * 1.0
    )
    return table.reset_index(drop=True), list(thickness)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Small made-up downloads: `adni`, `aibl` and `truth.csv`."""
    return cl.simulate(tmp_path_factory.mktemp("simulated"), subjects=450, seed=1)


@pytest.fixture
def write(tmp_path):
    """Write a file from text whose lines are parted by " | ", and return its path."""

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace(" | ", "\n") + "\n", encoding="utf-8")
        return path

    return write


@pytest.fixture
def command(capsys):
    """Run the command line here, and return its status and all that it printed."""

    def command(*arguments):
        status = main(list(map(str, arguments)))
        return status, "".join(capsys.readouterr()[::-1])

    return command
