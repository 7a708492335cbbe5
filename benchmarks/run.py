"""Run the benchmarks: all of them, or those named. Nothing else should be using the machine."""

import sys
from importlib import import_module

BENCHMARKS = (
    "valuation",
    "explanation",
    "steps",
    "reading",
    "markers",
    "scaling",
    "commands",
    "quality",
    "survival",
    "outliers",
    "forest_removal",
    "verdicts",
    "null_tests",
    "sites",
    "kills",
    "fuzz",
    "installs",
)

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        if name not in BENCHMARKS:
            sys.exit(f"There is no benchmark {name!r}. Choose from: {', '.join(BENCHMARKS)}.")
        import_module(name).main()
