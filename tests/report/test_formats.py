"""Figures for a journal, and the Word file."""

import io
import re
import shutil
import xml.etree.ElementTree as ET
import zipfile
from functools import partial
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from made_up import number_table
from PIL import Image

import cohortlens as cl
from cohortlens.report.document import Document, Grid, Plot, Section, visible
from cohortlens.report.figures.files import Drawing
from cohortlens.report.figures.style import canvas, label_rows
from cohortlens.report.manuscript import manuscript
from cohortlens.report.pages import report_files

pytestmark = pytest.mark.xdist_group("pages")
RELEASED = Path(__file__).parents[1] / "runs/format_1"


@pytest.fixture(scope="module")
def written(hostile, tmp_path_factory):
    folder = shutil.copytree(hostile["select"].folder, tmp_path_factory.mktemp("formats") / "run")
    return cl.render_report(folder, "docx")


@pytest.fixture
def released(tmp_path):
    """A run without figures, which is quick to write again."""
    return shutil.copytree(RELEASED / "predict", tmp_path / "run")


def figure_of(name):
    figure, (axes,) = canvas(3.5, 1)
    label_rows(axes, [name], 60)
    return figure


def labelled(name):
    return Drawing(partial(figure_of, name))


def cells_of(table):
    return [[cell.text for cell in row.cells] for row in table.rows]


def word_file(*parts):
    document = Document("Title", ["Verdict"], [Section("Results", parts)])
    return docx.Document(io.BytesIO(manuscript(document, {"tall": labelled("a").picture()})))


def test_the_manuscript_says_what_the_page_says(written):
    word = docx.Document(written.folder / "manuscript.docx")
    page = BeautifulSoup((written.folder / "report.html").read_bytes(), "html.parser").main
    for only_on_the_page in page.select("code, .elsewhere, .disarmed > [aria-hidden]"):
        only_on_the_page.extract()
    said = [
        visible(each.text.strip()) for each in page.select("h2, dt, p, li, figcaption, summary")
    ]
    paragraphs = [each.text.strip() for each in word.paragraphs]
    assert len(said) > 40
    assert [text for text in said if text not in paragraphs] == []
    assert list(map(cells_of, word.tables)) == [
        [[visible(cell.text) for cell in row.select("th, td")] for row in table.select("tr")]
        for table in page.select("table")
    ]
    assert len(word.inline_shapes) == len(page.select("img"))
    assert paragraphs.index("Methods") < paragraphs.index("Cohort")


def test_the_manuscript_keeps_text_as_text_and_names_no_subject(written):
    with zipfile.ZipFile(written.folder / "manuscript.docx") as package:
        parts = [package.read(name) for name in package.namelist() if name.endswith(".xml")]
    text = "".join("".join(ET.fromstring(part).itertext()) for part in parts)
    assert "<img src=x onerror=alert(1)>" in text
    assert "$\\frac{a$ cost" in text
    assert "bell\\x07\\x1b[31m" in text
    assert not re.search(r"who\d", text)


def test_a_subject_level_figure_stays_out_of_the_manuscript():
    word = word_file(Plot("tall", "Forces", "", None, subject_level=True))
    assert len(word.inline_shapes) == 0
    assert "only in figures/tall.svg" in word.paragraphs[-1].text


def test_a_table_too_wide_for_the_paper_continues_below():
    cells = pd.DataFrame({"Row": ["a", "b"]} | {f"class{n}": [f"0.{n}", "1"] for n in range(70)})
    word = word_file(Grid("Wide", "", cells))
    blocks = [np.array(cells_of(table)) for table in word.tables]
    whole = np.hstack([blocks[0], *(block[:, 1:] for block in blocks[1:])])
    assert whole.tolist() == [list(cells), *cells.to_numpy().tolist()]
    assert {tuple(block[:, 0]) for block in blocks} == {("Row", "a", "b")}
    assert max(sum(each.width.mm for each in table.columns) for table in word.tables) < 171


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_an_image_has_600_dpi_no_transparency_and_whole_labels(kind):
    image = Image.open(io.BytesIO(labelled("prodromal as prodromal, a long name").file(kind)))
    assert image.format == kind.upper()
    assert image.size == (2100, 600)
    assert image.info["dpi"] == pytest.approx((600, 600), abs=0.01)
    assert image.mode == "RGB"
    assert np.asarray(image)[:, :5].min() == 255


def test_a_pdf_embeds_truetype_fonts_and_has_no_date():
    pdf = labelled("$\\frac{a$\x00").file("pdf")
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"CreationDate" not in pdf


def test_a_rare_letter_is_taken_from_another_font_or_else_named():
    assert b"LastResort" not in labelled("\N{MATHEMATICAL SCRIPT CAPITAL A}").file("pdf")
    plots = [Plot(name, "", "", partial(figure_of, "x\U0010fff0")) for name in "ab"]
    with pytest.warns(UserWarning, match="No installed font has every letter of 'x") as given:
        report_files(Document("", [""], [Section("", plots)]), ["pdf"])
    assert len(given) == 1


def test_a_study_writes_formats_and_keeps_them_up_to_date(tmp_path, command):
    number_table(40, 2).to_csv(table := tmp_path / "t.csv", index=False)
    options = ("--label", "score", "--outcome", "number", "--model", "ridge", "--quick")
    study, folder = ("value", table, *options, "--jobs", 1, "--out"), tmp_path / "run"
    assert "not 'doc'" in command(*study, folder, "--formats", "pdf,doc")[1]
    assert not folder.exists()
    printed = command(*study, folder, "--budget", 100, "--formats", "PDF, tif")[1]
    assert "Figures (PDF, TIFF)" in printed
    first = (folder / "figures/values.pdf").read_bytes()
    assert command(*study, folder, "--budget", 200)[0] == 0
    assert (folder / "figures/values.pdf").read_bytes() != first
    assert {path.suffix for path in folder.glob("figures/values.*")} == {".svg", ".pdf", ".tiff"}


def test_formats_need_a_folder():
    with pytest.raises(cl.CohortError, match="formats= writes files, so it needs out="):
        cl.run_valuation(number_table(40, 2), label="score", outcome="number", formats="docx")


@pytest.mark.parametrize("was_written", [True, False])
def test_an_edited_manuscript_or_a_users_own_stays(released, command, was_written):
    if was_written:
        cl.render_report(released, ["docx"])
    (released / "manuscript.docx").write_bytes(b"mine")
    printed = command("report", released, "--formats", "docx")[1]
    assert (released / "manuscript.docx").read_bytes() == b"mine"
    assert "The run's own is manuscript.new.docx" in printed
    assert docx.Document(released / "manuscript.new.docx").tables


def test_the_manuscript_holds_no_time_of_writing(released):
    cl.render_report(released, "docx")
    with zipfile.ZipFile(released / "manuscript.docx") as package:
        assert {each.date_time[0] for each in package.infolist()} == {1980}
