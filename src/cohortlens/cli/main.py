"""Run a command and choose the exit status."""

import gc
import multiprocessing
import os
import signal
import sys
import warnings

from cohortlens.errors import CohortError, command_line_wording

DONE, BAD_INPUT, INTERRUPTED = 0, 2, 130


def main(arguments: list[str] | None = None) -> int:
    from cohortlens.cli.parser import build_parser  # after `console` has taken over Ctrl-C

    options = vars(build_parser().parse_args(arguments))
    with command_line_wording():
        try:
            from cohortlens.cli import commands

            getattr(commands, options.pop("command"))(**options)
        except CohortError as error:
            print(f"cohortlens: {error}", file=sys.stderr)
            return BAD_INPUT
    return DONE


def _interrupt(*_: object) -> None:
    """Leave at once: files are written whole and finished blocks are in the checkpoint."""
    show_cursor = b"\x1b[?25h" * sys.stderr.isatty()
    os.write(
        2, show_cursor + b"\ncohortlens: interrupted. Run the same command again to continue.\n"
    )
    for worker in multiprocessing.active_children():
        worker.terminate()
    os._exit(INTERRUPTED)


def console() -> None:
    """The `cohortlens` program."""
    signal.signal(signal.SIGINT, _interrupt)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # Importing, compiling and drawing make millions of objects, and few cycles worth collecting.
    gc.set_threshold(100_000)
    sys.exit(main())
