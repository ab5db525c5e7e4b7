"""The state graph of an exploration."""

from collections import defaultdict

import networkx as nx
from matplotlib.collections import LineCollection

from wavetank.report import markup
from wavetank.report.markup import Html
from wavetank.report.result import Result
from wavetank.report.style import BLUE, VERMILION, Plot, plot


def bound(result: Result) -> Html:
    if not (facts := result.summary["exploration"]):
        return markup.paragraph("This result is not of an exploration.")
    rows = [
        (name.replace("_", " "), value) for name, value in facts["bound"].items() if name != "kinds"
    ]
    rows.append(("kinds of fault", ", ".join(facts["bound"]["kinds"])))
    rows += [(name, f"{facts[name]:,}") for name in ("states", "depth", "pruned")]
    return markup.table(
        ("The bound", "was exhausted" if facts["exhausted"] else "was not exhausted"), rows
    )


def state_graph(result: Result) -> Plot | Html:
    if (sample := result.series("states")) is None:
        return markup.paragraph("This result holds no state graph.")
    edges = sample[1]
    graph: nx.DiGraph[int] = nx.DiGraph(zip(edges.source, edges.target, strict=True))
    at: dict[int, tuple[float, float]] = {}
    layers = defaultdict(list)
    for state, depth in nx.single_source_shortest_path_length(graph, 0).items():
        layers[depth].append(state)
    for depth, layer in layers.items():
        # Under their parents, so that few edges cross.
        layer.sort(
            key=lambda s: min((at[p][1] for p in graph.predecessors(s) if p in at), default=0)
        )
        at |= {state: (depth, row - (len(layer) - 1) / 2) for row, state in enumerate(layer)}
    total = result.summary["exploration"]["states"]
    shown = (
        f"The first {len(at):,} of {total:,} states" if len(at) < total else f"All {total:,} states"
    )
    figure, [axes] = plot(f"{shown}. Paths that meet were pruned.", 9, 4.8)
    for violating, colour, width, name in (
        (False, BLUE, 0.3, "a step"),
        (True, VERMILION, 2.5, "the counterexample"),
    ):
        own = edges[(edges.violating == violating) & edges.source.isin(at)]
        if lines := [
            (at[one], at[other]) for one, other in zip(own.source, own.target, strict=True)
        ]:
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=width, label=name))
    axes.autoscale()
    axes.set(
        xlabel="steps from the first place where a run can deviate",
        ylabel="states at that depth",
        yticks=[],
    )
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    return figure
