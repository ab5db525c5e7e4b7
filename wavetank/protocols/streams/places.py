"""Naming the steps at which a server stores something in a way of its own.

A fork or a first append is rare in a run, so few random faults meet it. The search aims faults at
the places that are named here (`search/strategies/steering.py`).
"""

from collections import Counter
from collections.abc import Sequence

from wavetank.protocols.streams.requests import stream_of
from wavetank.sim.plan import Step

_APPENDS = ("write", "append", "produce")
_FIRST_APPENDS = 2  # the very first may be refused, or overtaken


def places_in(steps: Sequence[Step]) -> dict[str, str]:
    """The name of each such step's place, by the step's topic."""
    places = {}
    forks, sources, deleted, epochs = set[str](), set[str](), set[str](), set[tuple[str, str]]()
    appends = Counter[str]()  # by stream, since it was made
    for step in steps:
        stream, place = stream_of(step), ""
        if step.action == "fork":
            place = "fork"
            forks.add(stream)
            sources.add(step.details.get("source", ""))
        elif step.action == "create":
            place = "recreate" if stream in deleted else "create"
        elif step.action == "delete":
            place = "delete of a source" if stream in sources else "delete"
            deleted.add(stream)
            appends[stream] = 0
        elif step.action == "close":
            place = "close"
        elif step.action in _APPENDS:
            appends[stream] += 1
            if "close" in step.details:
                place = "last append"
            elif appends[stream] <= _FIRST_APPENDS:
                place = "first append to a fork" if stream in forks else "first append"
            elif "." in step.client and (step.client, stream) not in epochs:
                place = "new epoch"
            epochs.add((step.client, stream))
        if place:
            places[step.topic] = place
    return places
