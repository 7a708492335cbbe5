"""Real Word tables, whose columns fit the paper."""

import numpy as np
from docx.document import Document as WordFile
from docx.oxml import OxmlElement
from docx.shared import Pt

from cohortlens.arrays import Floats
from cohortlens.report.manuscript.layout import CELL, CELL_PADDING, CELL_POINTS, TABLE, TEXT_WIDTH

Rows = list[list[str]]  # the headings come first

_LETTER = 0.62 * CELL_POINTS  # a generous width, in points
_LONGEST_WORD, _LONGEST_LINE, _LEAST_NAME = 22, 60, 18  # in letters
_MOST_ROWS_ON_ONE_PAGE = 25


def _width_limits(rows: Rows) -> tuple[Floats, Floats]:
    """Return the points that each column needs to keep its words whole, and its cells."""
    least, most = [], []
    for heading, *cells in zip(*rows, strict=True):
        words = " ".join([heading, *cells]).split()
        least.append(min(max(map(len, words)) + 1, _LONGEST_WORD))
        most.append(min(max([least[-1], len(heading) // 2, *map(len, cells)]), _LONGEST_LINE))
    least[0] = max(least[0], min(most[0], _LEAST_NAME))
    least_points, most_points = _LETTER * np.array([least, most]) + 2 * CELL_PADDING
    return least_points, most_points


def column_blocks(rows: Rows) -> list[Rows]:
    """Split a table that is too wide for the paper. Each block repeats the first column."""
    least, _ = _width_limits(rows)
    blocks = [[0]]
    for column in range(1, len(least)):
        if least[[*blocks[-1], column]].sum() > TEXT_WIDTH.pt:
            blocks.append([0])
        blocks[-1].append(column)
    return [[[row[column] for column in block] for row in rows] for block in blocks]


def _widths(rows: Rows) -> Floats:
    least, most = _width_limits(rows)
    if most.sum() <= TEXT_WIDTH.pt:
        return most * TEXT_WIDTH.pt / most.sum()
    # Narrow columns get all that they need, and those that must wrap are equally wide.
    levels = np.unique([least, most])
    totals = np.clip(levels[:, None], least, most).sum(axis=1)
    return np.clip(np.interp(TEXT_WIDTH.pt, totals, levels), least, most)


def add_table(file: WordFile, rows: Rows) -> None:
    table = file.add_table(0, len(rows[0]), TABLE)
    table.autofit = False
    for column, width in zip(table.columns, _widths(rows), strict=True):
        column.width = Pt(width)
    style = file.styles[CELL].style_id
    # A short table stays on one page, and a long one keeps its first rows with its caption.
    held = len(rows) - 1 if len(rows) <= _MOST_ROWS_ON_ONE_PAGE else 3
    for place, texts in enumerate(rows):
        row = table.add_row()
        properties = row._tr.get_or_add_trPr()
        properties.append(OxmlElement("w:cantSplit"))
        if not place:
            properties.append(OxmlElement("w:tblHeader"))  # repeats on each page
        for cell, text in zip(row.cells, texts, strict=True):
            (paragraph,) = cell.paragraphs
            paragraph._p.style = style  # by name, each cell would search all the styles
            paragraph.add_run(text)
            if place < held:
                paragraph.paragraph_format.keep_with_next = True
