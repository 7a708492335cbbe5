"""Figures as files: SVG for the page, and the formats that journals ask for."""

import io
from collections.abc import Callable, Iterator
from functools import cache, cached_property

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text
from PIL import Image

from cohortlens.report.document import visible
from cohortlens.report.figures.style import styled

DPI = 600  # what journals ask of figures that mix lines, text and shades
_SVG_DPI = 200  # of clouds of points, which keeps the page small
_COMPRESSION = {"png": {}, "tiff": {"compression": "tiff_lzw"}}


@cache
def _family_with(letter: str) -> str | None:
    for font in sorted(fontManager.ttflist, key=lambda font: font.name):
        # Matplotlib's last resort has a box for every letter.
        is_plain = font.style == "normal" and not font.name.startswith("Last Resort")
        if is_plain and get_font(font.fname).get_char_index(ord(letter)):
            return font.name
    return None


def _supply_fonts(texts: list[Text]) -> Iterator[str]:
    """Add an installed font for each letter, such as a Chinese one, that the style's font lacks.

    Yields the texts with a letter that no font has.
    """
    usual = get_font(findfont(FontProperties()))
    for text in texts:
        letters = {*text.get_text()} - {"\n"}
        lacking = sorted(letter for letter in letters if not usual.get_char_index(ord(letter)))
        families = dict.fromkeys(map(_family_with, lacking))
        if families:
            text.set_fontfamily([*text.get_fontfamily(), *filter(None, families)])
        if None in families:
            yield text.get_text()


def _vector_file(figure: Figure, kind: str, dpi: int, **metadata: None) -> bytes:
    figure.savefig(output := io.BytesIO(), format=kind, dpi=dpi, metadata=metadata)
    return output.getvalue()


def _image_file(image: Image.Image, kind: str, dpi: float) -> bytes:
    image.save(output := io.BytesIO(), kind, dpi=(dpi, dpi), **_COMPRESSION[kind])
    return output.getvalue()


class Drawing:
    """A figure that is drawn once, for all its files."""

    def __init__(self, draw: Callable[[], Figure]) -> None:
        self.illegible: set[str] = set()  # labels that the files written so far cannot show
        with styled():
            self._figure = draw()
            self._texts = self._figure.findobj(Text)
            for text in self._texts:
                text.set_text(visible(text.get_text()))
            # Laid out once, which spares each file a trial drawing and makes them all alike.
            if layout := self._figure.get_layout_engine():
                layout.execute(self._figure)
            self._figure.set_layout_engine(None)
            self.svg = _vector_file(self._figure, "svg", _SVG_DPI, Date=None, Creator=None)

    @cached_property
    def _with_fonts(self) -> Figure:
        """The SVG's reader supplies its fonts, whereas the other files carry their own."""
        self.illegible.update(_supply_fonts(self._texts))
        return self._figure

    @cached_property
    def _pixels(self) -> Image.Image:
        canvas = FigureCanvasAgg(self._with_fonts)
        canvas.figure.set_dpi(DPI)
        canvas.draw()
        size = canvas.get_width_height(physical=True)
        return Image.frombuffer("RGBA", size, canvas.buffer_rgba()).convert("RGB")

    def file(self, kind: str) -> bytes:
        """Return a PDF with its fonts, or a PNG or TIFF without transparency."""
        with styled():
            if kind == "pdf":
                return _vector_file(self._with_fonts, kind, DPI, CreationDate=None)
            return _image_file(self._pixels, kind, DPI)

    def picture(self) -> bytes:
        """Return a PNG at half the resolution, which prints well and keeps a document small."""
        with styled():
            return _image_file(self._pixels.reduce(2), "png", DPI / 2)
