"""What a suspended handler waits for: a tree of notifications, as a `Future` message."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from wavetank.systems.restate.invocation import Subject

_ALL_COMPLETED, _FIRST_SUCCESS, _ALL_SUCCESSES = 2, 3, 4

State = Literal["pending", "succeeded", "failed"]


def subjects_in(future: Any) -> Iterator[Subject]:
    yield from _leaves(future)
    for nested in future.nested:
        yield from subjects_in(nested)


def is_resolved(future: Any, has_failed: Mapping[Subject, bool]) -> bool:
    """`has_failed` has an entry for each notification that has come."""
    return _state(future, has_failed) != "pending"


def _state(future: Any, has_failed: Mapping[Subject, bool]) -> State:
    parts = [_state(nested, has_failed) for nested in future.nested]
    for subject in _leaves(future):
        if subject not in has_failed:
            parts.append("pending")
        else:
            parts.append("failed" if has_failed[subject] else "succeeded")
    if future.combinator == _ALL_COMPLETED:
        return "pending" if "pending" in parts else "succeeded"
    if future.combinator == _FIRST_SUCCESS:
        return _first_of(parts, "succeeded", "pending", "failed")
    if future.combinator == _ALL_SUCCESSES:
        return _first_of(parts, "failed", "pending", "succeeded")
    return _first_of(parts, "succeeded", "failed", "pending")


def _first_of(parts: list[State], *wanted: State) -> State:
    return next((state for state in wanted if state in parts), wanted[-1])


def _leaves(future: Any) -> Iterator[Subject]:
    yield from (("completion_id", each) for each in future.completions)
    yield from (("signal_index", each) for each in future.signals)
    yield from (("signal_name", each) for each in future.names)
