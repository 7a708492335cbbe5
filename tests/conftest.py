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
