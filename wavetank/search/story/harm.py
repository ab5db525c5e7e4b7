"""Finding the step that did the harm.

Each finder knows one shape of bug, and says only what the trace shows. The first that finds
anything stands. A plain mistake of logic has no such step: its story ends with the wrong answer.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from wavetank.search.story.attribution import action_of, step_name
from wavetank.search.story.graph import Cut, cut_for
from wavetank.sim.clock import SECOND
from wavetank.sim.faults import CANCEL, KILL
from wavetank.sim.happenings import (
    Arrived,
    Invoked,
    Lost,
    Raised,
    Retried,
    Sent,
    StateCopied,
    StateRead,
    StateWritten,
    StorageCalled,
    StorageChanged,
    Struck,
)
from wavetank.sim.trace import Event
from wavetank_model.verdict import Harm, Violation

_NUMBER = re.compile(r"\d+")


@dataclass
class Diagnosis:
    cause: str = ""
    remarks: dict[int, str] = field(default_factory=dict)  # by the place of each harmful step
    context: set[int] = field(default_factory=set)  # other events that the remarks rest on

    @property
    def places(self) -> set[int]:
        return self.context | self.remarks.keys()


def diagnose(cut: Cut, harm: Harm, earlier: Sequence[Violation]) -> Diagnosis:
    found = None
    if harm == "repeated-effect":
        found = _repeated(cut, is_any_effect_suspect=True)
    diagnosis = (
        found
        or _unsynced(cut)
        or _repeated(cut, is_any_effect_suspect=False)
        or _torn_read(cut)
        or _stopped(cut)
        or _failing(cut)
        or Diagnosis()
    )
    if breaking := _breaking_step(cut, earlier):
        diagnosis.cause = diagnosis.cause or breaking.cause
        diagnosis.remarks = breaking.remarks | diagnosis.remarks
    return diagnosis


def _unsynced(cut: Cut) -> Diagnosis | None:
    """A power loss took a write. Those that somebody relied on come before the others."""
    losses: dict[int, int] = {}  # by the place of each lost change: that of its loss
    for place in cut.of_type(Lost):
        lost = cut.events[place].what
        assert isinstance(lost, Lost)
        for change in lost.changes:
            if change < place and isinstance(cut.events[change].what, StorageCalled | Struck):
                losses.setdefault(change, place)
    changes = [each for each in losses if cut.events[each].kind == "effect"]
    names = {step_name(witness) for witness in cut.witnesses}
    answered = [each for each in changes if _is_answered_before(cut, each, losses[each])]
    suspects = (
        [each for each in losses if names.intersection(cut.events[each].holds)]
        or [each for each in changes if cut.calls[each] in cut.witnesses]
        or answered
        or changes
    )
    if not suspects:
        return None
    writes = [each for each in suspects if _verb(cut.events[each]) == "write"]
    change = (writes or suspects)[-1]
    loss = cut.events[losses[change]].what
    assert isinstance(loss, Lost)
    remark = "not yet durable when the power fails, so it is lost"
    return Diagnosis(f"{loss.unsynced} is not synced", {change: remark}, {losses[change]})


def _is_answered_before(cut: Cut, change: int, loss: int) -> bool:
    """Its answer may still have been on its way when the power failed."""
    call, later = cut.calls[change], cut.by_call.get(cut.calls[change], [])
    is_tried_again = any(place > loss for place in cut.of_type(Arrived, call))
    return not is_tried_again and any(cut.events[place].kind == "end" for place in later)


def _repeated(cut: Cut, is_any_effect_suspect: bool) -> Diagnosis | None:
    """Two tries of one request have the same effect. A file may well be written twice."""
    tries: dict[str, int] = {}  # by call: where its latest try began
    first: dict[tuple[int, str, str], int] = {}  # by the request and the effect
    began: dict[int, int] = {}  # by the place of an effect: where its try began
    repeats: list[tuple[int, int]] = []
    for place in cut.places:
        event, call = cut.events[place], cut.calls[place]
        if isinstance(event.what, Arrived):
            tries[call] = place
        elif call in tries and _is_harmful_twice(event, is_any_effect_suspect):
            arrival = cut.events[tries[call]].what
            assert isinstance(arrival, Arrived)
            began[place] = tries[call]
            original = first.setdefault((arrival.request, event.node, _shape(event)), place)
            if arrival.request and began[original] != began[place]:
                repeats.append((original, place))
    own = [each for each in repeats if step_name(cut.calls[each[1]]) in cut.events[each[1]].holds]
    of_witnesses = [each for each in own or repeats if cut.calls[each[1]] in cut.witnesses]
    if not (repeats and cut.faults):
        return None
    original, repeat = (of_witnesses or own or repeats)[0]
    remark = "a second time, for the same request"
    return Diagnosis(f"twice: {_shape(cut.events[repeat])}", {repeat: remark}, {original})


def _is_harmful_twice(event: Event, is_any_effect_suspect: bool) -> bool:
    if isinstance(event.what, Sent) or (event.kind == "effect" and _verb(event) == "commit"):
        return True
    is_a_write = isinstance(event.what, StateWritten) or _verb(event) == "write"
    return is_any_effect_suspect and is_a_write


def _torn_read(cut: Cut) -> Diagnosis | None:
    """A witness sees the state between two writes of another call, or reads across a write."""
    for witness in reversed(cut.witnesses):
        reads = cut.of_type(StateCopied | StateRead, witness)
        for read in reads:
            if found := _between_writes(cut, read):
                return found
        if reads and (found := _across_a_write(cut, reads)):
            return found
    return None


def _between_writes(cut: Cut, read: int) -> Diagnosis | None:
    writes = _writes_seen_by(cut, read)
    before = [place for place in writes if place < read]
    after = [place for place in writes if place > read]
    if not (before and after and cut.calls[before[-1]] == cut.calls[after[0]]):
        return None
    writer = cut.calls[before[-1]]
    remark = f"between two writes of {writer}, which has yet to {cut.events[after[0]].text}"
    cause = f"{action_of(cut.calls[read])} reads between two writes of {action_of(writer)}"
    return Diagnosis(cause, {read: remark}, {before[-1]})


def _across_a_write(cut: Cut, reads: list[int]) -> Diagnosis | None:
    between = [place for place in _writes_seen_by(cut, reads[0]) if reads[0] < place < reads[-1]]
    if not between:
        return None
    read = next(place for place in reads if place > between[0])
    writer = cut.calls[between[0]]
    remark = f"{writer} has changed the state since this call first read it"
    cause = f"{action_of(cut.calls[read])} mixes older and newer state"
    return Diagnosis(cause, {read: remark}, {reads[0], between[0]})


def _writes_seen_by(cut: Cut, read: int) -> list[int]:
    """Those that other calls make to the same object, in the whole trace."""
    reading = cut.events[read].what
    assert isinstance(reading, StateCopied | StateRead)
    return [
        place
        for place, event in enumerate(cut.events)
        if isinstance(event.what, StateWritten)
        and event.what.owner == reading.owner
        and event.topic != cut.calls[read]
    ]


def _stopped(cut: Cut) -> Diagnosis | None:
    """An operator ends a call for good, and nothing undoes or finishes what it has done."""
    for fault in cut.faults:
        struck, call = cut.events[fault].what, cut.calls[fault]
        assert isinstance(struck, Struck)
        if struck.fault not in (KILL.name, CANCEL.name):
            continue
        effects = [place for place in cut.of_kind("effect", call) if _is_lasting(cut.events[place])]
        action = action_of(call)
        if effects:
            remark = "the last thing that this call does: it is stopped, and nothing is undone"
            if missing := _what_others_do_next(cut, call, effects[-1]):
                remark = f"left half done: other calls of {action} go on to {missing}"
            cause = f"{action} is stopped after: {_shape(cut.events[effects[-1]])}"
            return Diagnosis(cause, {effects[-1]: remark}, {fault})
        if call in cut.invokers:
            remark = f"{call} is stopped before it has done anything"
            cause = f"{action} is stopped before it acts"
            return Diagnosis(cause, {cut.invokers[call]: remark}, {fault})
    return None


def _is_lasting(event: Event) -> bool:
    return isinstance(event.what, StateWritten | StorageChanged | Invoked | Sent)


def _what_others_do_next(cut: Cut, call: str, last: int) -> str:
    """The effect that follows the same one in every other call of this action, if they agree."""
    effects: dict[str, list[Event]] = {}
    for event in cut.events:
        if _is_lasting(event) and event.topic != call and action_of(event.topic) == action_of(call):
            effects.setdefault(event.topic, []).append(event)
    shape, following = _shape(cut.events[last]), set()
    for own in effects.values():
        shapes = [_shape(event) for event in own]
        if shape in shapes:
            rest = shapes[len(shapes) - shapes[::-1].index(shape) :]
            following.add(rest[0] if rest else "")
    return following.pop() if len(following) == 1 else ""


def _failing(cut: Cut) -> Diagnosis | None:
    """The code raises in a witness, with no fault in that very call to excuse it."""
    for witness in reversed(cut.witnesses):
        failures = [place for place in cut.of_type(Retried, witness) if cut.events[place].code]
        if len(failures) > 1 and not cut.of_kind("end", witness):
            remark = f"the error ends {len(failures):,} attempts, and the call never finishes"
            return Diagnosis(f"fails at {cut.events[failures[-1]].code}", {failures[-1]: remark})
        if raised := cut.of_type(Raised, witness):
            cause = f"fails at {cut.events[raised[-1]].code or _shape(cut.events[raised[-1]])}"
            return Diagnosis(cause, {raised[-1]: "nothing handles this error"})
    return None


def _breaking_step(cut: Cut, earlier: Sequence[Violation]) -> Diagnosis | None:
    """A check that watches the system's state objects at the very write that breaks its rule."""
    for violation in *earlier, cut.violation:
        own = cut if violation is cut.violation else cut_for(cut.events, violation)
        if own.ends_with_a_witness:
            continue
        certain_us = round(violation.time * SECOND)
        steps = [
            place
            for place in own.places
            if own.events[place].time_us == certain_us and _is_lasting(own.events[place])
        ]
        if steps and steps[-1] in cut.places:
            step = steps[-1]
            cause = f"{action_of(cut.calls[step])} breaks {violation.invariant}"
            return Diagnosis(cause, {step: f"this breaks {violation.invariant}"})
    return None


def _verb(event: Event) -> str:
    return event.what.verb if isinstance(event.what, StorageCalled) else ""


def _shape(event: Event) -> str:
    """`set history/segment/N`: what it has in common with the same step of other calls."""
    if isinstance(event.what, Invoked):
        return event.text.replace(event.what.topic, action_of(event.what.topic))
    return _NUMBER.sub("N", event.text)
