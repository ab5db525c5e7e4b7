"""Holding what an agent does in a replay against what its journal says that it did."""

from typing import NamedTuple

import msgspec

from wavetank_impl.sessions.journal import Changed, Ending
from wavetank_impl.sessions.session import SlotState
from wavetank_impl.streams.payloads import as_array


class Output(NamedTuple):
    """One change that an agent makes to a slot."""

    data: bytes
    ending: Ending | None


class Divergence(NamedTuple):
    """The first operation at which a replay left its journal. Each side is an output or a label."""

    operation: int
    label: str  # in the journal
    journaled: Output | str
    replayed: Output | str | None  # None if the replay never started the operation


def journaled_output(slot: SlotState, entry: Changed, start: int) -> Output:
    """Returns what a journal entry added to a slot. `start` is the slot's tail before it."""
    return Output(slot.stream.read(start, entry.tail), entry.ending)


def is_same(slot: SlotState, journaled: Output, replayed: Output) -> bool:
    """Whether a replay gave the output that the journal holds.

    A fork's cut leaves out the ending of an output, and may fall inside a chunk of bytes.
    """
    may_be_cut = bool(slot.session.began.fork and journaled.data and not journaled.ending)
    if journaled.ending != replayed.ending and not may_be_cut:
        return False
    if journaled.data == replayed.data:
        return True
    if not slot.stream.is_json:
        return may_be_cut and replayed.data.startswith(journaled.data)
    # The order of a set, or of an object's keys, may differ from one process to the next.
    try:
        before, now = (slot.spec.decode(as_array(each.data)) for each in (journaled, replayed))
    except msgspec.DecodeError:
        return False
    return before == now
