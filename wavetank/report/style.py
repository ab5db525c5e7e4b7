"""One look for every figure. Colours are Okabe and Ito's, and never the only cue."""

import io
import re
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from wavetank.search.text import printable

BLUE, ORANGE, VERMILION, GREEN, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#D55E00",
    "#009E73",
    "#56B4E9",
    "#8C8C8C",
)


class Plot(Figure):
    """It shows itself in Jupyter with no backend set up."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=140, metadata={"Software": None})
        return buffer.getvalue(), {"width": round(self.get_figwidth() * 96)}

    def __repr__(self) -> str:
        return str(self.get_label())


def plot(
    title: str, width: float, height: float, rows: int = 1, columns: int = 1, **shared: Any
) -> tuple[Plot, list[Axes]]:
    figure = Plot(figsize=(width, height), layout="constrained")
    figure.set_label(title)
    figure.suptitle(label(title, 130), x=0.01, ha="left", fontsize=11, fontweight="bold")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        for axis in axes.xaxis, axes.yaxis:
            axis.label.set_fontsize(9)
    return figure, grid


def label(text: object, most: int = 48) -> str:
    """Text as it is: no mathematics, and nothing that the font lacks."""
    line = printable(str(text)).replace("\n", "\\n")
    line = "".join(c if c < "\u0530" or c == "…" else ascii(c)[1:-1] for c in line)
    return (line if len(line) <= most else line[: most - 1] + "…").replace("$", r"\$")


def wrapped(text: str, letters: int, most_lines: int = 4) -> str:
    """Lines of at most so many letters, of which a wide one such as 旅 counts as two."""
    lines = [line for each in printable(text).split("\n") for line in _lines(each, letters)]
    if len(lines) > most_lines:
        lines[most_lines - 2 : -1] = ["…"]
    return "\n".join(lines).replace("$", r"\$")


def _lines(paragraph: str, letters: int) -> Iterator[str]:
    """A line ends after a space, a hyphen or a slash, and within a word only if it must."""
    line = ""
    for word in re.split(r"(?<=[ /-])", paragraph):
        for piece in [word] if cell_len(word.rstrip()) <= letters else word:
            if cell_len((line + piece).rstrip()) > letters:
                yield line.rstrip()
                line = ""
            line += piece
    yield line.rstrip()
