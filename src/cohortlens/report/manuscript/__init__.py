"""The report as a Word file, from the same `Document` as the page."""

import io
import zipfile
from collections.abc import Mapping
from itertools import count
from typing import assert_never

from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.shared import Emu
from docx.text.paragraph import Paragraph

from cohortlens.report.document import Bullets, Document, Grid, Part, Plot, visible
from cohortlens.report.manuscript.layout import (
    BANNER,
    NOTE,
    PICTURE_HEIGHT,
    TEXT_WIDTH,
    add_field,
    blank_file,
)
from cohortlens.report.manuscript.tables import add_table, column_blocks


class _Writer:
    def __init__(self, document: Document, pictures: Mapping[str, bytes]) -> None:
        self.file, self._pictures = blank_file(document.title), pictures
        self._numbers = {"Figure": count(1), "Table": count(1)}
        self.sources: list[str] = []

    def write(self, text: str, style: str | None = None) -> Paragraph:
        return self.file.add_paragraph(visible(text), style)

    def opening(self, document: Document) -> None:
        self.write(document.title, "Title")
        for banner in document.banners:
            self.write(banner, BANNER)
        self.write("Summary", "Heading 1")
        if not document.answers:
            self.write(document.findings[0])
            self.part(Bullets(document.findings[1:]))
        for place, answer in enumerate(document.answers):
            self.write(answer.question, "Heading 2")
            self.write(answer.text)
            if answer.terms:
                self.write(answer.terms, NOTE)
            if document.cautions and not place:
                self.write("Cautions", "Heading 2")
                self.part(Bullets(document.cautions))

    def part(self, part: Part) -> None:
        match part:
            case str():
                self.write(part)
            case Bullets():
                for item in part.items:
                    self.write(item, "List Bullet")
            case Plot() if part.subject_level:
                self.write(part.stand_in)
            case Plot():
                self._figure(part)
            case Grid():
                self._table(part)
            case _:
                assert_never(part)

    def _caption(self, kind: str, part: Plot | Grid, source: str | None) -> tuple[Paragraph, str]:
        """The number is a field, so that Word can refer to it and count again."""
        number = str(next(self._numbers[kind]))
        caption = self.write("", "Caption")
        caption.add_run(f"{kind} ")
        add_field(caption, f"SEQ {kind} \\* ARABIC", number)
        caption.add_run(visible(f". {part.title}."))
        for run in caption.runs:
            run.bold = True
        caption.add_run(visible(f" {part.caption}"))
        if source:
            self.sources.append(f"{kind} {number}: {source}")
        return caption, f"{kind} {number}"

    def _figure(self, plot: Plot) -> None:
        holder = self.write("")
        holder.alignment = WD_ALIGN_PARAGRAPH.CENTER
        holder.paragraph_format.keep_with_next = True
        picture = holder.add_run().add_picture(io.BytesIO(self._pictures[plot.name]))
        width, height = picture.width, picture.height
        scale = min(1, TEXT_WIDTH / width, PICTURE_HEIGHT / height)
        picture.width, picture.height = Emu(int(scale * width)), Emu(int(scale * height))
        picture._inline.docPr.set("descr", visible(plot.title))  # for screen readers
        for side in ("distL", "distR"):  # or else LibreOffice pushes it into the margin
            picture._inline.set(side, "0")
        self._caption("Figure", plot, f"{plot.name}.svg")

    def _table(self, grid: Grid) -> None:
        caption, name = self._caption("Table", grid, grid.source and f"{grid.source}.csv")
        rows = [
            [visible(" ".join(str(cell).split())) for cell in row]
            for row in (grid.headings, *grid.cells.itertuples(index=False))
        ]
        for place, block in enumerate(column_blocks(rows)):
            if place:
                caption = self.write(f"{name}, continued.", "Caption")
            caption.paragraph_format.keep_with_next = True
            add_table(self.file, block)
        self.write("", NOTE)  # a table has no space after it


def _without_dates(package: io.BytesIO) -> bytes:
    """Pack it again without the time of writing, so that the same run gives the same file."""
    with zipfile.ZipFile(package) as dated, zipfile.ZipFile(output := io.BytesIO(), "w") as plain:
        for name in dated.namelist():
            plain.writestr(zipfile.ZipInfo(name), dated.read(name), zipfile.ZIP_DEFLATED)
    return output.getvalue()


def manuscript(document: Document, pictures: Mapping[str, bytes]) -> bytes:
    """Return `manuscript.docx`. `pictures` holds each plot as a PNG, by its name."""
    writer = _Writer(document, pictures)
    writer.opening(document)
    for section in sorted(document.sections, key=lambda section: section.title != "Methods"):
        writer.write(section.title, "Heading 1")
        for part in section.parts:
            writer.part(part)
    if writer.sources:
        writer.write("Files", "Heading 1")
        writer.write("The run folder holds each figure, and each table's numbers, as follows.")
        writer.write("; ".join(sorted(writer.sources, key=lambda entry: entry[0])) + ".", NOTE)
    writer.file.save(package := io.BytesIO())
    return _without_dates(package)
