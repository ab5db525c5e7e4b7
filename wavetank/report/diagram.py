"""A failure as a space-time diagram."""

import textwrap
from collections.abc import Sequence
from itertools import accumulate

import networkx as nx
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wavetank.report.style import BLUE, GREY, ORANGE, VERMILION, Plot, label, plot
from wavetank.search.failure import Failure
from wavetank.sim.happenings import Restarted, Struck
from wavetank.sim.trace import Event

_LANE_INCHES, _TEXT_INCHES, _ROW_INCHES = 0.78, 5.4, 0.3
_MINOR_ROW = 0.42
_MOST_STEPS = 60


def happens_before(events: Sequence[Event]) -> "nx.DiGraph[int]":
    """Nodes are places in the trace. Edges are the order within a process, and messages."""
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(events)))
    for place, event in enumerate(events):
        graph.add_edges_from((cause, place) for cause in event.causes)
    return graph


def diagram(failure: Failure) -> Plot:
    events = failure.events
    story = list(enumerate(failure.story, 1))[-_MOST_STEPS:]
    told = {line.event: (number, line) for number, line in story if line.event < len(events)}
    shown = sorted(told.keys() | _context(failure, set(told)))
    lanes = list(dict.fromkeys(events[place].node for place in shown))
    lanes.sort(key=lambda lane: not any(e.node == lane and e.kind == "start" for e in events))
    heights = [1 if place in told else _MINOR_ROW for place in shown]
    at = {
        place: (lanes.index(events[place].node), bottom - height / 2)
        for place, height, bottom in zip(shown, heights, accumulate(heights), strict=True)
    }
    verdict = textwrap.wrap(label(failure.evidence, 330), 78)
    end = sum(heights) + 0.6
    depth = end + 0.7 * len(verdict) + 0.2
    width = _LANE_INCHES * len(lanes) + _TEXT_INCHES
    figure, [axes] = plot(failure.headline, max(width, 8.5), 1.25 + _ROW_INCHES * depth)
    text_x = len(lanes) - 0.45
    axes.set(xlim=(-0.5, max(width, 8.5) / _LANE_INCHES - 0.5), ylim=(depth, -0.2), yticks=[])
    axes.set_xticks(range(len(lanes)), [label(lane, 11) for lane in lanes], fontsize=8.5)
    axes.tick_params(top=False, bottom=False, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.set_ylabel("← time, in order and not to scale")
    axes.vlines(range(len(lanes)), -0.2, end, color="#CCCCCC", linewidth=1, zorder=0)
    _draw_messages(axes, events, at)
    for place, (x, y) in at.items():
        if place not in told:
            axes.plot(x, y, ".", color=GREY, markersize=5)
            continue
        number, line = told[place]
        if isinstance(what := events[place].what, Struck) and what.stops_node:
            axes.vlines(
                x, y, _back_at(events, at, place, end), color="black", linewidth=6, alpha=0.3
            )
        axes.plot(
            x,
            y,
            "X" if line.fault else "o",
            color=ORANGE if line.fault else BLUE,
            markersize=10 if line.fault else 6,
        )
        axes.hlines(y, x, text_x - 0.05, color="#DDDDDD", linewidth=0.7, linestyle=":", zorder=0)
        words = f"{number}  {line.what}" + f": {line.result}" * bool(line.result)
        axes.text(
            text_x,
            y,
            label(words, 76),
            va="center",
            fontsize=8.5,
            fontweight="bold" if line.fault else "normal",
        )
    if told:
        x, y = at[max(told)]
        axes.plot(x, y, "*", color=VERMILION, markersize=19, markeredgecolor="black")
        axes.text(
            text_x,
            end - 0.4,
            "\n".join(verdict),
            va="top",
            fontsize=8.5,
            color="#B84A00",
            linespacing=1.5,
        )
    keys = [
        Line2D([], [], color=BLUE, marker="o", linestyle="", label="step"),
        Line2D([], [], color=GREY, marker=">", markevery=[-1], label="message"),
        Line2D([], [], color=ORANGE, marker="X", markersize=9, linestyle="", label="fault"),
        Line2D([], [], color="black", linewidth=6, alpha=0.3, label="down"),
        Line2D(
            [],
            [],
            color=VERMILION,
            marker="*",
            markersize=13,
            markeredgecolor="black",
            linestyle="",
            label=failure.invariant,
        ),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False, fontsize=8)
    return figure


def _context(failure: Failure, told: set[int]) -> set[int]:
    """The last request of each call that is told, and the events that answered it."""
    events, context = failure.events, set[int]()
    for place in told:
        topic = events[place].topic
        own = [i for i in range(place + 1) if topic and events[i].topic == topic]
        context.update([i for i in own if events[i].kind == "start"][-1:])
        if (cause := events[place].cause) >= 0 and events[cause].topic == topic:
            context.add(cause)
    return context


def _draw_messages(axes: Axes, events: Sequence[Event], at: dict[int, tuple[int, float]]) -> None:
    """An arrow joins two events of one call that nothing drawn of that call stands between."""
    graph = happens_before(events)
    reach: nx.DiGraph[int] = nx.DiGraph(
        (place, later)
        for place in at
        for later in nx.descendants(graph, place) & at.keys()
        if events[place].topic == events[later].topic != ""
    )
    for start, stop in nx.transitive_reduction(reach).edges:
        if at[start][0] != at[stop][0]:
            arrow = {
                "arrowstyle": "-|>",
                "color": GREY,
                "shrinkA": 3,
                "shrinkB": 5,
                "linewidth": 0.9,
            }
            axes.annotate("", at[stop], at[start], arrowprops=arrow, zorder=1)


def _back_at(
    events: Sequence[Event], at: dict[int, tuple[int, float]], crash: int, end: float
) -> float:
    node = events[crash].node
    restarts = (
        i
        for i in range(crash, len(events))
        if events[i].node == node and isinstance(events[i].what, Restarted)
    )
    restart = next(restarts, len(events))
    return next((y - 0.2 for place, (_, y) in at.items() if place >= restart), end)
