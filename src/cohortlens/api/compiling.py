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
from cohortlens.kernels.gini import Gini
from cohortlens.kernels.jit import awaits_caching
from cohortlens.kernels.squared_error import SquaredError
from cohortlens.learners.base import Sample
from cohortlens.learners.forest import Forest, ForestModel, RegressionForest
from cohortlens.learners.logistic import Logistic
from cohortlens.learners.ridge import Ridge
from cohortlens.stats import metrics

_SAMPLE = Sample(np.eye(2), np.arange(2), np.ones(2), 2)
_NUMBERS = Sample(np.eye(2), np.arange(2.0), np.ones(2), 1)


def _compile_forest(predicts_classes: bool) -> None:
    if predicts_classes:
        Forest(1).fit(_SAMPLE, 0)
    else:
        RegressionForest(1).fit(_NUMBERS, 0)


def _compile_others(predicts_classes: bool) -> None:
    stump = ForestModel(blank_trees(1, 1, 2))
    rows, labels = _SAMPLE.features, _SAMPLE.targets
    TreeForm(stump.trees, PROBABILITY, stump.predict).shap(rows, rows, np.arange(2))
    if not predicts_classes:
        Ridge().fit(_NUMBERS, 0)
        return
    Logistic().fit(_SAMPLE, 0)
    for statistic in (metrics.accuracy, metrics.auc):
        statistic(stump.predict(rows)[None], labels, _SAMPLE.weights[None])


def compile_kernels(executor: Executor, predicts_classes: bool = True) -> None:
    """Do nothing once they are cached. If the second process fails, this one compiles later."""
    if not awaits_caching(grow_forests, Gini if predicts_classes else SquaredError):
        return
    with executor.stage("Compiling (first run only)"):
        if executor.n_cores > 1:
            command = [
                sys.executable,
                "-P",
                "-m",
                __name__,
                "classes" if predicts_classes else "numbers",
            ]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
                _compile_others(predicts_classes)
        _compile_forest(predicts_classes)


if __name__ == "__main__":
    gc.disable()
    _compile_forest(sys.argv[1] == "classes")
