"""Whole studies on both cores: from the command line, cold and warm, and from Python."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

from harness import SHAPES, measure_command, shaped_table, show, timed
from made_up import PUBLIC_DATA

import cohortlens as cl

PAQUID = [PUBLIC_DATA / "paquid/baseline.csv", "--id", "ID", "--label", "outcome"]
STUDIES = {
    "value": (cl.run_valuation, {"drop": "month"}),
    "select": (cl.run_selection, {"drop": "month"}),
    "markers": (cl.run_markers, {"time": "month", "budget": 100}),
}


def commands(folder):
    adni, aibl = folder / "sim/adni", folder / "sim/aibl"
    yield "--help", ["--help"]
    yield "simulate", ["simulate", folder / "sim"]
    yield "inspect, ADNI", ["inspect", adni]
    for name, arguments in {
        "value, PAQUID": ["value", *PAQUID],
        "select, PAQUID": ["select", *PAQUID],
        "select, ADNI and AIBL": ["select", adni, "--external", aibl],
        "select, ADNI, logistic": ["select", adni, "--model", "logistic"],
        "select, ADNI, xgboost": ["select", adni, "--model", "xgboost"],
        "markers, ADNI": ["markers", adni],
        "predict, AIBL": ["predict", folder / "select, ADNI and AIBL", aibl],
    }.items():
        yield name, [*arguments, "--out", folder / name]
    yield "report, of that select", ["report", folder / "select, ADNI and AIBL"]


def command_rows(folder):
    for name, arguments in commands(folder):
        seconds, peak = measure_command(*arguments)
        yield {"command": name, "seconds": seconds, "peak MB": peak}


def shape_rows(folder):
    """Python's times leave out start-up and, with no folder to write, the pages."""
    for shape in SHAPES:
        X, y, groups = shaped_table(shape)
        table, path = X.assign(dx=y, id=groups), folder / f"{shape}.csv"
        table.assign(month=12 * table.groupby("id").cumcount()).to_csv(path, index=False)
        for study, (function, options) in STUDIES.items():
            options = {"id": "id", "label": "dx"} | options
            flags = [text for name, value in options.items() for text in (f"--{name}", value)]
            row, out = {"shape": shape, "study": study}, folder / f"{shape} {study}"
            row["command"], row["peak MB"] = measure_command(study, path, *flags, "--out", out)
            row["its pages alone"] = timed(partial(cl.render_report, out), time.perf_counter)[1]
            if shape != "tall" or study == "value":
                row["Python"] = timed(partial(function, path, **options), time.perf_counter)[1]
            if shape == "small":
                with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=f"{out} cache"):
                    row["first run"] = measure_command(study, path, *flags, "--out", f"{out} cold")[
                        0
                    ]
            yield row


def main():
    X, y, _ = shaped_table("small")
    cl.run_selection(X.assign(dx=y), label="dx", quick=True)  # compiles, if need be
    with tempfile.TemporaryDirectory() as name:
        show("commands", command_rows(Path(name)))
        show("shapes", shape_rows(Path(name)))
