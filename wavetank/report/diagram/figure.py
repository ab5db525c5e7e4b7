"""A layout as a matplotlib figure. Its coordinates are points, so the text is wrapped to fit."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.path import Path

from wavetank.report.diagram.layout import MEANINGS, Key, Layout, Row
from wavetank.report.diagram.shapes import MARKS
from wavetank.report.style import BLUE, GREY, Plot, plot, wrapped

_LANE, _TEXT, _LINE, _SILENT_ROW = 62, 400, 13, 8  # widths and heights, in points
_FONT, _LETTERS, _LETTERS_OF_A_NAME = 9, 68, 10
_LINES: dict[str, dict[str, Any]] = {
    "call": {"color": BLUE, "alpha": 0.3, "linewidth": 6, "solid_capstyle": "butt"},
    "down": {"color": "#555555", "linewidth": 9, "dashes": (0.17, 0.17)},
    "message": {"color": "#6B6B6B", "linewidth": 0.9},
}


def draw(layout: Layout, title: str, ending: Sequence[tuple[str, str]]) -> Plot:
    """`ending` goes under the steps, as labels with their texts."""
    texts = [_words(row) for row in layout.rows]
    heights = [_height(words) if words else _SILENT_ROW for words in texts]
    ys = list(accumulate(heights, initial=_LINE))
    closing = [f"{name}: {words}" if name else words for name, words in ending]
    closing.append(f"Time runs down, in order and not to scale. {layout.remark}")
    below = wrapped("\n".join(closing), _LETTERS, most_lines=16)
    names = [wrapped(name, _LETTERS_OF_A_NAME) for name in layout.lanes]
    left, depth = _LANE * len(names), ys[-1] + _height(below)
    above = max(map(_height, names), default=0)
    figure, [axes] = plot(title, (left + _TEXT) / 72, (depth + above + 50) / 72)
    axes.set(xlim=(0, left + _TEXT), ylim=(depth, 0), yticks=[])
    xs = [_LANE * (lane + 0.5) for lane in range(len(names))]
    axes.set_xticks(xs, names, fontsize=_FONT)
    axes.tick_params(top=False, bottom=False, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.vlines(xs, 0, ys[-1], color="#CCCCCC", linewidth=1, zorder=0)
    _draw_lines(axes, layout, xs, ys)
    for row, words, y in zip(layout.rows, texts, ys, strict=False):
        if row.shape:
            axes.plot(xs[row.lane], y, **_look(row.shape), zorder=4)
            _write(axes, left + 18, y, str(row.number), ha="right", fontweight="bold")
        if words:
            axes.hlines(y, xs[row.lane], left, color=GREY, linewidth=0.6, linestyle=":", zorder=0)
            _write(axes, left + 24, y, words, color="black" if row.shape else "#555555")
    _write(axes, left + 24, ys[-1] + 4, below)
    keys: list[Artist] = [Line2D([], [], label=MEANINGS[k], **_look(k)) for k in layout.legend]
    if keys:
        figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    return figure


def _draw_lines(axes: Axes, layout: Layout, xs: Sequence[float], ys: Sequence[float]) -> None:
    for kind, spans in ("call", layout.calls), ("down", layout.outages):
        for span in spans:
            x = xs[span.lane] + 4 * span.track
            axes.plot([x, x], [ys[span.first], ys[span.last]], **_LINES[kind])
    arrow = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 4, **_LINES["message"]}
    for rows in layout.messages:
        start, end = ((xs[layout.rows[row].lane], ys[row]) for row in rows)
        axes.annotate("", end, start, arrowprops=arrow)


def _words(row: Row) -> str:
    words = f"{row.what}: {row.result}" if row.result else row.what
    flags = "".join(f"  [{flag}]" for _, flag in row.flags)
    if row.code:
        flags += f"  at {row.code}"
    return wrapped(words + flags, _LETTERS, most_lines=8)


def _height(words: str) -> int:
    return _LINE * (words.count("\n") + 1) + 6


def _write(axes: Axes, x: float, y: float, words: str, **look: Any) -> None:
    """`y` is the middle of the first line."""
    axes.text(x, y - _FONT / 2, words, va="top", fontsize=_FONT, in_layout=False, **look)


def _look(key: Key) -> dict[str, Any]:
    if key == "message":
        return _LINES[key] | {"marker": ">", "markersize": 4}
    if key == "call" or key == "down":
        return _LINES[key]
    colour, corners = MARKS[key]
    return {
        "marker": Path([(x, -y) for x, y in (*corners, corners[0])], closed=True),
        "markersize": 1.5 * max(abs(each) for corner in corners for each in corner),
        "color": colour,
        "markeredgecolor": "#222222",
        "markeredgewidth": 0.6,
        "linestyle": "",
    }
