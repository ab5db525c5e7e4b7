"""A fork is a copy of a journal up to a cut, with the slot data that those entries name."""

from collections.abc import Iterator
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
    """Through the entry that took the slot that far, with the slot's own ending left out."""
    tail = _resolve(slot, position, sub_offset)
    entries: list[Entry] = []
    tails: dict[str, int] = {}
    for entry in list(slot.session.entries())[1:] if tail else ():
        is_last = isinstance(entry, Changed) and entry.slot == slot.spec.name and entry.tail >= tail
        entries.append(entry := replace(entry, tail=tail, ending=None) if is_last else entry)
        if isinstance(entry, Changed):
            tails[entry.slot] = entry.tail
        if is_last:
            break
    return Cut(
        entries, sum(map(len, slot.session.log.chunks[: len(entries)])) + sum(tails.values())
    )


def copies(cut: Cut, source: Session, target: Session) -> Iterator[tuple[Entry, Appended | None]]:
    """Each is to be committed before the next is taken. No producer is copied."""
    for entry in cut.entries:
        if not isinstance(entry, Changed):
            yield entry, None
            continue
        stream = target.slots[entry.slot].stream
        chunks = source.slots[entry.slot].stream.read(stream.tail, 0)[0]
        data = b"".join(chunks)[: entry.tail - stream.tail] if entry.tail > stream.tail else b""
        yield entry, Appended(stream.id, data, closes=entry.ending is not None)


def _resolve(slot: SlotState, position: int, sub_offset: int) -> int:
    """Messages may be counted across appends, and bytes only within the next."""
    stream = slot.stream
    if not stream.is_boundary(position):
        raise Refusal(400, "the fork offset is not one that the source gave")
    while sub_offset:
        chunks, end = stream.read(position, 0)
        if not chunks or (not stream.is_json and position + sub_offset > end):
            raise Refusal(400, "the sub-offset lies past the data")
        if not stream.is_json:
            return position + sub_offset
        taken = payloads.split(payloads.as_array(chunks))[:sub_offset]
        position, sub_offset = position + len(b",".join(taken)), sub_offset - len(taken)
    return position
