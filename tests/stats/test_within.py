from itertools import product

import numpy as np
import pytest
import statsmodels.api as sm

from cohortlens.stats import within
from cohortlens.stats.events import COMPETING, EVENT, event_times

N = 60
RNG = np.random.default_rng(0)
SITE, WEIGHTS = RNG.integers(4, size=N), RNG.uniform(0.5, 2, (2, N))
GROUPS = [np.flatnonzero(site == SITE) for site in range(4)]
SCORES, DRAWS = RNG.integers(8, size=(N, 3)) / 8, RNG.integers(12, size=(2, N))


def share_of_pairs(scores, should_lead):
    pairs = [
        (WEIGHTS[1, i] * WEIGHTS[1, j], (1 + np.sign(scores[i] - scores[j])) / 2)
        for i, j in product(range(N), repeat=2)
        if SITE[i] == SITE[j] and should_lead(i, j)
    ]
    weights, won = np.transpose(pairs)
    return np.average(won, weights=weights)


@pytest.mark.parametrize(("n_classes", "scored"), [(2, [1]), (3, [0, 1, 2])])
def test_the_auc_counts_pairs_from_one_site(n_classes, scored):
    labels = np.where(SITE == 0, 0, DRAWS[0] % n_classes)
    areas = [
        share_of_pairs(SCORES[:, own], lambda i, j, own=own: labels[i] == own != labels[j])
        for own in scored
    ]
    found = within.auc(SCORES[:, :n_classes], labels, WEIGHTS, GROUPS)
    assert found[1] == pytest.approx(np.mean(areas))


def test_sites_of_one_class_each_have_no_auc():
    assert np.isnan(within.auc(SCORES[:, :2], SITE % 2, WEIGHTS, GROUPS)).all()


def test_r2_gives_each_site_an_intercept():
    predicted, labels = SCORES[:, 0], SCORES[:, 0] + SCORES[:, 1] + 3 * SITE
    error, spread = (
        sm.WLS(values, np.eye(4)[SITE], WEIGHTS[1]).fit().ssr
        for values in (labels - predicted, labels)
    )
    assert within.r2(predicted, labels, WEIGHTS, GROUPS)[1] == pytest.approx(1 - error / spread)


def test_uncensored_concordance_counts_pairs_from_one_site():
    time, status = DRAWS[0] + 1.0, np.where(DRAWS[1] < 3, COMPETING, EVENT)

    def should_lead(i, j):
        return status[i] == EVENT and time[i] <= 8 and (time[j] > time[i] or status[j] == COMPETING)

    found = within.concordance_until(SCORES[:, 0], event_times(time, status), WEIGHTS, GROUPS, 8)
    assert found[1] == pytest.approx(share_of_pairs(SCORES[:, 0], should_lead))
