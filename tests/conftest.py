import pytest
from harness import PUBLIC_DATA


@pytest.fixture(scope="session")
def public():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are absent; set COHORTLENS_DATA to their folder")
    return PUBLIC_DATA
