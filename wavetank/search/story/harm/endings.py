"""Finders for a call that does not end as it should: it is stopped, raises, or lingers."""

from wavetank.search.story.attribution import action_of
from wavetank.search.story.graph import Cut
from wavetank.search.story.harm.diagnosis import Diagnosis, shape_of
from wavetank.sim.faults import CANCEL, KILL
from wavetank.sim.happenings import (
    Invoked,
    Raised,
    Retried,
    Sent,
    StateWritten,
    StorageChanged,
    Struck,
)
from wavetank.sim.trace import Event


def find_half_done(cut: Cut) -> Diagnosis | None:
    """Finds a call that is killed or cancelled after it has had a lasting effect."""
    for fault in _stops(cut):
        call = cut.calls[fault]
        effects = [place for place in cut.by_call[call] if _is_lasting(cut.events[place])]
        if not effects:
            continue
        action, last = action_of(call), effects[-1]
        remark = "the last thing that this call does before it is stopped for good"
        if missing := _what_others_do_next(cut, call, last):
            remark = f"left half done: other calls of {action} go on to {missing}"
        cause = f"{action} is stopped after: {shape_of(cut.events[last])}"
        return Diagnosis(cause, {last: remark})
    return None


def find_never_done(cut: Cut) -> Diagnosis | None:
    """Finds a call that a handler made, and that was stopped before it had any effect."""
    for fault in _stops(cut):
        call = cut.calls[fault]
        if call in cut.invokers:
            remark = f"{call} is stopped for good before it has changed any state"
            cause = f"{action_of(call)} is stopped before it acts"
            return Diagnosis(cause, {cut.invokers[call]: remark})
    return None


def find_straggler(cut: Cut) -> Diagnosis | None:
    """Finds an attempt that Restate has given up, and whose `run` writes all the same."""
    for call in cut.invokers:
        ends, writes = cut.of_kind("end", call), cut.of_type(StorageChanged, call)
        if ends and writes and writes[-1] > ends[0]:
            remark = "an attempt that was given up does this, after its call has ended"
            cause = f"a lost attempt of {action_of(call)} still writes"
            return Diagnosis(cause, {writes[-1]: remark})
    return None


def find_error(cut: Cut) -> Diagnosis | None:
    """Finds a call that fails again and again, or an error that nothing handles.

    A call that never ends may hold up a witness, so it need not be one itself.
    """
    for call in (*reversed(cut.witnesses), *cut.by_call):
        failures = [place for place in cut.of_type(Retried, call) if cut.events[place].code]
        if len(failures) > 2 and not cut.of_kind("end", call) and not cut.ends_with_a_witness:
            remark = f"{len(failures):,} attempts fail, and the call never ends"
            return _failing_at(cut, failures[-1], remark)
    # An error that a fault explains, such as that of a full disk, is no mistake of the code.
    errors = cut.of_type(Raised, cut.last_call)
    if errors and not cut.of_kind("fault", cut.last_call):
        return _failing_at(cut, errors[-1], "nothing handles this error")
    return None


def _failing_at(cut: Cut, place: int, remark: str) -> Diagnosis:
    event = cut.events[place]
    return Diagnosis(f"fails at {event.code or shape_of(event)}", {place: remark})


def _stops(cut: Cut) -> list[int]:
    def is_a_stop(event: Event) -> bool:
        return isinstance(event.what, Struck) and event.what.fault in (KILL.name, CANCEL.name)

    return [place for place in cut.faults if is_a_stop(cut.events[place])]


def _is_lasting(event: Event) -> bool:
    return isinstance(event.what, StateWritten | Invoked | Sent)


def _what_others_do_next(cut: Cut, call: str, last: int) -> str:
    """The effect that follows the same one in every other call of this action, if they agree."""
    effects: dict[str, list[str]] = {}
    for event in cut.events:
        if _is_lasting(event) and event.topic != call and action_of(event.topic) == action_of(call):
            effects.setdefault(event.topic, []).append(shape_of(event))
    shape, following = shape_of(cut.events[last]), set()
    for shapes in effects.values():
        if shape in shapes:
            rest = [each for each in shapes[shapes.index(shape) :] if each != shape]
            following.add(rest[0] if rest else "")
    return following.pop() if len(following) == 1 else ""
