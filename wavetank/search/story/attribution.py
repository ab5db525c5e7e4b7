"""Deciding which call each event of a trace belongs to.

A server that commits in groups has one request's task write the data of others. The trace files
such a write under that request, and a reader wants it under the call whose data it holds.
"""

from collections.abc import Sequence

from wavetank.sim.happenings import Arrived, Confirmed, Ended, StorageCalled
from wavetank.sim.trace import Event


def calls_of(events: Sequence[Event]) -> list[str]:
    """For each event, the topic of its call."""
    calls = []
    unwritten: dict[str, str] = {}  # by a step's name: its call, while the server owes it a write
    owners: dict[tuple[str, str], str] = {}  # by the writer and the file: whose data it last wrote
    answered: set[str] = set()
    for event in events:
        call, what = event.topic, event.what
        if isinstance(what, Arrived):
            unwritten[step_name(call)] = call
            answered.discard(call)
        elif isinstance(what, Confirmed):
            answered.add(call)
        elif type(what) is StorageCalled and call in answered:
            call = event.node  # a task that outlives the request which started it
        elif isinstance(what, Ended):
            unwritten.pop(step_name(call), None)
        elif isinstance(what, StorageCalled) and what.verb == "write":
            held = [unwritten[name] for name in event.holds if name in unwritten]
            if held and call not in held:
                call = held[-1]
            owners[event.topic, what.target] = call
        elif isinstance(what, StorageCalled) and what.verb == "fsync":
            call = owners.pop((event.topic, what.target), call)
        calls.append(call)
    return calls


def step_name(call: str) -> str:
    """The name in a call's topic: `m3` in `append m3`."""
    return call.partition(" ")[2]


def action_of(call: str) -> str:
    """The action in a call's topic: `append` in `append m3`, and `POST /a` in `POST /a #3`."""
    request, _, number = call.rpartition(" #")
    return request if request and number.isdigit() else call.partition(" ")[0]


def file_of(event: Event) -> str:
    """The name that a call to storage acts on. For a rename, that is the new one."""
    return event.what.target.removeprefix("to ") if isinstance(event.what, StorageCalled) else ""
