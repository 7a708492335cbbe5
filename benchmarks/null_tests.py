"""How often the default tests of `markers` reject on simulated cohorts, with and without an effect.

Each cohort goes through the whole study, forests included, with a small budget. It is complete, or
has gaps that depend on class, phase or time. Arguments: the cohorts of each kind, then any of
those four names.
"""

import sys

import pandas as pd
from harness import show
from joblib import Parallel, delayed
from null_claims import claims

KINDS = ("unrelated", "continuum", "subtypes")
GAPS = {"complete": None, "class": "class", "phase": "phase", "time": "time"}


def rejections(kind, count, gaps):
    """Return "rejected / ran" for each family of tests, and the mean AUC."""
    found = Parallel(-1)(delayed(claims)(kind, seed, gaps=gaps) for seed in range(count))
    table = pd.DataFrame(found).astype(float)
    auc = {"mean AUC": f"{table.pop('auc').mean():.3f}"}
    return auc | {name: f"{ran.sum():.0f} / {ran.count()}" for name, ran in table.items()}


def main(counts=(200, 200, 30), names=tuple(GAPS)):
    for name in names:
        columns = {
            kind: rejections(kind, count, GAPS[name])
            for kind, count in zip(KINDS, counts, strict=True)
        }
        table = pd.DataFrame(columns).fillna("").rename_axis("cohorts rejected / tested")
        show(f"null_tests_{name}" if GAPS[name] else "null_tests", table.reset_index())


if __name__ == "__main__":
    main(tuple(map(int, sys.argv[1:4])) or (200, 200, 30), sys.argv[4:] or tuple(GAPS))
