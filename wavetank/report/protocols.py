"""Pictures of the two protocols at work."""

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from wavetank.report import markup
from wavetank.report.markup import Html
from wavetank.report.result import Result
from wavetank.report.style import BLUE, GREEN, GREY, ORANGE, SKY, VERMILION, Plot, label, plot
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner

_OUTCOMES = {
    "accepted": ("o", BLUE),
    "duplicate": ("s", GREEN),
    "no answer": ("x", VERMILION),
    "fenced": ("v", ORANGE),
    "refused": ("+", "black"),
}
_MOST_ROWS = 6
_MOST_SEEDS = 200


def boundary(result: Result) -> Plot | Html:
    if (sample := result.series("boundary")) is None:
        return markup.paragraph("This result holds no sample of an offload.")
    figure, [axes] = plot(f"The boundary between hot and cold ({sample[0]})", 8.5, 3.4)
    _draw_boundary(axes, sample[1])
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)
    return figure


def versions(scenario: str = "offload/operator", invariant: str = "hot-state-bounded") -> Plot:
    """Both built-in versions, on the first seed at which `original` breaks the invariant."""
    chosen = select([scenario])
    runners = {n: Runner(customize(chosen, {"handlers": n})[0]) for n in ("original", "hardened")}
    seeds = (s for s in range(_MOST_SEEDS) if runners["original"].run_seed(s).violation(invariant))
    seed = next(seeds, 0)
    figure, grid = plot(
        f"The built-in versions ({scenario}, seed {seed})", 9, 3.6, 1, 2, sharey=True
    )
    for axes, (name, runner) in zip(grid, runners.items(), strict=True):
        trial = runner.run_seed(seed)
        _draw_boundary(axes, pd.DataFrame(trial.findings.series()["boundary"]))
        outcome = "breaks" if trial.violation(invariant) else "keeps"
        axes.set_title(f"{name} {outcome} {invariant}", fontsize=9.5)
    figure.legend(
        *grid[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize=8,
    )
    return figure


def tuples(result: Result) -> Plot | Html:
    if (sample := result.series("tuples")) is None:
        return markup.paragraph("This result holds no sample of a producer.")
    origin, rows = sample
    rows = rows.assign(order=range(1, len(rows) + 1))
    producers = sorted(rows.groupby(["stream", "producer"]), key=lambda pair: -len(pair[1]))[:3]
    title = f"Producer tuples and their retries ({origin})"
    figure, grid = plot(title, 8.5, 1.2 + 1.7 * len(producers), len(producers), sharex=True)
    keys = {}
    for axes, ((stream, producer), own) in zip(grid, producers, strict=True):
        sent = sorted(set(zip(own.epoch, own.seq, strict=True)))[:10]
        places = {each: row for row, each in enumerate(sent)}
        own = own.assign(row=[places.get(t, np.nan) for t in zip(own.epoch, own.seq, strict=True)])
        for _, tries in own.groupby("row"):
            axes.plot(tries.order, tries.row, color="#CCCCCC", zorder=0)
        for outcome, (marker, colour) in _OUTCOMES.items():
            answers = own[own.outcome == outcome]
            keys[outcome] = axes.scatter(answers.order, answers.row, marker=marker, color=colour)
        axes.set_yticks(range(len(sent)), [f"{epoch}, {seq}" for epoch, seq in sent])
        axes.set(ylabel="epoch, seq", ylim=(-0.6, len(sent) - 0.4))
        axes.set_title(label(f"{producer} on {stream}"), fontsize=9, loc="left")
    grid[-1].set_xlabel("requests, in the order in which they were sent")
    grid[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(
        keys.values(), keys, loc="outside lower center", ncols=5, frameon=False, fontsize=8
    )
    return figure


def lag(result: Result) -> Plot | Html:
    if (sample := result.series("lag")) is None:
        return markup.paragraph("This result holds no sample of a reader.")
    origin, rows = sample
    readers = sorted(rows.groupby("reader"), key=lambda pair: -pair[1].behind.sum())[:_MOST_ROWS]
    title = f"Acknowledged appends that a reader has not yet seen ({origin})"
    figure, grid = plot(
        title, 8.5, 1.1 + 0.85 * len(readers), len(readers), sharex=True, sharey=True
    )
    for axes, (reader, own) in zip(grid, readers, strict=True):
        milliseconds = 1000 * (own.seconds - rows.seconds.min())
        axes.fill_between(milliseconds, own.behind, step="post", color=SKY, edgecolor=BLUE)
        axes.set_ylabel(label(reader, 14))
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    grid[-1].set_xscale("symlog", linthresh=100)
    grid[-1].xaxis.set_major_formatter("{x:,g}")
    grid[-1].set(
        xlabel="ms since the first read; logarithmic above 100", xlim=(0, None), ylim=(0, None)
    )
    return figure


def fork_tree(result: Result) -> Plot | Html:
    if (sample := result.series("forks")) is None:
        return markup.paragraph("This result holds no sample of a fork.")
    origin, rows = sample
    rows = rows.drop_duplicates("fork")
    tree: nx.DiGraph[str] = nx.DiGraph(zip(rows.source, rows.fork, strict=True))
    deleted = {*rows.source[rows.source_deleted], *rows.fork[rows.fork_deleted]}
    at: dict[str, tuple[int, int]] = {}
    for root in (node for node in tree if not tree.in_degree(node)):
        depths = nx.shortest_path_length(tree, root)
        for node in nx.dfs_preorder_nodes(tree, root):
            at[node] = int(depths[node]), len(at)
    figure, [axes] = plot(f"The fork tree ({origin})", 7.5, 0.8 + 0.3 * len(at))
    sub_offsets = dict(zip(rows.fork, rows.sub_offset, strict=True))
    for source, fork in (edge for edge in tree.edges if edge[0] in at):
        (x, top), (_, y) = at[source], at[fork]
        axes.plot([x, x, x + 1], [top, y, y], color=GREY, zorder=0)
    for node, (x, y) in at.items():
        axes.plot(x, y, "o", color=BLUE, markerfacecolor="white" if node in deleted else BLUE)
        notes = ["deleted"] * (node in deleted) + [
            f"cut at sub-offset {sub_offsets.get(node)}"
        ] * bool(sub_offsets.get(node))
        axes.text(
            x + 0.2,
            y,
            label(node) + f"  ({', '.join(notes)})" * bool(notes),
            va="center",
            fontsize=9,
        )
    axes.set(
        xlim=(-0.3, max([x for x, _ in at.values()], default=0) + 9), ylim=(len(at) - 0.4, -0.6)
    )
    axes.set_axis_off()
    return figure


def _draw_boundary(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows[rows.conversation == rows.conversation.iloc[0]]
    order = range(1, len(rows) + 1)
    axes.fill_between(order, rows.cold, step="post", color=SKY, label="cold: in the archive")
    hot = {"facecolor": "#FBE3B0", "edgecolor": ORANGE, "hatch": "///", "linewidth": 0}
    axes.fill_between(order, rows.cold, rows.messages, step="post", label="hot: in state", **hot)  # type: ignore[arg-type]
    axes.step(
        order,
        rows.cold + rows.bound,
        "k--",
        where="post",
        linewidth=1,
        label="the bound on hot state",
    )
    axes.set(xlabel="time, in writes of the metadata", ylabel="messages", xmargin=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
