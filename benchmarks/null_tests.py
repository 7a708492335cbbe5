"""How often the default tests of `markers` reject on simulated cohorts, with and without an effect.

Each cohort goes through the whole study, forests included, with a small budget.
"""

import sys

import pandas as pd
from harness import show
from joblib import Parallel, delayed
from null_claims import claims


def main(counts=(200, 200, 30)):
    shares = {}
    for kind, count in zip(("unrelated", "continuum", "subtypes"), counts, strict=True):
        found = Parallel(-1)(delayed(claims)(kind, seed) for seed in range(count))
        shares[f"{kind} ({count})"] = pd.DataFrame(found).astype(float).mean()
    show("null_tests", pd.DataFrame(shares).rename_axis("share of cohorts").reset_index())


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:])))
