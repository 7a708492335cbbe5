"""Render a document as one HTML file that needs nothing else."""

import base64
import re

import jinja2

from cohortlens import __version__
from cohortlens.report.document import Document
from cohortlens.report.figures.style import to_svg

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cohortlens.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["version"] = __version__
TEMPLATES.filters["kind"] = lambda part: type(part).__name__


def render_report(document: Document) -> dict[str, bytes]:
    """Return the content of `report.html` and of each figure, by path within the run folder."""
    drawings = {plot.name: to_svg(plot.draw) for plot in document.plots}
    images = {
        name: {
            "data": base64.b64encode(svg).decode(),
            "points": float(re.findall(rb'width="([\d.]+)pt"', svg)[0]),
        }
        for name, svg in drawings.items()
    }
    page = TEMPLATES.get_template("report.html").render(document=document, images=images)
    return {f"figures/{name}.svg": svg for name, svg in drawings.items()} | {
        "report.html": page.encode()
    }
