"""How often a result is attributed to site, in simulated cohorts with and without cause.

Every measure differs by site in all of them. The linear model stands in for the whole study.
"""

import sys

import numpy as np
import pandas as pd
from harness import show
from made_up_sites import site_findings

# Per kind: the spread of the outcome between sites, and the effect of a measure on it.
KINDS = {"unrelated": (0, 1), "unrelated, no signal": (0, 0), "site alone": (1, 0)}


def main(count=200):
    rows = []
    for outcome in ("class", "number", "time"):
        for kind, effects in KINDS.items():
            n = count if effects[0] == 0 else count // 5
            found = pd.DataFrame([site_findings(outcome, *effects, seed) for seed in range(n)])
            shares = found[["outcome_differs", "owes_much"]].mean()
            within = np.mean([score.estimate for score in found["within"]])
            rows.append(
                {"outcome": outcome, "kind": kind, "cohorts": n, **shares, "within": within}
            )
    show("sites", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
