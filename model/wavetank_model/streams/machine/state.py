"""What a server holds. A state is never changed in place, so that a search can go back to it."""

import math
from typing import NamedTuple

from wavetank_model.streams import rules
from wavetank_model.streams.calls import NOW, START, Call, Producer
from wavetank_model.streams.expiry import Expiry
from wavetank_model.verdict import Rule


class Misfit(Exception):
    """An answer cannot be given in this state. With no `got`, its status is what is wrong."""

    def __init__(
        self,
        rule: Rule,
        headline: str,
        expected: str,
        got: str = "",
        note: str = "",
        harmed: Call | None = None,
    ) -> None:
        self.rule, self.headline, self.harmed = rule, headline, harmed
        self.expected, self.got, self.note = expected, got, note


class Stream(NamedTuple):
    birth: Call
    media: str
    expiry: Expiry
    data: bytes | None  # None if the protocol leaves it undefined, so that any read is right
    has_aliases: bool  # whether one place may have several offsets
    ends: tuple[int, ...] = ()  # where its initial content and each append end
    inherited: int = 0
    initial: int = 0
    offsets: frozenset[tuple[str, int]] = frozenset()  # those that answers gave, and their places
    highest: str = ""  # of the offsets that it gave itself
    readers: frozenset[tuple[Call, int]] = frozenset()  # where each read from `now` began
    closed: bool = False
    closer: Producer | None = None
    producers: frozenset[Producer] = frozenset()  # the last tuple of each
    stream_seqs: frozenset[tuple[str, str]] = frozenset()  # the last of each client
    deleted: bool = False  # and kept for its forks
    held_until: float = -math.inf  # by a fork that has gone
    touched: float = -math.inf  # when its TTL last began, at the earliest

    def place_of(self, offset: str) -> int | None:
        if offset == START:
            return 0
        for known, place in self.offsets:
            if known == offset:
                return place
        return None

    def appended(self, data: bytes) -> "Stream":
        if self.data is None or not data:
            return self
        return self._replace(data=self.data + data, ends=(*self.ends, len(self.data) + len(data)))

    def with_offset(self, offset: str, place: int) -> "Stream":
        """Returns the stream, knowing that `offset` names `place`.

        Offsets are opaque, so each is learned from the first answer that gives it (section 8).
        """
        if offset in (START, NOW):
            return self  # `form` reports it
        if (offset, place) not in self.offsets:
            for known, at in self.offsets:
                if known >= offset or at >= place:
                    self._check_beside(offset, place, known, at)
        elif offset <= self.highest:
            return self
        offsets = self.offsets | {(offset, place)}
        return self._replace(offsets=offsets, highest=max(offset, self.highest))

    def with_tail(self, offset: str | None) -> "Stream":
        if self.data is None or not offset:
            return self
        place = self.place_of(offset)
        if place is not None and place < len(self.data) and offset != START:
            headline = f"{self.birth.path} has lost its last data."
            expected = f"the stream to end past {offset}, as more had been written"
            raise Misfit(rules.DURABLE, headline, expected, f"it ends at {offset}")
        if offset < self.highest and offset not in (START, NOW):
            headline = f"The tail of {self.birth.path} goes back."
            expected = f"at least the offset {self.highest}, which it had given"
            raise Misfit(rules.OFFSETS_GROW, headline, expected, offset)
        return self.with_offset(offset, len(self.data))

    def _check_beside(self, offset: str, place: int, known: str, at: int) -> None:
        if known == offset:
            headline, expected = (
                f"Offset {offset} has two meanings.",
                "a new offset for a new place",
            )
            raise Misfit(rules.SAME_BYTES, headline, expected, f"{offset} again")
        if (at == place and not self.has_aliases) or (
            at != place and (known < offset) != (at < place)
        ):
            side = "above" if at < place else "below"
            if at == place:
                side = "equal to"
            raise Misfit(
                rules.OFFSETS_GROW, "Offsets go back.", f"an offset {side} {known}", offset
            )


State = dict[str, Stream]  # by path


def has_forks(state: State, path: str) -> bool:
    return any(each.birth.source == path for each in state.values())
