"""One look for every figure. Colours are Okabe and Ito's, and never the only cue.

A figure is shown as SVG whose text is left as text, so the browser's fonts draw any script.
"""

import base64
import io
import re
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from wavetank.report.markup import Html, text
from wavetank.search.text import printable

BLUE, ORANGE, VERMILION, GREEN, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#D55E00",
    "#009E73",
    "#56B4E9",
    "#8C8C8C",
)
NARROW = 4.0  # inches: at this width, a figure's text keeps its size on a phone
FONT = 9  # points

_TITLE_LETTERS_IN_AN_INCH = 9
_PIXELS_IN_AN_INCH = 115  # where there is room
_EMS_OF_A_LETTER = 0.6
_EMS_OF_A_FOREIGN_LETTER = 1.3  # one that another font will draw; an emoji is the widest
_SVG: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "wavetank"}
# For the letters that matplotlib's own font lacks, in a format that needs their outlines.
_OTHER_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei"),
    *("Noto Sans Devanagari", "Noto Sans Thai", "Noto Emoji", "Segoe UI Emoji"),
)


class Plot(Figure):
    """It shows itself in Jupyter with no backend set up, beside the words that explain it."""

    caption = ""

    def savefig(self, fname: Any, **options: Any) -> None:
        for each in self.findobj(Text):
            each.set_fontfamily(_font_families())
        with matplotlib.rc_context(_SVG), warnings.catch_warnings():
            if options.get("format") == "svg" or str(fname).endswith(".svg"):
                warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            super().savefig(fname, **options)

    def _repr_html_(self) -> str:
        self.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
        source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
        width = round(self.get_figwidth() * _PIXELS_IN_AN_INCH)
        name = text(self.get_label())
        image = f'<img src="{source}" alt="{name}" style="width:{width}px;max-width:100%">'
        look = "flex:1 1 18em;min-width:0;max-width:36em;text-align:left;overflow-wrap:anywhere"
        caption = f'<figcaption style="{look}">{text(self.caption)}</figcaption>'
        return Html(
            '<figure style="display:flex;flex-wrap:wrap;gap:.5em 2em;align-items:center;'
            f'margin:1.5em 0">{image}{caption if self.caption else ""}</figure>'
        )._repr_html_()

    def __repr__(self) -> str:
        return str(self.get_label())


def plot(
    title: str, width: float, height: float, rows: int = 1, columns: int = 1, **shared: Any
) -> tuple[Plot, list[Axes]]:
    """`height` is for a title of one line, and grows with it."""
    lines = wrapped(title, int(width * _TITLE_LETTERS_IN_AN_INCH))
    figure = Plot(figsize=(width, height + 0.2 * lines.count("\n")), layout="constrained")
    figure.set_label(title)
    figure.suptitle(lines, x=0.01, ha="left", fontsize=11, fontweight="bold")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=FONT)
        for axis in axes.xaxis, axes.yaxis:
            axis.label.set_fontsize(FONT)
    return figure, grid


def legend(figure: Plot, *entries: Any, columns: int = 2) -> None:
    figure.legend(*entries, loc="outside lower center", ncols=columns, frameon=False, fontsize=FONT)


def label(value: object, most: int = 48) -> str:
    """Text on one line, as it is, and never taken for mathematics."""
    line = printable(str(value)).replace("\n", "\\n")
    return (line if len(line) <= most else line[: most - 1] + "…").replace("$", r"\$")


def wrapped(words: str, letters: int, most_lines: int = 4) -> str:
    """Lines no wider than so many letters of middling width."""
    lines = [line for each in printable(words).split("\n") for line in _lines(each, letters)]
    if len(lines) > most_lines:
        lines[most_lines - 2 : -1] = ["…"]
    return "\n".join(lines).replace("$", r"\$")


def _lines(paragraph: str, letters: int) -> Iterator[str]:
    """A line ends after a space, a hyphen or a slash, and within a word only if it must."""
    line = ""
    for word in re.split(r"(?<=[ /-])", paragraph):
        for piece in [word] if _width(word.rstrip()) <= letters else word:
            if _width((line + piece).rstrip()) > letters:
                yield line.rstrip()
                line = ""
            line += piece
    yield line.rstrip()


def _width(words: str) -> float:
    return sum(map(_ems, words)) / _EMS_OF_A_LETTER


@cache
def _ems(letter: str) -> float:
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    if not font.get_char_index(ord(letter)):
        return _EMS_OF_A_FOREIGN_LETTER
    font.set_size(1, 72)
    return font.load_char(ord(letter)).linearHoriAdvance / 65536


@cache
def _font_families() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["sans-serif", *(name for name in _OTHER_FONTS if name in installed)]
