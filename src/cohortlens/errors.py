"""The errors that a user can put right, worded for Python or for the command line.

Messages are written with the command line's flags. In Python they name the arguments instead.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SAME_NAME = (
    "base budget classes codebook config covariates drop explainer external external-mapping "
    "external-volumes family features follow-up horizon id join keep label landmark mapping merge "
    "method metric model out outcome positive protocol quick reader remove scheduler seed site "
    "threshold time time-unit to volumes where "
    "competing death-window duration event harmonise measures start"
)
ARGUMENT_OF = {f"--{name}": name.replace("-", "_") for name in _SAME_NAME.split()} | {
    "--for": "purpose",
    "--formats": "formats",
    "--from": "from_",
    "--jobs": "n_jobs",
}
# Quoted text is the user's own, or a whole command, and stays as it is.
_QUOTED = r"""(?<!\w)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`)"""
_CHOICES = "class|number|slope|time|paper|select|markers"
_FLAG = re.compile(
    rf"{_QUOTED}|(?<![^\s(])(?P<flag>--[\w-]+)"
    rf"(?: (?P<value>{_QUOTED})|(?:(?<=outcome)|(?<=protocol)|(?<=for)) (?P<choice>{_CHOICES})\b)?"
)
_SHOW_FLAGS = ContextVar("show_flags", default=False)


@contextmanager
def command_line_wording() -> Iterator[None]:
    """Leave the flags in the messages of the enclosed work."""
    token = _SHOW_FLAGS.set(True)
    try:
        yield
    finally:
        _SHOW_FLAGS.reset(token)


def as_arguments(text: str) -> str:
    """Turn `--time-unit` into `time_unit=`, and `--id 'RID'` into `id='RID'`."""

    def argument(found: re.Match[str]) -> str:
        if found["flag"] not in ARGUMENT_OF:
            return found[0]
        value = repr(found["choice"]) if found["choice"] else found["value"] or ""
        return f"{ARGUMENT_OF[found['flag']]}={value}"

    return _FLAG.sub(argument, text)


def worded(text: str) -> str:
    """Name the options in a message as its reader would type them."""
    return text if _SHOW_FLAGS.get() else as_arguments(text)


class CohortError(ValueError):
    """Bad input or usage. The message says what was found and what to do about it."""

    def __str__(self) -> str:
        return worded(super().__str__())


class FitError(CohortError):
    """A model could not be fitted or gave unusable predictions."""


class NoRows(CohortError):
    """A table has a header and nothing else."""


class Resumable(CohortError):
    """The disk or the cluster failed, and the same command can continue once it is put right."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    quoted = [repr(str(item)[:80]) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
