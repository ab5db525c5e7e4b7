"""The mark of each kind of step. The outlines differ, so colour is never needed to tell them."""

import math
from typing import NamedTuple

from wavetank.report.diagram.layout import Shape
from wavetank.report.style import BLUE, ORANGE, VERMILION


class Mark(NamedTuple):
    colour: str
    corners: list[tuple[float, float]]  # in pixels from its centre, with y down


def _star(points: int, outer: float, inner: float) -> list[tuple[float, float]]:
    corners = []
    for index in range(2 * points):
        radius = inner if index % 2 else outer
        angle = math.pi * index / points
        corners.append((radius * math.sin(angle), -radius * math.cos(angle)))
    return corners


MARKS: dict[Shape, Mark] = {
    "step": Mark(BLUE, _star(8, 5, 5)),
    "several": Mark(BLUE, [(-5, -5), (5, -5), (5, 5), (-5, 5)]),
    "fault": Mark(ORANGE, [(4, -10), (-7, 2), (-1, 2), (-4, 10), (7, -2), (1, -2)]),
    "harm": Mark(VERMILION, [(0, -9), (9, 7), (-9, 7)]),
    "witness": Mark(VERMILION, _star(5, 11, 4.8)),
}
