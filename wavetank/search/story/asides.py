"""Finding the harness's own calls that have nothing to do with a violation."""

from collections.abc import Iterator

from wavetank.protocols.underway import HARNESS
from wavetank.search.story.graph import Cut
from wavetank.sim.happenings import Ended, Invoked, StateCopied, StateRead, StateWritten


def asides(cut: Cut, involved: set[str]) -> set[str]:
    """The calls that a story leaves out.

    These are the harness's *looks*, which only read, and its work on other keys of a Restate
    object. The clients' calls always stay, since shrinking has left only those that the failure
    needs.
    """
    import networkx as nx  # it is slow to import, and a run that passes tells no story

    kept = involved.union(cut.witnesses)
    looks = {cut.calls[place] for place in cut.places[:-1] if _is_a_look(cut, place)}
    sharing: nx.Graph[str] = nx.Graph()
    sharing.add_edges_from(_sharing(cut))
    for call, places in cut.by_call.items():
        if cut.events[places[0]].kind == "start" and cut.events[places[0]].node != HARNESS:
            kept.add(call)
    apart: set[str] = set()
    for group in nx.connected_components(sharing):
        if kept.isdisjoint(group):
            apart.update(group)
    if len(apart) == len(sharing):  # the violation names no call, so any may be its cause
        apart.clear()
    return (looks | apart) - kept


def _sharing(cut: Cut) -> Iterator[tuple[str, str]]:
    """Restate's invocations, each joined to those that it starts and to the object that it uses."""
    for place in cut.places:
        what, call = cut.events[place].what, cut.calls[place]
        if isinstance(what, StateCopied | StateRead | StateWritten):
            yield call, f"object: {what.owner}"
        elif isinstance(what, Invoked):
            yield call, what.topic


def _is_a_look(cut: Cut, place: int) -> bool:
    what = cut.events[place].what
    return isinstance(what, Ended) and what.is_look
