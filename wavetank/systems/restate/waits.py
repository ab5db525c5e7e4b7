"""Explaining why an invocation has not ended, so that a stall is more than "timed out".

It follows who waits for whom, until it comes to an invocation that keeps failing or to a cycle.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from wavetank.systems.restate import entries, futures, wire
from wavetank.systems.restate.invocation import Invocation


class Cause(NamedTuple):
    """The root of a wait that has no end: one invocation that keeps failing, or a cycle."""

    headline: str
    evidence: str
    culprits: list[Invocation]


def explain(invocation: Invocation, unfinished: Collection[Invocation]) -> str:
    if cause := cause_of(invocation, unfinished):
        return cause.evidence
    if invocation.status == "queued" and invocation.object.holder:
        holder = explain(invocation.object.holder, unfinished)
        return f"{invocation.topic} waits for the lock, and {holder}"
    if invocation.status == "suspended":
        return f"{invocation.topic} waits for {', '.join(_awaited_by(invocation)) or 'a cancel'}"
    return f"{invocation.topic} is {invocation.status}"


def _awaited_by(suspended: Invocation) -> Iterator[str]:
    commands = (frame for frame in suspended.journal if wire.is_command(frame.type))
    by_number = {getattr(each.decode(), "completion_id", None): each for each in commands}
    for kind, name in futures.subjects_in(suspended.wakes_on):
        if kind == "completion_id":
            yield f"its {entries.title(by_number[name])}"
        elif kind == "signal_name":
            yield f"the signal {name}"
        elif name != wire.CANCEL_SIGNAL:
            yield "an awakeable"


def cause_of(invocation: Invocation, unfinished: Collection[Invocation]) -> Cause | None:
    """Returns what keeps the invocation from ever ending.

    Returns None if it may yet end, by itself or because someone sends what it waits for.
    """
    held_up = blocked(unfinished)
    if invocation not in held_up:
        return None
    import networkx  # it is slow to load, and most runs never get here

    waits = {each: _awaited_among(each, held_up) for each in held_up}
    graph = networkx.from_dict_of_lists(waits, create_using=networkx.DiGraph)
    for each in networkx.dfs_preorder_nodes(graph, invocation):
        if is_failing(each):
            path = networkx.shortest_path(graph, invocation, each)
            return _failing(each, [_wait(*pair) for pair in networkx.utils.pairwise(path)])
    cycle = networkx.find_cycle(graph, invocation)
    members = [waiter for waiter, _ in cycle]
    names = sorted({each.call.code_name for each in members})
    headline = f"A deadlock holds up {' and '.join(names)}."
    return Cause(headline, "\n".join(_wait(*pair) for pair in cycle), members)


def is_failing(invocation: Invocation) -> bool:
    """Whether it is paused, or its last attempt failed and got no further than the one before."""
    return invocation.status == "paused" or invocation.setback is not None


def blocked(unfinished: Iterable[Invocation]) -> list[Invocation]:
    """Those that fail, and those that only such a one, or one another, could wake."""
    left = dict.fromkeys(unfinished)
    while free := [each for each in left if _can_go_on(each, left)]:
        for each in free:
            del left[each]
    return list(left)


def _can_go_on(invocation: Invocation, held_up: Collection[Invocation]) -> bool:
    if is_failing(invocation):
        return False
    if invocation.status == "queued":
        return invocation.object.holder not in held_up
    if invocation.status != "suspended":
        return True
    hopeless = {("signal_index", wire.CANCEL_SIGNAL)}
    for number, other in invocation.awaited.items():
        if other in held_up:
            hopeless.add(("completion_id", number))
    future = invocation.wakes_on
    may_come = [each for each in futures.subjects_in(future) if each not in hopeless]
    return any(
        futures.is_resolved(future, dict.fromkeys(may_come, has_failed) | invocation.unseen)
        for has_failed in (False, True)
    )


def _awaited_among(waiter: Invocation, held_up: list[Invocation]) -> Iterable[Invocation]:
    if is_failing(waiter):
        return []
    others = [waiter.object.holder] if waiter.status == "queued" else waiter.awaited.values()
    return [other for other in others if other and other in held_up]


def _wait(waiter: Invocation, other: Invocation) -> str:
    if waiter.status == "queued":
        lock = f"{waiter.call.service}/{waiter.call.key}"
        return f"{waiter.topic} waits for the lock of {lock}, which {other.topic} holds"
    return f"{waiter.topic} waits for the result of {other.topic}"


def _failing(invocation: Invocation, waits: list[str]) -> Cause:
    name, setback = invocation.call.code_name, invocation.setback
    if setback is None:
        lines = [*waits, f"{invocation.topic} was paused."]
        return Cause(f"{name} stays paused.", "\n".join(lines), [invocation])
    state = "is paused" if invocation.status == "paused" else "still fails"
    lines = [*waits, f"{invocation.topic} {state} after {invocation.attempts} attempts."]
    if setback.failure.code == wire.JOURNAL_MISMATCH:
        headline = f"Each replay of {name} differs from its journal."
        journaled, replayed = entries.both_sides(setback.failure.message, invocation.journal)
        lines += f"The journal has: {journaled}", f"The replay has:  {replayed}"
    else:
        headline = f"{name} fails at each attempt, with an error that is not terminal."
        lines.append(setback.failure.message)
    if setback.place:
        lines.append(setback.place)
    return Cause(headline, "\n".join(lines), [invocation])
