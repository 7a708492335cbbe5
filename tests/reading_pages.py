"""Read a run's pages as text, and its tables as cells."""

import base64
import html
import re

from cohortlens.api.runs import Run
from cohortlens.report.document import Grid
from cohortlens.report.pages import document_of, render
from cohortlens.results.stored import results_from


def changed(run, tables=None, **summary):
    """Return the run as if it had stored these tables and figures."""
    stored = (run.summary | summary, run.tables | (tables or {}))
    return Run(results_from(run.kind, run.settings, *stored))


def readable(page):
    """Return the text of a page and of its figures."""
    page = page.decode()
    figures = [base64.b64decode(data).decode() for data in re.findall(r'base64,([^"]+)', page)]
    page = re.sub(r"(?s)<style.*?</style>", "", " ".join([page, *figures]))
    return html.unescape(re.sub(r"<[^>]*>", " ", page))


def report(run):
    return readable(render(run.results)["report.html"])


def grid(run, title, place=0):
    parts = [part for section in document_of(run.results).sections for part in section.parts]
    cells = [part.cells for part in parts if isinstance(part, Grid) and part.title == title][place]
    return cells.set_index(cells.columns[0])
