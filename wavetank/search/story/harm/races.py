"""The finder for a witness that reads a Restate object while another call is changing it."""

from wavetank.search.story.attribution import action_of
from wavetank.search.story.graph import Cut
from wavetank.search.story.harm.diagnosis import Diagnosis
from wavetank.sim.happenings import StateCopied, StateRead, StateWritten


def find(cut: Cut) -> Diagnosis | None:
    if not cut.ends_with_a_witness:  # then nothing says that what it read was wrong
        return None
    reads = cut.of_type(StateCopied | StateRead, cut.last_call)
    if not reads:
        return None
    writes = _writes_of_others(cut, reads[0])
    return _between_two_writes(cut, reads[0], writes) or _across_a_write(cut, reads, writes)


def _between_two_writes(cut: Cut, read: int, writes: list[int]) -> Diagnosis | None:
    before = [place for place in writes if place < read]
    after = [place for place in writes if place > read]
    if not (before and after and cut.calls[before[-1]] == cut.calls[after[0]]):
        return None
    writer, missing = cut.calls[before[-1]], cut.events[after[0]].text
    remark = f"between two writes of {writer}, which has yet to {missing}"
    cause = f"{action_of(cut.last_call)} reads between two writes of {action_of(writer)}"
    return Diagnosis(cause, {read: remark}, {before[-1]})


def _across_a_write(cut: Cut, reads: list[int], writes: list[int]) -> Diagnosis | None:
    between = [place for place in writes if reads[0] < place < reads[-1]]
    if not between:
        return None
    read = next(place for place in reads if place > between[0])
    remark = f"{cut.calls[between[0]]} has changed the state since this call first read it"
    cause = f"{action_of(cut.last_call)} mixes older and newer state"
    return Diagnosis(cause, {read: remark}, {reads[0], between[0]})


def _writes_of_others(cut: Cut, read: int) -> list[int]:
    """The places where other calls write the object that is read at `read`.

    It looks in the whole trace, since the second write may come after the cut.
    """
    reading = cut.events[read].what
    assert isinstance(reading, StateCopied | StateRead)
    return [
        place
        for place, event in enumerate(cut.events)
        if isinstance(event.what, StateWritten)
        and event.what.owner == reading.owner
        and event.topic != cut.calls[read]
    ]
