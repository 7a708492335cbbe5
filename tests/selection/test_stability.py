"""The refits behind each risk's range."""

from dataclasses import replace

import numpy as np
import pandas as pd
from made_up import simulated_table
from numpy.testing import assert_allclose

from cohortlens.execution import Executor
from cohortlens.learners.dataset import Dataset
from cohortlens.learners.logistic import Logistic
from cohortlens.outcomes import Classes
from cohortlens.seeds import Seed
from cohortlens.selection.procedure import fit_predictor
from cohortlens.selection.stability import with_replicates
from cohortlens.stats.calibration import Unchanged

N = 200
X, LABELS = simulated_table(N, 2)
EVERYONE = np.ones(N, bool)
DATA = Dataset(
    pd.DataFrame(X, columns=[*"ab"]), LABELS, np.arange(N), np.ones(N), Classes((*"ny",))
)


def limits(data, kept):
    predictor = fit_predictor(data, Logistic(), kept, Unchanged(1, np.zeros(2)), Seed(0))
    with Executor(1) as executor:
        predictor = with_replicates(predictor, data, kept, Logistic(), 10, Seed(0), executor)
    return predictor.risk_limits(DATA.features)


def test_a_removed_subjects_label_does_not_move_a_range():
    kept = np.arange(N) >= 50
    flipped = replace(DATA, labels=np.where(kept, LABELS, 1 - LABELS))
    assert_allclose(limits(flipped, kept), limits(DATA, kept), atol=1e-4)


def test_copies_of_a_subjects_row_do_not_narrow_a_range():
    rows = np.arange(N).repeat(6)
    copied = Dataset(DATA.features.take(rows), LABELS[rows], rows, np.ones(rows.size), DATA.outcome)
    assert_allclose(limits(copied, EVERYONE), limits(DATA, EVERYONE), atol=0.02)
