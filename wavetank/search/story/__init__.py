"""Telling a trace as the few steps that explain a violation.

A *witness* is a call that a violation names: those that were harmed, and last the one that saw it.
A *place* is an event's index in the trace, and a call goes by its *topic*, such as `append m3`.
A story is made in four passes:

1. `graph` cuts the trace down to the witnesses, the faults, and all that happens before them.
2. `harm` looks in that cut for the step that did the harm, such as a write that was never synced.
3. `choice` decides which calls are told step by step. Of every other call, only its end is told.
4. `lines` puts the chosen events into words, and joins neighbours that are alike.

No pass reorders anything, and the trace is in causal order. So no line comes before its cause.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wavetank.search.story.choice import choose
from wavetank.search.story.graph import cut_for, happens_before
from wavetank.search.story.harm import Known, diagnose
from wavetank.search.story.lines import Line, lines_of
from wavetank.sim.trace import Event
from wavetank_model.verdict import Violation

__all__ = ["Known", "Line", "Story", "explain", "happens_before", "tell"]


class Story(NamedTuple):
    lines: list[Line]
    cause: str  # what did the harm, with no names or numbers of this run. Empty if that is unknown.


def explain(events: Sequence[Event], violation: Violation, known: Known) -> Story:
    cut = cut_for(events, violation)
    diagnosis = diagnose(cut, known)
    return Story(lines_of(cut, choose(cut, diagnosis), diagnosis), diagnosis.cause)


def tell(events: Sequence[Event], violation: Violation) -> list[Line]:
    """The lines of a story from the trace alone, which is enough to compare two lengths."""
    return explain(events, violation, Known()).lines
