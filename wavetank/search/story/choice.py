"""Which events of a cut the story shows.

An *open* call is told step by step: a witness, and any call that a fault touched, that has a part
in the harm, or that raced a witness. Of the others, the story tells only how they ended.
"""

from typing import NamedTuple

import networkx as nx

from wavetank.protocols.underway import HARNESS
from wavetank.search.story.graph import Cut
from wavetank.search.story.harm import Diagnosis
from wavetank.sim.happenings import (
    Answered,
    Ended,
    Invoked,
    Lost,
    StateCopied,
    StateRead,
    StateWritten,
    StorageCalled,
    StorageChanged,
    Struck,
)

_DESTRUCTIVE = ("truncate", "remove", "open and empty")


class Choice(NamedTuple):
    places: list[int]  # in order
    opened: set[str]


def choose(cut: Cut, diagnosis: Diagnosis) -> Choice:
    involved = {cut.calls[place] for place in (*cut.faults, *diagnosis.places)}
    told = cut.by_call.keys() - _asides(cut, involved)
    racing = _racing(cut)
    opened = {"", *involved, *racing, *_open_witnesses(cut), *_unfinished(cut)} & told
    opened |= _ending_after_their_effects(cut, told - opened, told)
    shown = diagnosis.places | set(_cleanups(cut))
    if racing:
        shown.update(_reads_of_the_last_witness(cut))
    for call in told:
        if call in opened:
            shown.update(_steps_of(cut, call, call in involved))
        else:
            shown.update(cut.of_kind("end", call))
    return Choice(sorted(shown | _overlapping_starts(cut, shown)), opened)


def _open_witnesses(cut: Cut) -> set[str]:
    """One that was harmed, and to which nothing happened while it ran, reads like any other."""
    was_stopped = any(_stops_a_node(cut, fault) for fault in cut.faults)
    return {
        witness
        for witness in cut.witnesses
        if witness == cut.witnesses[-1]
        or was_stopped
        or not cut.of_kind("end", witness)
        or cut.of_type(Answered, witness)
    }


def _racing(cut: Cut) -> set[str]:
    """The calls that changed something while the last witness was reading a server's state."""
    reads = _reads_of_the_last_witness(cut)
    if not reads:
        return set()
    racing = set()
    for call in cut.by_call.keys() - cut.witnesses[-1:]:
        writes, ends = cut.of_type(StateWritten, call), cut.of_kind("end", call)
        if writes and writes[0] < max(reads) and not (ends and ends[0] < min(reads)):
            racing.add(call)
    return racing


def _reads_of_the_last_witness(cut: Cut) -> list[int]:
    if not cut.ends_with_a_witness:
        return []
    return cut.of_type(StateCopied | StateRead, cut.witnesses[-1])


def _unfinished(cut: Cut) -> set[str]:
    """A call with no end to tell would otherwise change things unseen."""
    return {
        call for call in cut.by_call if cut.of_kind("effect", call) and not cut.of_kind("end", call)
    }


def _ending_after_their_effects(cut: Cut, folded: set[str], told: set[str]) -> set[str]:
    """A call's end cannot stand for all of it if something that it started is told before that."""
    late = set()
    for invoked, place in cut.invokers.items():
        call = cut.calls[place]
        if call in folded and invoked in told:
            kinds = ("end",) if invoked in folded else ("end", "effect", "fault")
            effects = [each for kind in kinds for each in cut.of_kind(kind, invoked)]
            if effects and min(effects) < max(cut.of_kind("end", call), default=place):
                late.add(call)
    if not late:
        return late
    return late | _ending_after_their_effects(cut, folded - late, told)


def _steps_of(cut: Cut, call: str, is_involved: bool) -> list[int]:
    # What a server writes for a witness explains nothing if nothing went wrong with its storage.
    shows_storage = is_involved or bool(cut.faults) or not cut.of_kind("end", call)
    steps = []
    for place in cut.by_call[call]:
        event = cut.events[place]
        if isinstance(event.what, Lost):
            is_shown = False  # unless the diagnosis rests on it
        elif isinstance(event.what, StorageChanged):
            is_shown = shows_storage
        elif isinstance(event.what, Answered):
            is_shown = call in cut.witnesses
        else:
            is_shown = event.kind in ("effect", "fault", "end")
        if is_shown:
            steps.append(place)
    return steps


def _cleanups(cut: Cut) -> list[int]:
    """Where background work, such as a recovery, throws away part of a file that calls wrote."""
    written, cleanups = set(), []
    for place in cut.of_type(StorageCalled):
        event = cut.events[place]
        assert isinstance(event.what, StorageCalled)
        if isinstance(event.what, StorageChanged):
            if event.holds:
                written.add(event.what.target)
        elif event.what.verb in _DESTRUCTIVE and event.what.target in written:
            cleanups.append(place)
    return cleanups


def _overlapping_starts(cut: Cut, shown: set[int]) -> set[int]:
    """Where a witness begins, if other calls act or end before anything else is told of it."""
    starts = set()
    for witness in cut.witnesses:
        own = sorted(shown.intersection(cut.by_call.get(witness, [])))
        for start in cut.of_kind("start", witness)[:1]:
            if own and any(start < place < own[0] for place in shown):
                starts.add(start)
    return starts


def _asides(cut: Cut, involved: set[str]) -> set[str]:
    """The harness's own calls that have nothing to do with the violation.

    Those are its looks, which change nothing, and its work on other keys of a Restate object.
    The clients' calls always stay, since shrinking has left only those that the failure needs.
    """
    kept = involved.union(cut.witnesses)
    looks = {cut.calls[place] for place in cut.places[:-1] if _is_a_look(cut, place)}
    sharing = _sharing(cut)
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


def _sharing(cut: Cut) -> "nx.Graph[str]":
    """Restate's invocations, each joined to those that it starts and to the object that it uses."""
    graph: nx.Graph[str] = nx.Graph()
    for place in cut.places:
        what, call = cut.events[place].what, cut.calls[place]
        if isinstance(what, StateCopied | StateRead | StateWritten):
            graph.add_edge(call, f"object: {what.owner}")
        elif isinstance(what, Invoked):
            graph.add_edge(call, what.topic)
    return graph


def _is_a_look(cut: Cut, place: int) -> bool:
    what = cut.events[place].what
    return isinstance(what, Ended) and what.is_look


def _stops_a_node(cut: Cut, place: int) -> bool:
    what = cut.events[place].what
    return isinstance(what, Struck) and what.stops_node
