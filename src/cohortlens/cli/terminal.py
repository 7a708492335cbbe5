"""Text, tables and progress bars."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table

from cohortlens.progress import Progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _console(stderr: bool = False) -> Console:
    """The user's text is never read as markup."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    return console


def _plain(text: object) -> str:
    encoding = _console().encoding
    return (
        _CONTROL.sub("?", str(text).replace("\u2212", "-"))
        .encode(encoding, "replace")
        .decode(encoding)
    )


def say(text: str = "") -> None:
    _console().print(_plain(text), soft_wrap=True)


def show_table(title: str, cells: pd.DataFrame) -> None:
    table = Table(title=title, box=box.SIMPLE_HEAD, title_justify="left", title_style="bold")
    for place, name in enumerate(cells.columns):
        table.add_column(_plain(name), justify="right" if place else "left", overflow="fold")
    for row in cells.itertuples(index=False, name=None):
        table.add_row(*map(_plain, row))
    _console().print(table)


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
        self._display.console.print(_plain(message), soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    console = _console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=console, disable=not console.is_terminal) as display:
        yield _Bars(display)
