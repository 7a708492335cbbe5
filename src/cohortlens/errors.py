"""The errors that a user can put right."""

from collections.abc import Iterable


class CohortError(ValueError):
    """Bad input or usage. The message says what was found and what to do about it."""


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
