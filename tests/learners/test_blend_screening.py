"""The lasso on tables so wide that it screens their columns."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cohortlens.learners.base import Sample
from cohortlens.learners.blend import linear
from cohortlens.learners.blend.learner import Blend
from cohortlens.learners.blend.training import Prepared

N_ROWS, N_COLUMNS = 120, 4000
X = np.random.default_rng(0).normal(size=(N_ROWS, N_COLUMNS))


def lasso(labels):
    sample = Sample(X, labels, np.ones(N_ROWS), 2)
    return linear.lasso(Blend().training(Prepared(sample), np.arange(N_ROWS), 0))


@pytest.mark.parametrize("most", [N_ROWS, linear._MOST_COLUMNS])
def test_held_out_scores_of_noise_stay_at_chance(most, monkeypatch):
    """The fewer columns are kept, the more a leak in choosing them would show."""
    monkeypatch.setattr(linear, "_MOST_COLUMNS", most)
    draws = np.random.default_rng(1).integers(2, size=(4, N_ROWS))
    areas = [roc_auc_score(labels, lasso(labels).held_out[:, 0]) for labels in draws]
    assert np.mean(areas) == pytest.approx(0.5, abs=0.08)


def test_a_few_true_columns_are_found_with_their_signs():
    labels = 1 * (X[:, 17] - X[:, -1] > 0)
    member = lasso(labels)
    slopes = member.part[:N_COLUMNS, 0]
    assert (slopes.argmax(), slopes.argmin()) == (17, N_COLUMNS - 1)
    assert roc_auc_score(labels, member.held_out[:, 0]) > 0.9
