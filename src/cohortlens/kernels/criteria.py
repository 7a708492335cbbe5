"""What the tree grower asks of a criterion. Each function takes the criterion first.

A score is positive and the highest is best. A cut with all rows on its left scores `NO_CUT`.
"""

from collections.abc import Callable
from typing import Any

from cohortlens.kernels import gini, squared_error
from cohortlens.kernels.jit import by_first_argument

_MODULES = {gini.Gini: gini, squared_error.SquaredError: squared_error}


def _step(name: str) -> Callable[..., Any]:
    return by_first_argument({kind: getattr(module, name) for kind, module in _MODULES.items()})


# Take in a node, filling `packed` if it is large. Return its draws, and whether it is pure.
summarise = _step("summarise")
# Return a score that no cut of the node can beat, or infinity if that is not worth finding.
ceiling = _step("ceiling")
# In a small node, score a vector of cuts of the features in `tile`.
score_values = _step("score_values")
# In a large node, fill `below` for the outputs that `packed` has no room for.
sum_other_outputs = _step("sum_other_outputs")
# In a large node, score the cuts after a vector of the `present` ranks.
score_ranks = _step("score_ranks")
# Return one output of the node as a leaf.
leaf_value = _step("leaf_value")
# Turn the node's best score into the decrease in impurity, summed over its draws.
impurity_decrease = _step("impurity_decrease")
