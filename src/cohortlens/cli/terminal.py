"""Text and tables on the terminal."""

import pandas as pd
from rich import box
from rich.table import Table

from cohortlens.api.display import plain_console, printable


def say(text: str = "") -> None:
    plain_console().print(printable(text), soft_wrap=True)


def show_table(title: str, cells: pd.DataFrame) -> None:
    table = Table(title=title, box=box.SIMPLE_HEAD, title_justify="left", title_style="bold")
    for place, name in enumerate(cells.columns):
        table.add_column(printable(name), justify="right" if place else "left", overflow="fold")
    for row in cells.itertuples(index=False, name=None):
        table.add_row(*map(printable, row))
    plain_console().print(table)
