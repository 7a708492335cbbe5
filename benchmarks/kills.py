"""Kill and resume runs, or send them to Dask, and compare their CSV files with a plain run's."""

import sys
import tempfile
from pathlib import Path

from distributed import LocalCluster
from harness import show

# isort: split
from killing import CASES, interrupt, same_on_cluster, trial

KILLS = dict.fromkeys(CASES, 11) | {"value": 24, "value, XGBoost": 4}


def main(most_kills=None):
    rows = []
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        for seed, (case, n_kills) in enumerate(KILLS.items()):
            with tempfile.TemporaryDirectory() as name:
                row = trial(case, Path(name), min(n_kills, most_kills or n_kills), seed)
                same = same_on_cluster(case, Path(name), cluster.scheduler_address)
            rows.append(row | {"same bytes on Dask": same})
    show("kills", rows)
    with tempfile.TemporaryDirectory() as folder:
        show("interrupt", [dict(zip(("status", "seconds"), interrupt(Path(folder)), strict=True))])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
