"""The happens-before graph of a trace, and the part of it that leads to a violation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from types import UnionType
from typing import TYPE_CHECKING

from wavetank.search.story.attribution import calls_of
from wavetank.sim.clock import SECOND
from wavetank.sim.happenings import (
    Answered,
    Called,
    Changed,
    Ended,
    Invoked,
    Lost,
    Restarted,
    Sent,
    StateWritten,
    StorageChanged,
    Struck,
)
from wavetank.sim.trace import Event, link
from wavetank_model.verdict import Violation

if TYPE_CHECKING:
    import networkx as nx

STORAGE_NODES = ("disk", "store")
_GOAL = -1  # an extra node of the graph, which every witness and fault leads to


def happens_before(events: Sequence[Event]) -> "nx.DiGraph[int]":
    """Nodes are places in the trace, and an edge leads from a cause to its effect."""
    import networkx as nx  # it is slow to import, and a run that passes tells no story

    link(events)
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(events)))
    graph.add_edges_from(_edges(events))
    return graph


def _edges(events: Sequence[Event]) -> Iterator[tuple[int, int]]:
    latest: dict[str, int] = {}  # of each call
    outage: list[int] = []  # the latest fault that stopped a node, and what the disk then lost
    for place, event in enumerate(events):
        what = event.what
        causes = list(event.causes)  # the order within a process, and messages
        before = latest.get(event.topic) if event.topic else None
        if before is not None and _is_from_outside(event, events[before]):
            causes.append(before)
        if isinstance(what, Struck) and what.stops_node:
            outage = [place]
        elif isinstance(what, Lost):
            causes += [*outage[:1], *what.changes]
            outage.append(place)
        elif isinstance(what, Restarted) and outage and events[outage[0]].node == event.node:
            causes += outage
        elif isinstance(what, Invoked):
            latest.setdefault(what.topic, place)
        latest[event.topic] = place
        # A live run keeps only some of its events, so a cause may be missing.
        yield from ((cause, place) for cause in causes if cause < place)


def _is_from_outside(event: Event, before: Event) -> bool:
    """Whether an event follows from the one before it in its call, with no message between.

    An operator, a disk or a caller acts on a call in a way that the trace records no cause for.
    """
    return "fault" in (event.kind, before.kind) or before.topic != event.topic


@dataclass
class Cut:
    """The events that a violation depends on."""

    events: Sequence[Event]  # the whole trace, also what came later
    calls: list[str]  # for each event, the call on whose behalf it happened
    places: list[int]  # in order
    violation: Violation

    @property
    def witnesses(self) -> tuple[str, ...]:
        return self.violation.witnesses

    @cached_property
    def by_call(self) -> dict[str, list[int]]:
        grouped: dict[str, list[int]] = {}
        for place in self.places:
            grouped.setdefault(self.calls[place], []).append(place)
        return grouped

    @cached_property
    def named_calls(self) -> set[str]:
        """The calls of clients and of Restate. Background work goes by its node's name instead."""
        return set(self.calls) - {event.node for event in self.events}

    @cached_property
    def invokers(self) -> dict[str, int]:
        """For each call that a handler made, the place where it did."""
        invokers: dict[str, int] = {}
        begun = set()
        for place, event in enumerate(self.events):
            begun.add(event.topic)
            # With an idempotency key, a handler can join a call that has already begun.
            if isinstance(event.what, Invoked) and event.what.topic not in begun:
                invokers.setdefault(event.what.topic, place)
        return invokers

    @cached_property
    def overtaken(self) -> list[tuple[int, int]]:
        """Pairs of arrivals at one plain node, of which the second is of the older call."""
        arrivals = self.of_type(Called)
        return [
            (first, late)
            for first, late in combinations(arrivals, 2)
            if self.events[first].node == self.events[late].node
            and self.by_call[self.calls[late]][0] < self.by_call[self.calls[first]][0]
        ]

    @cached_property
    def faults(self) -> list[int]:
        return self.of_type(Struck)

    @cached_property
    def troubled_nodes(self) -> set[str]:
        """The nodes whose storage may have suffered.

        Those are the ones that stopped, or all of them if a disk failed.
        """
        nodes = set()
        for place in self.faults:
            event = self.events[place]
            assert isinstance(event.what, Struck)
            if event.node in STORAGE_NODES:
                return {each.node for each in self.events}
            if event.what.stops_node:
                nodes.add(event.node)
        return nodes

    @cached_property
    def ends_with_a_witness(self) -> bool:
        """Whether the last event is the end of a witness.

        If not, a check of the system's state saw the violation, or a call never ended.
        """
        return _ends_with_a_witness(self.events, self.places, self.witnesses)

    @property
    def last_call(self) -> str:
        """The witness that saw the violation, if there is one."""
        if self.ends_with_a_witness:
            return self.calls[self.places[-1]]
        return self.witnesses[-1] if self.witnesses else ""

    def of_type(self, kind: type | UnionType, call: str | None = None) -> list[int]:
        places = self.places if call is None else self.by_call.get(call, [])
        return [place for place in places if isinstance(self.events[place].what, kind)]

    def of_kind(self, kind: str, call: str) -> list[int]:
        return [place for place in self.by_call.get(call, []) if self.events[place].kind == kind]


def cut_for(events: Sequence[Event], violation: Violation) -> Cut:
    """Cuts a trace down to the calls that happen before a witness or a fault.

    A call is kept whole if any event of it is a cause, so that a story can tell its end.
    """
    import networkx as nx

    calls = calls_of(events)
    past = range(_length_until(events, violation))
    if not _ends_with_a_witness(events, past, violation.witnesses):
        return Cut(events, calls, list(past), violation)
    graph = happens_before(events[: len(past)])
    for place in past:
        if calls[place] in violation.witnesses or events[place].kind == "fault":
            graph.add_edge(place, _GOAL)
    causal = {calls[place] for place in nx.ancestors(graph, _GOAL)}
    places = [place for place in past if calls[place] in causal or not calls[place]]
    return Cut(events, calls, places, violation)


def step_that_breaks(events: Sequence[Event], violation: Violation) -> int | None:
    """The place of the change that a check objected to as soon as it was made, if it did."""
    length = _length_until(events, violation)
    if not length or events[length - 1].seen_at < violation.time:
        return None
    last = events[length - 1]
    is_at_once = last.time_us == round(violation.time * SECOND)
    is_a_change = isinstance(last.what, StateWritten | StorageChanged | Changed)
    return length - 1 if is_at_once and is_a_change else None


def _length_until(events: Sequence[Event], violation: Violation) -> int:
    """How many events there were when the violation became certain.

    Many events can share its instant. Of those, the last that counts is the one after which the
    violation got its time, or else the one in which a witness then hears its answer.
    """
    certain_us = round(violation.time * SECOND)
    length = sum(event.time_us <= certain_us for event in events)
    instant = [
        place for place in range(length) if events[place].time_us == events[length - 1].time_us
    ]
    seen = [place for place in range(length) if events[place].seen_at >= violation.time][:1]
    heard = [
        place
        for place in instant
        if isinstance(events[place].what, Answered | Ended)
        and events[place].topic in violation.witnesses
    ]
    # A replay in another process is recorded after the run, and after the violation that it gave.
    if 0 < length == len(events) and _ends_in_another_process(events, violation):
        return length
    if not heard and not set(seen) & set(instant):
        return length
    last = max(seen + heard)
    if violation.harm == "repeated-effect" and not heard and events[last].kind != "effect":
        last = _effect_about_to_happen(events, last, violation.witnesses)
    return 1 + last


def _effect_about_to_happen(events: Sequence[Event], last: int, witnesses: Sequence[str]) -> int:
    """The place of the request that a witness sends right after `last`, or else `last`.

    A check notices a replay's request when the code asks for it, before the trace records it.
    """
    for place in range(last + 1, len(events)):
        event = events[place]
        if event.topic in witnesses and event.kind in ("effect", "fault", "end"):
            return place if isinstance(event.what, Sent) else last
    return last


def _ends_in_another_process(events: Sequence[Event], violation: Violation) -> bool:
    *run, last = events
    is_of_a_witness = isinstance(last.what, Changed) and last.topic in violation.witnesses
    return is_of_a_witness and all(event.node != last.node for event in run)


def _ends_with_a_witness(
    events: Sequence[Event], places: Sequence[int], witnesses: Sequence[str]
) -> bool:
    if not places:
        return False
    last = events[places[-1]]
    return last.kind == "end" and last.topic in witnesses
