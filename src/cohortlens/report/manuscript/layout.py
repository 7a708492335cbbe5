"""The Word file's paper and styles. All formatting is in styles, which an author can change."""

import docx
from docx.document import Document as WordFile
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Emu, Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph

from cohortlens.version import __version__

_PAPER, _MARGIN = (Mm(210), Mm(297)), Mm(20)
TEXT_WIDTH = Emu(_PAPER[0] - 2 * _MARGIN)
PICTURE_HEIGHT = Mm(210)  # leaves room for a heading and a caption
BANNER, NOTE, CELL, TABLE = "Banner", "Note", "Table Text", "Journal Table"
CELL_POINTS, CELL_PADDING = 8, 3

# Size, and the space before and after, in points.
_PARAGRAPHS = {
    "Normal": (10, 0, 6),
    "Title": (18, 0, 10),
    "Heading 1": (13, 16, 6),
    "Heading 2": (10.5, 8, 2),
    "Caption": (9, 8, 10),
    "Footer": (8, 0, 0),
    BANNER: (10, 0, 6),
    NOTE: (8.5, 0, 4),
    CELL: (CELL_POINTS, 1.5, 1.5),
}
# Three rules and no grid, as journals set tables. Word counts twentieths of a point.
_TABLE_STYLE = f"""
<w:style {nsdecls("w")} w:type="table" w:customStyle="1" w:styleId="JournalTable">
  <w:name w:val="{TABLE}"/>
  <w:tblPr>
    <w:tblBorders>
      <w:top w:val="single" w:sz="8"/><w:bottom w:val="single" w:sz="8"/>
    </w:tblBorders>
    <w:tblCellMar>
      <w:left w:w="{20 * CELL_PADDING}" w:type="dxa"/>
      <w:right w:w="{20 * CELL_PADDING}" w:type="dxa"/>
    </w:tblCellMar>
  </w:tblPr>
  <w:tblStylePr w:type="firstRow">
    <w:rPr><w:b/></w:rPr>
    <w:tcPr>
      <w:tcBorders><w:bottom w:val="single" w:sz="4"/></w:tcBorders><w:vAlign w:val="bottom"/>
    </w:tcPr>
  </w:tblStylePr>
</w:style>"""


def add_field(paragraph: Paragraph, instruction: str, shown: str) -> None:
    """Add a number that Word keeps up to date."""

    def mark(kind: str) -> None:
        paragraph.add_run()._r.append(OxmlElement("w:fldChar", {qn("w:fldCharType"): kind}))

    mark("begin")
    paragraph.add_run()._r.append(code := OxmlElement("w:instrText"))
    code.text = instruction
    mark("separate")
    paragraph.add_run(shown)
    mark("end")


def _set_styles(file: WordFile) -> None:
    styles = file.styles
    for name in (BANNER, NOTE, CELL):
        styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
    for name, (size, before, after) in _PARAGRAPHS.items():
        style = styles[name]
        # The template's theme would override the font, and draws a line under the title.
        for themed in style.element.xpath(".//w:rFonts | .//w:pBdr"):
            themed.getparent().remove(themed)
        style.font.name, style.font.size = "Arial", Pt(size)
        style.font.color.rgb = RGBColor(0, 0, 0)
        style.paragraph_format.space_before = Pt(before)
        style.paragraph_format.space_after = Pt(after)
    styles[BANNER].font.bold, styles["Caption"].font.bold = True, False
    styles["Caption"].paragraph_format.keep_together = True
    styles[CELL].paragraph_format.line_spacing = 1
    styles.element.append(parse_xml(_TABLE_STYLE))


def blank_file(title: str) -> WordFile:
    file = docx.Document()
    _set_styles(file)
    about = file.core_properties
    about.title, about.author, about.comments = title, "", f"cohortlens {__version__}"
    (paper,) = file.sections
    paper.page_width, paper.page_height = _PAPER
    paper.left_margin = paper.right_margin = paper.top_margin = paper.bottom_margin = _MARGIN
    (footer,) = paper.footer.paragraphs
    footer.add_run(f"cohortlens {__version__} is a research tool, not a medical device. Page ")
    add_field(footer, "PAGE", "1")
    return file
