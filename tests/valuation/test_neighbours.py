import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cohortlens.valuation.neighbours import _nearest_first


@pytest.mark.parametrize("n_rows", [1, 255, 256, 257])
def test_tied_neighbours_keep_the_order_of_their_rows(n_rows):
    """Whole scores have exact distances, which scaling leaves tied only up to rounding."""
    scores = np.random.default_rng(0).integers(4, size=(30 + n_rows, 5))
    exact = np.sum((scores[:30, None] - scores[30:]) ** 2, axis=2)
    cases, train = np.split((scores - scores.mean(axis=0)) / scores.std(), [30])
    found = _nearest_first(cases, train, np.sum(train**2, axis=1))
    assert_array_equal(found, exact.argsort(axis=1, kind="stable"))
