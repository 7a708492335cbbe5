"""Progress on a terminal, in a log or in a notebook."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from cohortlens.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain_console(stderr: bool = False) -> Console:
    """The user's text is never read as markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    return console


def printable(text: object) -> str:
    encoding = plain_console().encoding
    return (
        _CONTROL.sub("?", str(text).replace("\u2212", "-"))
        .encode(encoding, "replace")
        .decode(encoding)
    )


class _Bars:
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._tasks: dict[str, bars.TaskID] = {}
        self._logged: dict[str, float] = {}

    def __call__(self, stage: str, done: float) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(stage, total=1)
        self._display.update(self._tasks[stage], completed=done)
        task = self._display.tasks[self._tasks[stage]]
        # A log file gets a line at the start and every half minute, in place of a moving bar.
        if self._display.disable and (task.elapsed or 0) >= self._logged.get(stage, 0) and done < 1:
            self._logged[stage] = (task.elapsed or 0) + 30
            left = (
                f": {done:.0%}, about {task.time_remaining:.0f} s left"
                if task.time_remaining
                else ""
            )
            self.tell(f"{stage}{left}")

    def tell(self, message: str) -> None:
        self._display.console.print(printable(message), soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    console = plain_console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    # A notebook would need widgets for a moving bar, so it gets lines as a log does.
    still = console.is_jupyter or not console.is_terminal
    with bars.Progress(*columns, console=console, disable=still) as display:
        yield _Bars(display)
