"""More workers, checkpoints and larger inputs, on simulated data."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from harness import measure_command, show, timed
from made_up import simulated_table

import cohortlens as cl
from cohortlens.api.cluster import DaskCluster
from cohortlens.api.inputs import training_data
from cohortlens.execution import Block, Executor
from cohortlens.learners.forest import Forest
from cohortlens.seeds import Seed
from cohortlens.stats.metrics import CLASS_METRICS
from cohortlens.store.checkpoint import BlockFile
from cohortlens.valuation.game import Problem
from cohortlens.valuation.methods import METHODS

BUDGET = 20_000


class TimedBlockFile(BlockFile):
    seconds = 0.0

    def put(self, key, result):
        self.seconds += timed(lambda: BlockFile.put(self, key, result), time.perf_counter)[1]


def valuation_seconds(budget=BUDGET, **where):
    problem = Problem(
        training_data(*simulated_table(575, 39), None)[0],
        None,
        Forest(),
        CLASS_METRICS["accuracy"],
        Seed(0),
    )
    with Executor(**where) as executor:
        return timed(lambda: METHODS["shapley"](problem, budget, executor), time.perf_counter)[1]


def nothing(shared, seed):
    return {"sums": np.zeros((460, 2))}


def workers():
    valuation_seconds(100)
    seconds = {"threads": [valuation_seconds(n_jobs=count) for count in (1, 2)], "Dask workers": []}
    for count in (1, 2):
        with (
            LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            ) as cluster,
            Client(cluster) as client,
        ):
            valuation_seconds(2000, cluster=DaskCluster(client))
            seconds["Dask workers"].append(valuation_seconds(cluster=DaskCluster(client)))
            empty = [Block(nothing, None, Seed(0) / number) for number in range(2000)]
            overhead = timed(
                lambda client=client, empty=empty: list(DaskCluster(client).run(empty)),
                time.perf_counter,
            )[1] / len(empty)
    show(
        "workers",
        [
            {"on": name, "one": one, "two": two, "speed-up": one / two}
            for name, (one, two) in seconds.items()
        ],
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(TimedBlockFile(Path(folder) / "blocks")) as blocks,
    ):
        total = valuation_seconds(n_jobs=2, checkpoint=blocks)
    show(
        "overheads",
        [
            {
                "checkpoint, % of run": 100 * blocks.seconds / total,
                "Dask, ms per empty block": 1000 * overhead,
            }
        ],
    )


def growth():
    """Each study with fixed work per subject, at the papers' size and at ten times that."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for subjects in (2250, 22_500):
            data = cl.simulate(folder / str(subjects), subjects) / "adni"
            for study, *options in (
                ("select", "--quick", "--method", "oob"),
                ("markers", "--budget", "40"),
            ):
                seconds, peak = measure_command(
                    study, data, *options, "--out", folder / f"{study}{subjects}"
                )
                rows.append(
                    {
                        "run": " ".join([study, *options]),
                        "subjects in the download": subjects,
                        "seconds": seconds,
                        "peak MB": peak,
                    }
                )
        X, y = simulated_table(100_000, 39)
        pd.DataFrame(X.round(3)).add_prefix("x").assign(dx=y).to_csv(
            folder / "large.csv", index=False
        )
        seconds, peak = measure_command(
            "value",
            folder / "large.csv",
            "--label",
            "dx",
            "--method",
            "oob",
            "--out",
            folder / "oob",
        )
    show(
        "growth",
        [
            *rows,
            {
                "run": "value --method oob",
                "subjects in the download": len(y),
                "seconds": seconds,
                "peak MB": peak,
            },
        ],
    )


def main():
    workers()
    growth()
