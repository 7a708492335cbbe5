"""Parse the arguments and run a command."""

import argparse
import sys
from pathlib import Path

from cohortlens.errors import CohortError
from cohortlens.settings import Settings


def main() -> int:
    parser = argparse.ArgumentParser("cohortlens")
    parser.add_argument("command", choices=["value", "select"])
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=-1)
    for name in list(Settings.model_fields)[1:]:
        parser.add_argument(f"--{name}")
    options = vars(parser.parse_args())
    kind, out, jobs = (options.pop(name) for name in ("command", "out", "jobs"))
    from cohortlens.api.studies import run_study

    try:
        print(run_study(kind, Settings.of(options), out, jobs, None))
    except CohortError as error:
        print(error, file=sys.stderr)
        return 2
    return 0
