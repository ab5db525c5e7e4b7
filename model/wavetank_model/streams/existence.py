"""Whether a path holds a stream: creation, deletion, soft deletion and expiry."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from wavetank_model.streams import gaps, invariants, rules, verdicts
from wavetank_model.streams.calls import Call
from wavetank_model.streams.expiry import (
    CLEAN_UP_SECONDS,
    NEVER,
    Outages,
    Touches,
    earliest_end,
    expiry_in,
    latest_end,
    renews_ttl,
)
from wavetank_model.streams.history import Declared, Outage
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Contrast, Rule, Violation


class _Latest:
    """Among the calls that ended before a time, the one that began last."""

    def __init__(self, calls: Iterable[Call]) -> None:
        ordered = sorted(calls, key=lambda call: call.end)
        self._ends = [call.end for call in ordered]
        self._latest = list(accumulate(ordered, _later))

    def before(self, time: float) -> Call | None:
        count = bisect_left(self._ends, time)
        return self._latest[count - 1] if count else None


class _Windows:
    """The times at which any of some calls, given in the order of their starts, may have acted."""

    def __init__(self, calls: list[Call]) -> None:
        self.starts = [call.start for call in calls]
        self._ends = list(accumulate((call.end for call in calls), max))

    def overlap(self, start: float, end: float) -> bool:
        count = bisect_left(self.starts, end)
        return bool(count) and self._ends[count - 1] > start


class Existence:
    """`calls` are those of one path, in the order of their starts."""

    def __init__(
        self, calls: list[Call], outages: Sequence[Outage], declared: Declared, tally: Tally
    ) -> None:
        self.calls = [call for call in calls if not call.cached]
        self.creations = [c for c in calls if c.method == "PUT" and c.status in (201, None)]
        self.deletions = [
            c for c in calls if c.method == "DELETE" and (c.succeeded or not c.status)
        ]
        self.expiries = {expiry_in(call.headers) for call in self.creations}
        self.forks: list[tuple[Call, Existence]] = []  # each PUT that may have forked this path
        self.fork_requests: list[Call] = []  # each PUT that asked to
        self._sources: set[Existence] = set()  # of which it may be a fork
        self._outages = Outages(outages)
        self._outage_at = self._outages.first_at
        self._declared = declared
        self._tally = tally
        self._deletions = _Windows(self.deletions)

    @property
    def removable_from(self) -> float:
        times = [call.start for call in self.deletions[:1]]
        if self.creations:
            times.append(self._may_expire_at(self.creations[0].start))
        return min(times, default=math.inf)

    def inherit(self, source: "Existence") -> bool:
        """Returns whether it had all of the source's expiries already."""
        self._sources.add(source)
        had = source.expiries <= self.expiries
        self.expiries |= source.expiries
        return had

    def violations(self) -> Iterator[Violation]:
        if not self.creations:
            return  # a stream from before the history, or none at all
        present = [call for call in self.calls if _found(call)]
        absent = [call for call in self.calls if self._missed(call)]
        births = [call for call in self.creations if call.status]
        removals = [call for call in self.deletions if call.status]
        if absent or removals:
            forked = [put for put in self.fork_requests if put.status == 201]
            yield from self._check_still_gone(present + removals + forked, absent + removals)
        unforked = [put for put in self.fork_requests if put.status == 404]
        if absent or unforked or len(births) > 1:
            yield from self._check_still_there(absent + births + unforked, _Latest(present))
        yield from self._check_counts(births, removals)
        yield from self._check_soft_deletion(absent, births)
        if removals:
            self._count_after_deletion(present + removals + absent, removals)
        if self.expiries != {NEVER}:
            yield from self._check_expiry()

    def _missed(self, call: Call) -> bool:
        if call.status == 410:
            return not (call.method == "GET" and self._declared.drops_old_data)
        return call.status == 404 and call.method != "PUT"

    def _check_still_gone(self, present: list[Call], absent: list[Call]) -> Iterator[Violation]:
        creations, gone = _Windows(self.creations), _Latest(absent)
        for call in present:
            before = gone.before(call.start)
            if before and not creations.overlap(before.start, call.end):
                headline = f"{before.path} is back, though nobody created it again."
                rule = (
                    rules.DELETE_IS_FINAL if call.path == before.path else rules.FORK_NEEDS_SOURCE
                )
                expected = f"no stream at {before.path} after {before}"
                yield _broken(rule, headline, expected, before, call)

    def _count_after_deletion(self, calls: list[Call], removals: list[Call]) -> None:
        """The calls in which `_check_still_gone` would have caught a deleted stream."""
        creations, deleted = _Windows(self.creations), _Latest(removals)
        for call in calls:
            before = deleted.before(call.start)
            if before and not creations.overlap(before.start, call.end):
                self._tally.count(invariants.DELETE_IS_FINAL)

    def _check_still_there(self, absent: list[Call], seen: _Latest) -> Iterator[Violation]:
        touches = _Latest(c for c in self.calls if renews_ttl(c))
        for call in absent:
            before = seen.before(call.start)
            if before is None or self._deletions.overlap(before.start, call.end):
                continue
            touch = touches.before(call.start)
            # A server need not remember reads across a restart.
            last = touch if touch and call.end < self._outage_at else self.creations[0]
            if call.end < self._may_expire_at(last.start):
                yield self._vanished(before, call)
            elif self._lacks_epoch:
                self._tally.skip(gaps.GONE_UNTIMED, call)
            elif call.end < self._may_expire_at((touch or last).start, trust_clock=True):
                self._tally.skip(gaps.ACROSS_OUTAGE, call)

    def _vanished(self, before: Call, call: Call) -> Violation:
        births = [put for put in self.creations if put.start < before.end] or self.creations
        birth = next((put for put in reversed(births) if put.status), births[-1])
        first_term_end = self._may_expire_at(birth.start) if self.expiries != {NEVER} else None
        is_orphan = any(source.removable_from < call.end for source in self._sources)
        rule, headline = verdicts.vanished(before.path, call, first_term_end, is_orphan)
        expected = f"{before.path} to be there, as it was for {before}"
        return _broken(rule, headline, expected, birth, before, call)

    @property
    def _lacks_epoch(self) -> bool:
        return self._declared.epoch is None and any(at is not None for _, at in self.expiries)

    def _may_expire_at(self, touched: float, trust_clock: bool = False) -> float:
        """Unless the clock is trusted, a deadline may pass at any outage."""
        epoch = self._declared.epoch
        clock_moves_at = math.inf if trust_clock else self._outages.clock_moves_at
        ends = (earliest_end(each, touched, epoch, clock_moves_at) for each in self.expiries)
        return min(ends, default=math.inf)

    def _check_counts(self, births: list[Call], removals: list[Call]) -> Iterator[Violation]:
        """Calls that overlap can each look right alone."""
        created = [call.start for call in self.creations]
        ended = sorted(removals, key=lambda call: call.end)
        for count, call in enumerate(ended, 1):
            if count > max(1, bisect_left(created, call.end)):
                yield self._deleted_too_often(ended[:count])
        expires_from = self._may_expire_at(created[0])
        ended = sorted(births, key=lambda call: call.end)
        for count, call in enumerate(ended, 1):
            if (
                count > 1 + bisect_left(self._deletions.starts, call.end)
                and call.end < expires_from
            ):
                headline = f"{call.path} was created twice, with no delete between."
                rule, first = rules.SAME_PUT.under(invariants.LINEARIZABLE), ended[count - 2]
                yield _broken(rule, headline, f"200 or 409 beside {first}", first, call)

    def _deleted_too_often(self, removals: list[Call]) -> Violation:
        *_, before, last = removals
        puts = [put for put in self.creations if put.start < last.end]
        rule, headline = rules.ONE_ORDER, f"{last.path} was deleted more often than it was created."
        if before.end < last.start:
            rule = rules.DELETE_IS_FINAL
            headline = f"{last.path} is back, though nobody created it again."
        note = f"{len(removals)} deletes succeeded, and at most {len(puts)} PUTs did"
        violation = _broken(rule, headline, f"404 beside {before}", *puts[-1:], before, last)
        return violation.noting(note)

    def _check_soft_deletion(self, absent: list[Call], births: list[Call]) -> Iterator[Violation]:
        if not self.deletions or self.expiries != {NEVER}:
            return  # an expired source may give 404 or 410
        for call in absent + births:
            if call.status == 410:
                if not any(fork.may_hold_source(put, call) for put, fork in self.forks):
                    headline = f"{call.path} is never cleaned up."
                    expected = "404, as it is deleted and has no fork left"
                    deletions = [each for each in self.deletions if each.start < call.end]
                    yield _broken(rules.CLEAN_UP, headline, expected, *deletions[-1:], call)
                continue
            if call.live:
                continue
            for put, fork in self.forks:
                if put.status and put.end < call.start and fork.outlives(put, call.end):
                    headline = f"{call.path} is cleaned up while its fork {put.path} lives."
                    status = 409 if call.method == "PUT" else 410
                    expected = f"{status}, as the fork {put.path} still needs its data"
                    yield _broken(rules.SOFT_DELETE, headline, expected, put, call)

    def outlives(self, birth: Call, time: float) -> bool:
        deleted = self._deletions.overlap(birth.start, time)
        return not deleted and time < self._may_expire_at(birth.start)

    def may_hold_source(self, birth: Call, call: Call) -> bool:
        long_ago = call.start - CLEAN_UP_SECONDS
        return birth.start < call.end and not any(
            each.status == 404 and each.method != "PUT" and birth.end < each.start
            for each in self.calls
            if each.end < long_ago
        )

    def _check_expiry(self) -> Iterator[Violation]:
        if self._lacks_epoch:
            self._tally.skip(
                gaps.NO_EPOCH, *(c for c in self.calls if _found(c) and c.status != 201)
            )
            return
        touches = sorted(self.calls + self.fork_requests, key=lambda call: call.start)
        releases, epoch = Touches(touches, self._declared, self._outages), self._declared.epoch
        expiring = self.expiries - {NEVER}
        for call in self.calls:
            if call.status == 201:
                continue
            released = releases.released_before(call)
            due = max(latest_end(each, released, epoch) for each in expiring)
            if call.start <= due or not self._tests_expiry(call):
                continue
            if NEVER in self.expiries:
                self._tally.skip(gaps.MIXED_EXPIRY, call)
                continue
            if call.end > self._outages.clock_moves_at:
                self._tally.skip(gaps.ACROSS_OUTAGE, call)
                continue
            self._tally.count(invariants.EXPIRES_ON_TIME)
            if _found(call):
                expected = f"404, as it was due to expire {call.start - due:.0f} s before"
                births = [put for put in self.creations if put.start < call.start]
                headline = f"{call.path} does not expire."
                is_own = any(expiry_in(put.headers) != NEVER for put in self.creations)
                rule = rules.EXPIRES if is_own else rules.FORK_EXPIRY
                yield _broken(rule, headline, expected, *births[-1:], call)

    def _tests_expiry(self, call: Call) -> bool:
        """Whether a call finds the stream, or misses one that nothing but expiry can have taken."""
        if not self._missed(call):
            return _found(call)
        births = (put for put in reversed(self.creations) if put.start < call.start)
        birth = next(births, None)
        return birth is not None and not self._deletions.overlap(birth.start, call.end)


def _later(one: Call, other: Call) -> Call:
    return one if one.start > other.start else other


def _found(call: Call) -> bool:
    if call.method in ("DELETE", "OPTIONS"):
        return False
    return call.succeeded or (call.status == 409 and call.says_closed and call.method == "POST")


def _broken(rule: Rule, headline: str, expected: str, *calls: Call) -> Violation:
    """The last call has the wrong answer."""
    time = max(call.end for call in calls if call.status)
    contrast = Contrast(expected, calls[-1].answer)
    return rule.broken(time, headline, contrast, *(call.name for call in calls))
