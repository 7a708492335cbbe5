"""Kill runs at random moments, resume them, and compare their CSV files with an unbroken run's."""

import tempfile
from pathlib import Path

from harness import show

# isort: split
from killing import CASES, interrupt, trial


def main():
    rows = []
    for seed, (case, n_kills) in enumerate(zip(CASES, (24, 4, 11, 11), strict=True)):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(trial(case, Path(folder), n_kills, seed))
    show("kills", rows)
    with tempfile.TemporaryDirectory() as folder:
        show("interrupt", [dict(zip(("status", "seconds"), interrupt(Path(folder)), strict=True))])
