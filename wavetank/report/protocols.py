"""Pictures of the two protocols at work, each in one run that the result kept as a sample."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wavetank.errors import BadInput
from wavetank.report import markup
from wavetank.report.markup import Html
from wavetank.report.result import Result
from wavetank.report.style import (
    BLUE,
    FONT,
    GREEN,
    GREY,
    NARROW,
    ORANGE,
    SKY,
    VERMILION,
    Plot,
    legend,
    plot,
    wrapped,
)
from wavetank.search import jobs, workers
from wavetank.search.catalog import customize, select
from wavetank.search.scenario import Scenario

if TYPE_CHECKING:
    import networkx as nx

# Each answer to a producer's request, with its marker, its colour and its meaning.
_OUTCOMES = {
    "accepted": ("o", BLUE, "the server said that it stored it"),
    "duplicate": ("s", GREEN, "the server said that it had it already"),
    "no answer": ("x", VERMILION, "the producer heard nothing"),
    "fenced": ("v", ORANGE, "the server turned its epoch away as too old"),
    "refused": ("+", "black", "it got an error"),
}
_MOST_PRODUCERS, _MOST_TUPLES, _MOST_READERS = 3, 10, 5
_MOST_SEEDS = 200
_LETTERS = 40  # in a line across a figure
_HEADING_LETTERS = 35  # above a panel, which has an axis beside it
_LINE_INCHES = 0.16
_HOT_AND_COLD = (
    "A message is hot while it is in Restate's state, and cold once an offload has cleared it from "
    "there. The dashed line is where this code starts an offload when nothing fails. The hot "
    "messages may pass it while an offload is under way, and must then fall below it."
)


def boundary(result: Result) -> Plot | Html:
    if (sample := result.series("boundary")) is None:
        return markup.paragraph("This result holds no sample of an offload.")
    origin, rows = sample
    figure, [axes] = plot("Hot and cold messages in one run", NARROW, 3.4)
    _draw_boundary(axes, rows)
    axes.set_xlabel("time, counted in changes of state")
    legend(figure)
    figure.caption = f"Where the messages were during {origin}. {_HOT_AND_COLD}"
    return figure


def versions(scenario: str = "offload/operator", invariant: str = "hot-state-bounded") -> Plot:
    """Both built-in versions, on the first seed at which `original` breaks the invariant."""
    chosen = select([scenario])
    both = {name: customize(chosen, {"handlers": name})[0] for name in ("original", "hardened")}
    seed, samples = workers.call(_compare, both, invariant)
    figure, grid = plot("The two built-in versions", NARROW, 5, 2, sharey=True)
    for axes, (name, (is_broken, rows)) in zip(grid, samples.items(), strict=True):
        if not rows:
            raise BadInput(f"{scenario} has no offload to draw; try offload/operator")
        _draw_boundary(axes, pd.DataFrame(rows))
        _head(axes, f"{name} {'breaks' if is_broken else 'keeps'} {invariant}")
    grid[-1].set_xlabel("time, counted in changes of state")
    legend(figure, *grid[0].get_legend_handles_labels())
    figure.caption = f"Both versions during seed {seed} of {scenario}. {_HOT_AND_COLD}"
    return figure


def tuples(result: Result) -> Plot | Html:
    if (sample := result.series("tuples")) is None:
        return markup.paragraph("This result holds no sample of a producer.")
    origin, rows = sample
    rows = rows.assign(order=range(1, len(rows) + 1))
    every = sorted(rows.groupby(["stream", "producer"]), key=lambda pair: -len(pair[1]))
    producers = every[:_MOST_PRODUCERS]
    headings = [f"producer {producer}, stream {stream}" for (stream, producer), _ in producers]
    sent = [sorted(set(zip(own.epoch, own.seq, strict=True))) for _, own in producers]
    heights = [0.3 + 0.19 * min(len(each), _MOST_TUPLES) for each in sent]
    height = 1.3 + sum(heights) + _inches_of(headings)
    title = "Each try of each append, in one run"
    figure, grid = plot(title, NARROW, height, len(sent), sharex=True, height_ratios=heights)
    keys: dict[str, Any] = {}
    for axes, heading, (_, own), pairs in zip(grid, headings, producers, sent, strict=True):
        keys |= _draw_tries(axes, own, pairs[:_MOST_TUPLES])
        _head(axes, heading)
    grid[-1].set_xlabel("requests, in the order of sending")
    grid[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    legend(figure, keys.values(), keys, columns=3)
    sentences = [
        f"What producers sent during {origin}. A producer numbers each append with an epoch, which "
        "rises when it restarts, and a sequence number. A row is one such append, and a mark is "
        "one try of it. The server must not store an append twice.",
        *(f"{outcome.capitalize()}: {_OUTCOMES[outcome][2]}." for outcome in keys),
    ]
    if len(every) > len(producers):
        sentences.append(f"Only the {len(producers)} busiest of {len(every)} producers are drawn.")
    if max(map(len, sent)) > _MOST_TUPLES:
        sentences.append(f"Only the first {_MOST_TUPLES} appends of a producer are drawn.")
    figure.caption = " ".join(sentences)
    return figure


def lag(result: Result) -> Plot | Html:
    if (sample := result.series("lag")) is None:
        return markup.paragraph("This result holds no sample of a reader.")
    origin, rows = sample
    every = sorted(rows.groupby("reader"), key=lambda pair: -pair[1].behind.sum())
    readers = every[:_MOST_READERS]
    height = 1 + 0.7 * len(readers) + _inches_of([str(reader) for reader, _ in readers])
    title = "How far readers lag, in one run"
    figure, grid = plot(title, NARROW, height, len(readers), sharex=True, sharey=True)
    for axes, (reader, own) in zip(grid, readers, strict=True):
        milliseconds = 1000 * (own.seconds - rows.seconds.min())
        axes.fill_between(milliseconds, own.behind, step="post", color=SKY, edgecolor=BLUE)
        axes.yaxis.set_major_locator(MaxNLocator(2, integer=True))
        _head(axes, str(reader))
    figure.supylabel("appends behind", fontsize=FONT)
    grid[-1].set_xscale("symlog", linthresh=100)
    grid[-1].xaxis.set_major_formatter("{x:,.0f}")
    grid[-1].set(xlabel="ms since the first read (logarithmic)", xlim=(0, None))
    grid[-1].set_ylim(0, max(1, rows.behind.max()))
    figure.caption = (
        f"Each panel is one read during {origin}. It is behind by the appends that the server has "
        "acknowledged to their writers, and that the reader has not yet been sent."
    )
    if len(every) > len(readers):
        figure.caption += f" Of {len(every)} reads, these {len(readers)} lag most."
    return figure


def fork_tree(result: Result) -> Plot | Html:
    if (sample := result.series("forks")) is None:
        return markup.paragraph("This result holds no sample of a fork.")
    import networkx as nx  # it is slow to import, and most reports draw no graph

    origin, rows = sample
    rows = rows.drop_duplicates("fork")
    tree: nx.DiGraph[str] = nx.DiGraph(zip(rows.source, rows.fork, strict=True))
    deleted = {*rows.source[rows.source_deleted], *rows.fork[rows.fork_deleted]}
    sub_offsets = {f: sub for f, sub in zip(rows.fork, rows.sub_offset, strict=True) if sub}
    # A place is in letters from the left, and in lines from the top.
    at: dict[str, tuple[int, float]] = {}
    labels, lines = {}, 0.0
    for stream, depth in _outline(tree).items():
        notes = [f"sub-offset {sub_offsets[stream]}"] if stream in sub_offsets else []
        if stream in deleted:
            notes.append("deleted")
        indent = min(3 * depth, _LETTERS // 2)
        words = f"{stream} ({', '.join(notes)})" if notes else stream
        labels[stream], at[stream] = wrapped(words, _LETTERS - indent), (indent, lines)
        lines += labels[stream].count("\n") + 1.6
    figure, [axes] = plot("The forks of one run", NARROW, 0.5 + _LINE_INCHES * lines)
    for source, fork in tree.subgraph(at).edges:
        (left, top), (x, y) = at[source], at[fork]
        axes.plot([left, left, x], [top, y, y], color=GREY, zorder=0)
    for stream, (x, y) in at.items():
        axes.plot(x, y, "o", color=BLUE, markerfacecolor="white" if stream in deleted else BLUE)
        axes.text(x + 1.5, y - 0.4, labels[stream], va="top", fontsize=FONT, in_layout=False)
    axes.set(xlim=(-1, _LETTERS + 7), ylim=(lines - 0.6, -0.8))
    axes.set_axis_off()
    figure.caption = (
        f"The streams that were forked during {origin}. A fork is a stream that begins as a copy "
        "of the start of another, its source. Each hangs under its source."
    )
    if sub_offsets:
        figure.caption += " A sub-offset ends the copy within one append."
    if deleted:
        figure.caption += " A hollow dot is a stream that was deleted later."
    return figure


def _outline(tree: "nx.DiGraph[str]") -> dict[str, int]:
    """The depth of each stream, with each source before its forks."""
    import networkx as nx

    depths: dict[str, int] = {}
    for root in (node for node in tree if not tree.in_degree(node)):
        from_root = nx.shortest_path_length(tree, root)
        depths |= {node: int(from_root[node]) for node in nx.dfs_preorder_nodes(tree, root)}
    return depths


def _compare(
    both: dict[str, Scenario], invariant: str
) -> tuple[int, dict[str, tuple[bool, list[dict[str, Any]]]]]:
    """In a worker: the seed, and for each version whether it breaks there, with its boundary."""
    original = jobs.runner_for(both["original"])
    seed = next((s for s in range(_MOST_SEEDS) if original.run_seed(s).violation(invariant)), 0)
    samples = {}
    for name, scenario in both.items():
        trial = jobs.runner_for(scenario).run_seed(seed)
        rows = trial.findings.series().get("boundary", [])
        samples[name] = trial.violation(invariant) is not None, rows
    return seed, samples


def _draw_boundary(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows[rows.conversation == rows.conversation.iloc[0]]
    order = range(1, len(rows) + 1)
    hot: dict[str, Any] = {"facecolor": "#FBE3B0", "edgecolor": ORANGE, "hatch": "///"}
    axes.fill_between(order, rows.cold, rows.messages, step="post", label="hot", lw=0, **hot)
    axes.fill_between(order, rows.cold, step="post", color=SKY, label="cold")
    limit = rows.cold + rows.bound
    axes.step(order, limit, "k--", where="post", linewidth=1, label="an offload is due")
    axes.set(ylabel="messages", xmargin=0, ylim=(0, None))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(5, integer=True))


def _draw_tries(axes: Axes, tries: pd.DataFrame, sent: list[tuple[int, int]]) -> dict[str, Any]:
    """Returns a legend's entry for each outcome that it drew."""
    places = {pair: row for row, pair in enumerate(sent)}
    rows = [places.get(pair, -1) for pair in zip(tries.epoch, tries.seq, strict=True)]
    tries = tries.assign(row=rows).query("row >= 0")
    for _, own in tries.groupby("row"):
        axes.plot(own.order, own.row, color="#CCCCCC", zorder=0)
    keys = {}
    for outcome, (marker, colour, _) in _OUTCOMES.items():
        if len(own := tries[tries.outcome == outcome]):
            keys[outcome] = axes.scatter(own.order, own.row, 22, marker=marker, color=colour)
    names = [f"{_short(epoch)}, {_short(seq)}" for epoch, seq in sent]
    axes.set_yticks(range(len(sent)), names)
    axes.set_ylim(len(sent) - 0.4, -0.6)
    axes.figure.supylabel("epoch, sequence number", fontsize=FONT)
    return keys


def _short(number: int) -> str:
    """A scenario may try an epoch of sixteen digits, which would leave no room for the marks."""
    digits = str(number)
    return digits if len(digits) <= 6 else f"{digits[:2]}…{digits[-3:]}"


def _head(axes: Axes, words: str) -> None:
    axes.set_title(wrapped(words, _HEADING_LETTERS), fontsize=FONT, loc="left", pad=3)


def _inches_of(headings: list[str]) -> float:
    return _LINE_INCHES * sum(wrapped(each, _HEADING_LETTERS).count("\n") + 1 for each in headings)
