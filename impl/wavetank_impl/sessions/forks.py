"""A fork is a copy of a journal up to a cut, with the slot data that those entries name."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from wavetank_impl.asgi import Refusal
from wavetank_impl.sessions.journal import Changed, Entry
from wavetank_impl.sessions.session import Session, SlotState
from wavetank_impl.streams import payloads
from wavetank_impl.streams.records import Appended


class Cut(NamedTuple):
    entries: list[Entry]
    size: int  # the bytes to copy


def whole(session: Session) -> Cut:
    tails = sum(slot.stream.tail for slot in session.slots.values())
    return Cut(list(session.entries())[1:], session.log.tail + tails)


def cut_at(slot: SlotState, position: int, sub_offset: int) -> Cut:
    """Returns the journal up to and including the entry that took the slot this far.

    The slot's own ending is left out.
    """
    tail = _resolve(slot, position, sub_offset)
    if not tail:
        return Cut([], 0)
    entries: list[Entry] = []
    tails: dict[str, int] = {}
    journal_bytes = 0
    for entry, end in islice(slot.session.entries_with_ends(), 1, None):
        is_last = isinstance(entry, Changed) and entry.slot == slot.spec.name and entry.tail >= tail
        if is_last:
            entry = replace(entry, tail=tail, ending=None)
        entries.append(entry)
        if isinstance(entry, Changed):
            tails[entry.slot] = entry.tail
        if is_last:
            break
        journal_bytes = end
    return Cut(entries, journal_bytes + sum(tails.values()))


def data_of(cut: Cut, source: Session) -> list[bytes]:
    """Returns the bytes that each entry of the cut adds to its slot."""
    found, tails = [], dict.fromkeys(source.slots, 0)
    for entry in cut.entries:
        if isinstance(entry, Changed):
            found.append(source.slots[entry.slot].stream.read(tails[entry.slot], entry.tail))
            tails[entry.slot] = entry.tail
        else:
            found.append(b"")
    return found


def copies(cut: Cut, data: list[bytes], target: Session) -> Iterator[tuple[Entry, Appended | None]]:
    """Yields each entry of a cut, with its append to the fork, if any. No producer is copied."""
    for entry, chunk in zip(cut.entries, data, strict=True):
        if isinstance(entry, Changed):
            stream = target.slots[entry.slot].stream
            yield entry, Appended(stream.id, chunk, closes=entry.ending is not None)
        else:
            yield entry, None


def _resolve(slot: SlotState, position: int, sub_offset: int) -> int:
    """Messages may be counted across appends, and bytes only within the next."""
    stream = slot.stream
    if not stream.is_boundary(position):
        raise Refusal(400, "the fork offset is not one that the source gave")
    while sub_offset:
        chunk = stream.chunk_at(position)
        if not chunk or (not stream.is_json and sub_offset > len(chunk)):
            raise Refusal(400, "the sub-offset lies past the data")
        if not stream.is_json:
            return position + sub_offset
        taken, size = payloads.first_messages(chunk, sub_offset)
        position, sub_offset = position + size, sub_offset - taken
    return position
