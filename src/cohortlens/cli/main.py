"""Run a command and choose the exit status."""

import sys

from cohortlens.cli.parser import build_parser
from cohortlens.errors import CohortError

DONE, BAD_INPUT, INTERRUPTED = 0, 2, 130


def main(arguments: list[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    try:
        from cohortlens.cli import commands

        getattr(commands, options.pop("command"))(**options)
    except CohortError as error:
        print(f"cohortlens: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("\ncohortlens: interrupted. Run the same command again to continue.", file=sys.stderr)
        return INTERRUPTED
    return DONE
