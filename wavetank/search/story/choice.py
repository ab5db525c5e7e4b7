"""Which events of a cut the story shows.

An *open* call is told step by step: a witness, and any call that a fault touched, that has a part
in the harm, or that raced a witness. Of the others, the story tells only how they ended.
"""

from typing import NamedTuple

from wavetank.search.story.asides import asides
from wavetank.search.story.attribution import file_of
from wavetank.search.story.graph import Cut
from wavetank.search.story.harm import Diagnosis
from wavetank.sim.happenings import (
    Answered,
    Arrived,
    Changed,
    Lost,
    Raised,
    StateCopied,
    StateRead,
    StateWritten,
    StorageCalled,
    StorageChanged,
)

_DESTRUCTIVE = ("truncate", "remove", "open and empty", "rename")


class Choice(NamedTuple):
    places: list[int]  # in order
    opened: set[str]


def choose(cut: Cut, diagnosis: Diagnosis) -> Choice:
    involved = {cut.calls[place] for place in (*cut.faults, *diagnosis.places)}
    told = cut.by_call.keys() - asides(cut, involved)
    racing = _racing(cut)
    opened = {"", *involved, *racing, *_overtaking(cut), *_open_witnesses(cut), *_unfinished(cut)}
    opened |= {cut.calls[place] for place in cut.of_type(Raised)}
    opened &= told
    opened |= _ending_after_their_effects(cut, told - opened, told)
    shown = diagnosis.places | set(_cleanups(cut))
    if racing:
        shown.update(_reads_of_the_last_witness(cut))
    suspects = {cut.calls[place] for place in diagnosis.remarks}
    for call in told:
        if call in opened:
            shown.update(_steps_of(cut, call, is_suspect=call in suspects))
        else:
            shown.update(cut.of_kind("end", call))
    shown |= _second_tries(cut, shown)
    return Choice(sorted(shown | _starts(cut, shown)), opened)


def _open_witnesses(cut: Cut) -> set[str]:
    """The witnesses that are told step by step.

    One that was harmed, and to which nothing happened while it ran, reads like any other call.
    """
    opened = set()
    for witness in cut.witnesses:
        stored_on = {cut.events[place].node for place in cut.of_type(StorageChanged, witness)}
        saw_it = cut.ends_with_a_witness and witness == cut.last_call
        is_unusual = cut.of_type(Answered, witness) or not cut.of_kind("end", witness)
        is_changed_last = any(place == cut.places[-1] for place in cut.of_type(Changed, witness))
        if saw_it or is_unusual or is_changed_last or stored_on & cut.troubled_nodes:
            opened.add(witness)
    return opened


def _racing(cut: Cut) -> set[str]:
    """The calls that changed something while the last witness was reading a server's state."""
    reads = _reads_of_the_last_witness(cut)
    if not reads:
        return set()
    racing = set()
    for call in cut.by_call.keys() - {cut.last_call}:
        writes, ends = cut.of_type(StateWritten, call), cut.of_kind("end", call)
        if writes and writes[0] < max(reads) and not (ends and ends[0] < min(reads)):
            racing.add(call)
    return racing


def _overtaking(cut: Cut) -> set[str]:
    """The calls that reach a plain node late, and those that have overtaken them."""
    return {cut.calls[place] for pair in cut.overtaken for place in pair}


def _reads_of_the_last_witness(cut: Cut) -> list[int]:
    if not cut.ends_with_a_witness:
        return []
    return cut.of_type(StateCopied | StateRead, cut.last_call)


def _unfinished(cut: Cut) -> set[str]:
    """The calls that had an effect and no end. Unless opened, they would act unseen."""
    return {
        call for call in cut.by_call if cut.of_kind("effect", call) and not cut.of_kind("end", call)
    }


def _ending_after_their_effects(cut: Cut, folded: set[str], told: set[str]) -> set[str]:
    """The folded calls that must be opened after all.

    A folded call is told by its end alone. That end cannot stand for all of it if something that
    the call started is told before it.
    """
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


def _steps_of(cut: Cut, call: str, is_suspect: bool) -> list[int]:
    """The places that the story shows of an open call."""
    is_an_invocation = bool(cut.of_type(StateCopied | StateRead, call))
    steps: list[int] = []
    for place in cut.by_call[call]:
        event = cut.events[place]
        if isinstance(event.what, Lost):
            is_shown = False  # unless the diagnosis rests on it
        elif isinstance(event.what, StorageChanged):
            # How a server stores a request explains nothing, if nothing happened to its storage.
            is_shown = is_suspect or is_an_invocation or event.node in cut.troubled_nodes
        elif isinstance(event.what, Raised) and not call:  # a start that fails, again and again
            is_shown = all(cut.events[step].what != event.what for step in steps)
        elif isinstance(event.what, Answered):
            is_shown = call in cut.witnesses
        else:
            is_shown = event.kind in ("effect", "fault", "end")
        if is_shown:
            steps.append(place)
    return steps


def _cleanups(cut: Cut) -> list[int]:
    """The places where background work, such as a recovery, cuts or replaces calls' data."""
    written: dict[str, str] = {}  # by file: who wrote it last
    cleanups = []
    for place in cut.of_type(StorageCalled):
        event = cut.events[place]
        assert isinstance(event.what, StorageCalled)
        is_background = not isinstance(event.what, StorageChanged)
        if event.what.verb == "write" and (event.holds or not is_background):
            written.pop(file_of(event), None)
            written[file_of(event)] = event.topic
        elif is_background and event.what.verb in _DESTRUCTIVE and file_of(event) in written:
            cleanups.append(place)
        if event.what.verb == "rename":  # the trace has no old name, but it is the one just written
            own = [file for file, writer in written.items() if writer == event.topic]
            if own:
                written[file_of(event)] = written.pop(own[-1])
    return cleanups


def _second_tries(cut: Cut, shown: set[int]) -> set[int]:
    """The places where a request arrives again, if the story tells what that try does."""
    tries = set()
    for call, places in cut.by_call.items():
        requests = set()
        for arrival in cut.of_type(Arrived, call):
            event = cut.events[arrival]
            following = [place for place in places if place > arrival and place in shown]
            acts_there = bool(following) and _is_an_effect_on(cut, following[0], event.node)
            if event.request in requests and event.request and acts_there:
                tries.add(arrival)
            requests.add(event.request)
    return tries


def _is_an_effect_on(cut: Cut, place: int, node: str) -> bool:
    return cut.events[place].kind == "effect" and cut.events[place].node == node


def _is_of_a_client(cut: Cut, place: int) -> bool:
    return cut.calls[place] not in cut.invokers


def _starts(cut: Cut, shown: set[int]) -> set[int]:
    """The start of each witness of which nothing else is told, or that another client overtakes."""
    starts = set()
    for witness in cut.witnesses:
        beginnings = cut.of_kind("start", witness)
        if not beginnings:
            continue
        start = beginnings[0]
        own = sorted(shown.intersection(cut.by_call[witness]))
        if not own or any(_is_of_a_client(cut, place) for place in shown if start < place < own[0]):
            starts.add(start)
    return starts
