"""Finding each answer a state that explains it, in an order that respects real time.

The states are known, so there is nothing to search: an answer takes the earliest state that fits
and that is not before the state of any call that had already ended. No later choice can be better.
"""

import heapq
import math
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from wavetank_model.streams import gaps, spec
from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import NOW, START, Call, Span
from wavetank_model.streams.content import Content
from wavetank_model.streams.timeline import Timeline
from wavetank_model.verdict import Invariant, Violation

_WORDS: dict[spec.Verdict, str] = {
    "appended": "accepted",
    "repeat": "called a duplicate",
    "closed": "refused as closed",
    "fenced": "fenced",
    "gap": "refused as a gap",
    "conflict": "refused as a conflict",
    "invalid": "refused as invalid",
}


class Claim(NamedTuple):
    """What one answer says of the stream, at some moment from its call's start to `end`."""

    call: Call
    end: float
    offset: str | None = None
    is_tail: bool = True  # or else the stream reached at least this far
    closed: bool | None = None


class Order:
    def __init__(self, timeline: Timeline, forked_at_tail: list[Call]) -> None:
        self._timeline = timeline
        self._content = content = timeline.content
        self._tally = content.context.tally
        claims = [claim for call in content.life.calls if (claim := self._claim_of(call))]
        claims += map(_claim_of_read, content.spans)
        claims += _revalidations(content)
        claims += [Claim(put, put.end, put.offset) for put in forked_at_tail]
        self._claims = sorted(claims, key=lambda claim: claim.call.start)
        self._possible_from = list(accumulate((call.start for call in timeline.causes), max))
        # Until then the stream was seen to hold just what was read, so nothing floating had landed.
        self._settled_until = max(
            (
                claim.call.start
                for claim in (claims if content.floating else ())
                if claim.is_tail and content.index_of(claim.offset) == content.exact_end
            ),
            default=-math.inf,
        )

    def violations(self) -> Iterator[Violation]:
        yield from self._check_refusals()
        yield from self._check_freshness()
        running: list[tuple[float, int, int, Claim]] = []
        floor, witness, highest = 0, None, None
        after_close: set[Call] = set()
        for number, claim in enumerate(self._claims):
            while running and running[0][0] < claim.call.start:
                _, _, k, ended = heapq.heappop(running)
                if k > floor:
                    floor, witness = k, ended
                if ended.offset and (highest is None or ended.offset > (highest.offset or "")):
                    highest = ended
            placed = self._place(claim, floor, witness)
            if floor >= self._timeline.closed_from and (
                claim.closed is not None or claim.call.body
            ):
                after_close.add(claim.call)
            if claim.call.producer and claim.call.method == "POST":
                self._count_producer(claim.call, floor if isinstance(placed, Violation) else placed)
            if isinstance(placed, Violation):
                yield placed
            elif highest and self._goes_back(claim, highest):
                headline = f"The tail of {claim.call.path} goes back."
                evidence = f"{highest.call} gave {highest.offset}, then {claim.call} {claim.offset}"
                yield _broken(rules.STABLE_OFFSETS, headline, evidence, highest, claim)
            else:
                heapq.heappush(running, (claim.end, number, placed, claim))
        self._tally.count(rules.CLOSED_IS_FINAL, len(after_close))
        self._count_claims()
        self._count_appends()

    def _count_producer(self, call: Call, k: int) -> None:
        """`k` is the state that explains the answer, which for an append is the one after it."""
        if call in self._timeline.excused:
            return
        assert call.producer
        last = self._timeline.last_tuple(k - 1 if call.appended else k, call.producer)
        if last is None and call.producer.seq:
            self._tally.skip(gaps.UNKNOWN_PRODUCER, call)
        elif last and self._content.context.declared.forgets_producers:
            self._tally.skip(gaps.FORGOTTEN_PRODUCER, call)
        elif last and last.epoch > call.producer.epoch:
            self._tally.count(rules.EPOCH_FENCING)
        else:
            self._tally.count(rules.IDEMPOTENT_PRODUCER)

    def _count_claims(self) -> None:
        tally, excused = self._tally, self._timeline.excused
        placed = {claim.call for claim in self._claims}
        tally.count(rules.LINEARIZABLE, len(placed - excused))
        # Only a read that reaches the tail says whether the stream ends there.
        ends = {c.call for c in self._claims if c.closed is not None and c.call.method == "GET"}
        tally.count(rules.TRUE_EOF, len(ends))
        for call in self._content.life.calls:
            if call in excused:
                tally.skip(gaps.UNSETTLED_WRITE, call)
            elif call.status == 304 and call not in placed:
                tally.skip(gaps.UNMATCHED_304, call)

    def _count_appends(self) -> None:
        """A loss shows in a read past the append's offset, or in a later look at the tail."""
        content, birth = self._content, self._content.birth
        looks = (c.call for c in self._claims if c.is_tail and c.call.method in ("GET", "HEAD"))
        looked_at = max((call.start for call in looks), default=-math.inf)
        read_until = max((span.until for span in content.compared if span.parts), default="")
        appends = [call for call in content.life.calls if call.appended]
        if birth.body and birth.status and content.initial_end:
            appends.append(birth)
        unread = [
            call
            for call in appends
            if call.end >= looked_at and not (call.offset and call.offset <= read_until)
        ]
        self._tally.count(rules.NO_LOST_MESSAGE, len(appends) - len(unread))
        # Every history ends somewhere, and what was deleted or expired cannot be read back.
        is_blind = len(unread) == len(appends) and content.life.removable_from == math.inf
        self._tally.skip(gaps.NEVER_READ if is_blind else gaps.UNREAD_APPEND, *unread)

    def _goes_back(self, claim: Claim, highest: Claim) -> bool:
        is_echo = claim.call.method == "GET" and claim.offset == claim.call.asked_offset
        tail = claim.offset if claim.is_tail and not is_echo else None
        return tail is not None and tail < (highest.offset or "")

    def _claim_of(self, call: Call) -> Claim | None:
        if call.method == "HEAD" and call.succeeded:
            return Claim(call, call.end, call.offset, closed=call.says_closed)
        if call.method == "PUT":
            return self._claim_of_put(call)
        if call.method != "POST" or not spec.answered(call):
            return None
        # A duplicate may state the offset of the original, or the tail, or none.
        is_exact = call.appended or (call.says_closed and not (call.succeeded and call.body))
        closed = True if call.says_closed and not call.appended else None
        return Claim(call, call.end, call.offset if is_exact else None, closed=closed)

    def _claim_of_put(self, call: Call) -> Claim | None:
        birth = self._content.birth
        if call.status == 200:
            return Claim(call, call.end, call.offset, closed=call.closes)
        is_repeat = {**call.headers, "stream-closed": ""} == {**birth.headers, "stream-closed": ""}
        is_alive = birth.end < call.start and call.end < self._content.life.removable_from
        if call.status == 409 and is_repeat and is_alive and not call.source:
            return Claim(call, call.end, closed=not call.closes)
        return None

    def _check_refusals(self) -> Iterator[Violation]:
        content = self._content
        for call in content.life.calls:
            if call.method == "PUT" and call.status == 200:
                if not spec.is_same_stream(content.birth, call):
                    headline = f"A PUT that differs from {call.path} is answered as if it matched."
                    evidence = f"{content.birth}, and {call} with another configuration"
                    yield rules.LINEARIZABLE.broken(
                        call.end, headline, evidence, content.birth.name, call.name
                    )
            elif call.method == "GET" and call.status == 400:
                offset = call.asked_offset
                if offset not in (START, NOW) and content.issued.get(offset, math.inf) < call.start:
                    headline = f"{call.path} refuses an offset that it gave."
                    evidence = f"{call} at offset {offset}"
                    yield rules.STABLE_OFFSETS.broken(call.end, headline, evidence, call.name)

    def _check_freshness(self) -> Iterator[Violation]:
        """A full page may end at the tail unawares. An empty one, or a live event, may not."""
        content = self._content
        for span in () if content.floating else content.spans:
            should_know = span.after == span.until or span.call.exchange.arrivals
            is_last = content.index_of(span.until) == len(content.data)
            if is_last and should_know and not span.says_up_to_date:
                headline = "A reader at the tail is not told that it is up to date."
                evidence = f"{span.call} reached {span.until}, and nothing ever followed"
                yield rules.COMPLETE_ANSWERS.broken(span.end, headline, evidence, span.call.name)

    def _place(self, claim: Claim, floor: int, witness: Claim | None) -> int | Violation:
        timeline, call = self._timeline, claim.call
        first, last = timeline.states_at(claim.offset)
        if not claim.is_tail:
            last = timeline.last
        if call.appended:
            return self._place_append(claim, first, last, floor, witness)
        if claim.closed:
            if last < timeline.closed_from or self._possible_from[-1] > claim.end:
                return self._false_close(claim, last)
            first = timeline.last
        open_until = min(last, timeline.closed_from - 1) if claim.closed is False else last
        if max(first, floor) > open_until:
            return self._went_back(claim, last, floor, witness)
        k = max(first, floor)
        if self._possible_from[k] > claim.end:
            return self._saw_the_future(claim, k)
        if call.method != "POST":
            return k
        for fitting in range(k, last + 1):
            if self._possible_from[fitting] > claim.end:
                break
            if self._is_permitted(call, fitting):
                return fitting
        return self._wrong_answer(claim, k, witness)

    def _place_append(
        self, claim: Claim, first: int, last: int, floor: int, witness: Claim | None
    ) -> int | Violation:
        content, call = self._content, claim.call
        places = [content.pinned[call]] if call in content.pinned else None
        if places is None:
            write = content.writes.get(content.context.payload(call.body, content.is_json) or b"")
            places = [k for k in write.places if first <= k <= last] if write else []
        k = next((k for k in places if k > floor), None)
        if k is not None:
            return k if self._possible_from[k] < claim.end else self._saw_the_future(claim, k)
        if not places or witness is None:
            headline = f"{call.name} is acknowledged, and is not where its answer says."
            evidence = f"{call} gave the offset {call.offset}"
            return _broken(rules.LINEARIZABLE, headline, evidence, claim)
        evidence = f"{witness.call} had ended before {call} began"
        if floor >= self._timeline.closed_from:
            headline = f"{call.path} takes an append after it was closed."
            return _broken(rules.CLOSED_IS_FINAL, headline, evidence, witness, claim)
        headline = f"{call.name} lies before data that was there when it began."
        return _broken(rules.LINEARIZABLE, headline, evidence, witness, claim)

    def _is_permitted(self, call: Call, k: int) -> bool:
        answer, permitted = spec.answered(call), self._timeline.readings(k, call)
        assert answer
        verdict, stated = answer
        if verdict in permitted and (
            None in (stated, permitted[verdict]) or stated == permitted[verdict]
        ):
            return True
        if call.end > self._settled_until and self._timeline.is_in_doubt(k, call):
            self._timeline.excused.add(call)
            return True
        return False

    def _false_close(self, claim: Claim, last: int) -> Violation:
        call, timeline = claim.call, self._timeline
        rule = rules.TRUE_EOF if call.method == "GET" else rules.CLOSED_IS_FINAL
        if last < timeline.appends:
            missed = self._content.diagnosis.show(self._content.entries[last].write.data)
            later = timeline.causes[last + 1]
            told = "A reader is told" if call.method == "GET" else "A client is told"
            headline = f"{told} that the stream has ended, and {missed} follows."
            evidence = f"{call} says closed at offset {claim.offset}; {later} lies after that"
            time = max(claim.end, timeline.seen_at(last + 1))
            return rule.broken(time, headline, evidence, later.name, call.name)
        if any(each.closes and each.body and not each.status for each in self._content.life.maybe):
            headline = "A stream is closed without the data that came with the close."
            return _broken(rules.ATOMIC_APPEND, headline, f"{call} says closed", claim)
        rule = rules.TRUE_EOF if call.method == "GET" else rules.LINEARIZABLE
        return _broken(rule, f"Nobody had closed {call.path}.", f"{call} says closed", claim)

    def _went_back(self, claim: Claim, last: int, floor: int, witness: Claim | None) -> Violation:
        call, timeline = claim.call, self._timeline
        if last >= floor or last == timeline.appends:
            if witness and floor >= timeline.closed_from:
                headline = f"{call.path} is open again after it was closed."
                evidence = f"{witness.call} had ended, and then {call} finds it open"
                racers = self._racing(witness.call)
                evidence += "".join(f"; {racer.call} ran at the same time" for racer in racers)
                return _broken(rules.CLOSED_IS_FINAL, headline, evidence, *racers, witness, claim)
            if timeline.closed_from == math.inf:
                return self._false_close(claim, last)
            closer = timeline.causes[timeline.last]
            headline = "The data that came with a close is there, and the stream is open."
            evidence = f"{closer} carried both; {call} finds the data and no close"
            return rules.ATOMIC_APPEND.broken(claim.end, headline, evidence, closer.name, call.name)
        assert witness
        missed = self._content.diagnosis.show(self._content.entries[last].write.data)
        evidence = f"{witness.call} had ended, and then {call} puts the tail before it"
        headline = f"{missed} was in the stream, and is gone."
        return _broken(rules.NO_LOST_MESSAGE, headline, evidence, witness, claim)

    def _racing(self, call: Call) -> list[Claim]:
        """The first append that overlapped a call, as the likely cause of what befell it."""
        appends = (claim for claim in self._claims if claim.call.appended and claim.call != call)
        return [each for each in appends if each.call.start < call.end and call.start < each.end][
            :1
        ]

    def _saw_the_future(self, claim: Claim, k: int) -> Violation:
        cause = max(self._timeline.causes[: k + 1], key=lambda call: call.start)
        headline = f"{claim.call.name} comes after {cause.name}, which had not begun."
        evidence = f"{claim.call} had ended before {cause} began"
        time = cause.end if cause.status else cause.start
        return rules.LINEARIZABLE.broken(time, headline, evidence, claim.call.name, cause.name)

    def _wrong_answer(self, claim: Claim, k: int, witness: Claim | None) -> Violation:
        call, answer = claim.call, spec.answered(claim.call)
        assert answer
        if answer[0] == "invalid" and not call.body and call.headers["stream-closed"] != "true":
            # One small fault, which must not hide a grave one under another rule.
            headline = "A close is refused because its Stream-Closed is not in lower case."
            return _broken(rules.COMPLETE_ANSWERS, headline, str(call), claim)
        permitted = self._timeline.readings(k, call)
        rule = rules.IDEMPOTENT_PRODUCER if call.producer else rules.LINEARIZABLE
        if "fenced" in (answer[0], *permitted):
            rule = rules.EPOCH_FENCING
        expected = " or ".join(_words(*each) for each in permitted.items()) or "taken as a close"
        headline = f"{call.name} is {_words(*answer)}, and should be {expected}."
        last = self._timeline.state(k, call).last
        evidence = f"{call} fits no state that the stream had meanwhile"
        if call.producer:
            evidence = (
                f"it sent {call.producer}, and the stream held {last or 'nothing of that id'}"
            )
        return _broken(rule, headline, evidence, claim)


def _claim_of_read(span: Span) -> Claim:
    offset = None if span.until in (START, NOW) else span.until
    return Claim(span.call, span.end, offset, span.at_tail, span.closed)


def _revalidations(content: Content) -> Iterator[Claim]:
    """A 304 repeats an earlier read. A page that is not empty may since have more behind it."""
    tagged = {
        (span.call.exchange.query, span.call.reply_headers.get("etag")): span
        for span in content.spans
        if span.at_tail and "etag" in span.call.reply_headers
    }
    for call in content.life.calls:
        key = call.exchange.query, call.headers.get("if-none-match")
        if call.status == 304 and (span := tagged.get(key)):
            is_last = not content.floating and content.index_of(span.until) == len(content.data)
            if is_last or span.after == span.until:
                yield Claim(call, call.end, span.until, closed=span.closed)


def _words(verdict: spec.Verdict, number: int | None) -> str:
    return _WORDS[verdict] if number is None else f"{_WORDS[verdict]} ({number})"


def _broken(rule: Invariant, headline: str, evidence: str, *claims: Claim) -> Violation:
    time = max(claim.end for claim in claims)
    return rule.broken(time, headline, evidence, *(claim.call.name for claim in claims))
