"""The bound and the state graph of an exploration."""

from collections import defaultdict
from collections.abc import Iterable

from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from wavetank.report import markup
from wavetank.report.markup import Html
from wavetank.report.result import Result
from wavetank.report.style import BLUE, NARROW, VERMILION, Plot, legend, plot
from wavetank.search.text import counted


def bound(result: Result) -> Html:
    if not (facts := result.summary["exploration"]):
        return markup.paragraph("This result is not of an exploration.")
    limits = facts["bound"]
    faults = "no fault"
    if limits["faults"] and limits["kinds"]:
        faults = f"at most {counted(limits['faults'], 'fault')} ({', '.join(limits['kinds'])})"
    delays = "no delay"
    if limits["delays"]:
        delays = f"at most {counted(limits['delays'], 'delay')}"
        delays += f" of up to {limits['longest_delay_ms']} ms"
    ending = "It ended before it had tried them all"
    if facts["exhausted"]:
        ending = "It tried them all"
    return markup.paragraph(
        "An exploration tries every run within a bound, where a campaign draws runs at random. "
        f"This bound was {counted(limits['clients'], 'client')}, with {faults} and {delays} in a "
        f"run. {ending}, and reached {counted(facts['states'], 'state')} of the system, at most "
        f"{facts['depth']:,} in one run. It left out {counted(facts['pruned'], 'run')} that would "
        "have branched off at a state that it had explored already."
    )


def state_graph(result: Result) -> Plot | Html:
    if (sample := result.series("states")) is None:
        return markup.paragraph("This result holds no state graph.")
    edges = sample[1]
    at = _places(zip(edges.source, edges.target, strict=True))
    total = result.summary["exploration"]["states"]
    title = f"The {total:,} states that were reached"
    if len(at) < total:
        title = f"The first {len(at):,} of the {total:,} states that were reached"
    figure, [axes] = plot(title, NARROW, 5)
    for violating, colour, width, name in (
        (False, BLUE, 0.3, "a step"),
        (True, VERMILION, 2.5, "the failing run"),
    ):
        own = edges[(edges.violating == violating) & edges.source.isin(at)]
        lines = [(at[one], at[other]) for one, other in zip(own.source, own.target, strict=True)]
        if lines:
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=width, label=name))
    axes.autoscale()
    axes.invert_yaxis()
    axes.set(xlabel="states, side by side", ylabel="steps taken", xticks=[])
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure)
    figure.caption = (
        "Each thin line is a step from one state of the system to the next. All runs begin at the "
        "top. Lines part where a fault or a delay changes what happens, and meet where two runs "
        "come to the same state."
    )
    if edges.violating.any():
        figure.caption += " The thick line is the run that broke a rule."
    return figure


def _places(edges: Iterable[tuple[int, int]]) -> dict[int, tuple[float, float]]:
    """Across and down. A state stands under its parents, so that few edges cross."""
    import networkx as nx  # it is slow to import, and most reports draw no graph

    graph: nx.DiGraph[int] = nx.DiGraph(edges)
    at: dict[int, tuple[float, float]] = {}
    layers = defaultdict(list)
    for state, depth in nx.single_source_shortest_path_length(graph, 0).items():
        layers[depth].append(state)
    for depth, layer in layers.items():
        layer.sort(
            key=lambda s: min((at[p][0] for p in graph.predecessors(s) if p in at), default=0)
        )
        at |= {state: (place - (len(layer) - 1) / 2, depth) for place, state in enumerate(layer)}
    return at
