"""Mangle small valid inputs at random. Anything but a result or a `CohortError` is a fault."""

import sys
import tempfile
import time
from pathlib import Path

from harness import show

# isort: split
from fuzzing import TARGETS, faults


def main(seconds_each=25, first_seed=0):
    rows = []
    for target in TARGETS:
        found, seed, deadline = {}, first_seed, time.monotonic() + seconds_each
        with tempfile.TemporaryDirectory() as folder:
            while time.monotonic() < deadline:
                found = faults(target, range(seed, seed := seed + 50), Path(folder)) | found
        rows.append({"target": target, "inputs": seed - first_seed, "faults": len(found)})
        for place, example in found.items():
            print(target, place, example)
    show("fuzz", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
