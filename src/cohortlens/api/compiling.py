"""Shorten the first run after an install, in which Numba compiles the kernels.

Numba compiles one function at a time in a process. The forest takes as long as all other kernels
together, so a second process compiles it into the cache meanwhile.
"""

import gc
import subprocess
import sys

import numpy as np

from cohortlens.execution import Executor
from cohortlens.explaining.forms import PROBABILITY, TreeForm
from cohortlens.kernels.forest import blank_trees, grow_forests
from cohortlens.kernels.jit import awaits_caching
from cohortlens.learners.base import Sample
from cohortlens.learners.forest import Forest, ForestModel
from cohortlens.learners.logistic import Logistic
from cohortlens.stats import metrics

_SAMPLE = Sample(np.eye(2), np.arange(2), np.ones(2), 2)


def _compile_forest() -> None:
    Forest(1).fit(_SAMPLE, 0)


def _compile_others() -> None:
    Logistic().fit(_SAMPLE, 0)
    stump = ForestModel(blank_trees(1, 1, 2))
    rows, labels = _SAMPLE.features, _SAMPLE.targets
    TreeForm(stump.trees, PROBABILITY, stump.predict).shap(rows, rows, np.arange(2))
    for statistic in (metrics.accuracy, metrics.auc):
        statistic(stump.predict(rows)[None], labels, _SAMPLE.weights[None])


def compile_kernels(executor: Executor) -> None:
    """Do nothing once they are cached. If the second process fails, this one compiles later."""
    if not awaits_caching(grow_forests):
        return
    with executor.stage("Compiling (first run only)"):
        if executor.n_cores > 1:
            command = [sys.executable, "-P", "-m", __name__]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
                _compile_others()
        _compile_forest()


if __name__ == "__main__":
    gc.disable()
    _compile_forest()
