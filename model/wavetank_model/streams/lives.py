"""Splitting the history of one path into the lives of the streams that were created there.

A path can be deleted and created again. Each stream that it holds in turn is one *life*, with data
and offsets of its own, so a call is judged against the life that it met.
"""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import pairwise

from wavetank_model.streams import gaps
from wavetank_model.streams.calls import Call


@dataclass(eq=False)
class Life:
    births: list[Call]  # the PUT that was answered 201, or else those that may have been
    calls: list[Call] = field(default_factory=list)  # that certainly met this life
    maybe: list[Call] = field(default_factory=list)  # writes that may have taken effect in it
    is_recreated: bool = False  # an earlier stream at the path was deleted
    deleted_at: float = math.inf
    removable_from: float = math.inf
    alone_until: float = math.inf  # when the next life may have begun
    blurred_by: gaps.Gap = gaps.RACING_LIVES  # why nothing is known of it from then on

    @property
    def first_offset(self) -> str | None:
        """The end of the initial content. A PUT that an append raced may give a later tail."""
        birth = self.births[0]
        writes = (call for call in (*self.calls, *self.maybe) if call.method == "POST")
        return None if any(call.start < birth.end for call in writes) else birth.offset

    @property
    def live_reads(self) -> list[Call]:
        return [call for call in self.calls if call.live and call.succeeded]

    def holds(self, start: float, end: float) -> bool:
        """Whether what went on during this time cannot have met a later life."""
        return start < self.deleted_at and end < self.alone_until


class Lives:
    """`removable_from` is the first time at which a stream at the path may have gone."""

    def __init__(self, calls: list[Call], removable_from: float) -> None:
        puts = [call for call in calls if call.method == "PUT"]
        unknown = [call for call in puts if call.status is None]
        # After this, a PUT that nobody saw answered may have begun a life that nothing tells apart.
        horizon = min((max(call.start, removable_from) for call in unknown), default=math.inf)
        beyond = gaps.UNANSWERED_PUT
        births = [call for call in puts if call.status == 201]
        for birth, following in zip(births, [*births[1:], None], strict=False):
            if birth.end >= horizon or (following and following.start < birth.end):
                if birth.end < horizon:
                    beyond = gaps.RACING_PUTS
                horizon = min(horizon, birth.start)
                break
        self._horizon, self._beyond = horizon, beyond
        self.all = [Life([birth]) for birth in births if birth.end < horizon]
        if unknown and not self.all:
            self.all = [Life(unknown)]
        self._starts = [life.births[0].start for life in self.all]
        self._ends = [life.births[0].end for life in self.all[1:]]
        for life, start in zip(self.all, [*self._starts[1:], horizon], strict=False):
            life.alone_until, life.removable_from = start, removable_from
        if self.all:
            self.all[-1].blurred_by = beyond
        for call in calls:
            if call.method != "DELETE" or not call.succeeded:
                continue
            if deleted := self.met(call.start, call.end):
                deleted.deleted_at = call.end
        for earlier, life in pairwise(self.all):
            life.is_recreated = earlier.deleted_at < math.inf
        self.strays: list[Call] = []  # answers about a stream, which met no one life for certain
        for call in calls:
            self._assign(call)

    def met(self, start: float, end: float) -> Life | None:
        """The one life that an operation which found a stream can have met."""
        candidates = self._candidates(start, end)
        return candidates[0] if len(candidates) == 1 and candidates[0].holds(start, end) else None

    def why_unmet(self, start: float, end: float) -> gaps.Gap | None:
        """Why `met` gives no life. None if the history has no stream at that time."""
        if end >= self._horizon:
            return self._beyond
        return gaps.RACING_LIVES if self._candidates(start, end) else None

    def _candidates(self, start: float, end: float) -> list[Life]:
        lives = self.all[bisect_left(self._ends, start) : bisect_right(self._starts, end)]
        return [life for life in lives if start < life.deleted_at]

    def _assign(self, call: Call) -> None:
        is_write = call.method == "POST"
        if call.status in (None, 404, 410):
            life = None
            is_write &= call.status != 404  # on Golem, a write that raced a DELETE may get 410
        else:
            life = self.met(call.start, call.end)
            is_write &= call.succeeded
            if life is None and call.shows_state and call.status != 201:
                self.strays.append(call)
        if life and call.status != 201:
            life.calls.append(call)
        elif is_write:
            for candidate in self._candidates(call.start, call.end):
                candidate.maybe.append(call)
