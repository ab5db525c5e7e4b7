"""What holds for the slots of any agent, whatever it computes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from wavetank_model.check import Answer, Held
from wavetank_model.streams.invariants import NO_LOST_MESSAGE
from wavetank_model.streams.values import show_bytes
from wavetank_model.verdict import Contrast, excerpt, first_difference


class Served(NamedTuple):
    """One read of a slot from its start."""

    name: str
    slot: str
    start: float
    end: float
    items: Sequence[object]  # for a slot of bytes, each is one byte
    ending: str  # "closed", "cancelled", or nothing
    is_whole: bool
    is_bytes: bool = False


def check_served(reads: Sequence[Served]) -> Iterator[Answer]:
    """Checks that each read of a slot starts with all that the last gave, and keeps its ending."""
    for later in reads:
        before = [each for each in reads if each.slot == later.slot and each.end < later.start]
        if not before:
            continue
        yield Held(1)
        earlier = max(before, key=lambda each: each.start)
        at = first_difference(earlier.items, later.items)
        has_lost = at < len(earlier.items) and (later.is_whole or at < len(later.items))
        has_reopened = earlier.ending and (earlier.ending, at) != (later.ending, len(later.items))
        if has_lost or (has_reopened and later.is_whole):
            evidence = Contrast(f"{_told(earlier, at)}, as {earlier.name} got", _told(later, at))
            headline = f"What {later.slot} has served does not last."
            yield NO_LOST_MESSAGE.broken(later.end, headline, evidence, earlier.name, later.name)


def check_appended(
    appended: Mapping[str, Sequence[object]],
    reads: Sequence[Served],
    senders: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Answer]:
    """An input that has ended starts with the acknowledged appends of its one client.

    `senders` names the append of each item in `appended`.
    """
    for read in reads:
        if read.slot in appended and read.ending:
            yield Held(1)
            sent = appended[read.slot]
            if (at := first_difference(sent, read.items)) < len(sent):
                evidence = Contrast(_shown(sent, at, read), _shown(read.items, at, read))
                headline = f"{read.slot} does not hold what was appended to it."
                harmed = [senders[read.slot][at]] if senders else []
                yield NO_LOST_MESSAGE.broken(read.end, headline, evidence, *harmed, read.name)


def _told(read: Served, at: int) -> str:
    return f"{_shown(read.items, at, read)} {read.ending}".strip()


def _shown(items: Sequence[Any], at: int, read: Served) -> str:
    if not read.is_bytes:
        return excerpt(items, at)
    start = max(0, at - 12)
    return f"{'…' if start else ''}{show_bytes(bytes(items[start : start + 200]))}"
