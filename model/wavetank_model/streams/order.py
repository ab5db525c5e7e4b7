"""Finding each answer a state that explains it, in an order that respects real time.

The states are known, so there is nothing to search: an answer takes the earliest state that fits
and that is not before the state of any call that had already ended. No later choice can be better.
"""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from wavetank_model.streams import gaps, invariants, rules, spec, verdicts
from wavetank_model.streams.caching import revalidated
from wavetank_model.streams.calls import NOW, Call
from wavetank_model.streams.claims import Claim, claims_of
from wavetank_model.streams.timeline import Timeline
from wavetank_model.verdict import Contrast, Rule, Violation


class Order:
    def __init__(self, timeline: Timeline, forked_at_tail: list[Call]) -> None:
        self._timeline = timeline
        self._content = content = timeline.content
        self._tally = content.context.tally
        self._claims = claims = claims_of(content, forked_at_tail)
        self._possible_from = list(accumulate((call.start for call in timeline.causes), max))
        # Until then the stream was seen to hold just what was read, so nothing floating had landed.
        self._settled_until = -math.inf
        if content.floating:
            starts = (
                claim.call.start
                for claim in claims
                if claim.is_tail and content.index_of(claim.offset) == content.exact_end
            )
            self._settled_until = max(starts, default=-math.inf)

    def violations(self) -> Iterator[Violation]:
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
                evidence = Contrast(
                    f"at least the offset {highest.offset}, which {highest.call} had given",
                    f"{claim.offset}, from {claim.call}",
                )
                yield _broken(rules.OFFSETS_GROW, headline, evidence, highest, claim)
            else:
                heapq.heappush(running, (claim.end, number, placed, claim))
        self._tally.count(invariants.CLOSED_IS_FINAL, len(after_close))
        self._count_claims()
        self._count_appends()

    def _count_producer(self, call: Call, k: int) -> None:
        """`k` is the state that explains the answer, which for an append is the one after it."""
        if call in self._timeline.excused:
            return
        assert call.producer
        last = self._timeline.last_tuple(k - 1 if call.appended else k, call.producer)
        is_open = "unknown_producer" not in self._content.context.declared.choices
        if last is None and call.producer.seq and is_open:
            self._tally.skip(gaps.UNKNOWN_PRODUCER, call)
        elif last and self._content.context.declared.forgets_producers:
            self._tally.skip(gaps.FORGOTTEN_PRODUCER, call)
        elif last and last.epoch > call.producer.epoch:
            self._tally.count(invariants.EPOCH_FENCING)
        else:
            self._tally.count(invariants.IDEMPOTENT_PRODUCER)

    def _count_claims(self) -> None:
        tally, excused = self._tally, self._timeline.excused
        placed = {claim.call for claim in self._claims}
        tally.count(invariants.LINEARIZABLE, len(placed - excused))
        # Only a read that reaches the tail says whether the stream ends there.
        ends = {c.call for c in self._claims if c.closed is not None and c.call.method == "GET"}
        tally.count(invariants.TRUE_EOF, len(ends))
        pages = {c.call for c in self._claims if c.call.status == 200 and c.call.live != "sse"}
        tally.count(invariants.UP_TO_DATE_AT_TAIL, len(pages & ends))
        repeats = revalidated(self._content.life.calls)
        for call in self._content.life.calls:
            if call in excused:
                tally.skip(gaps.UNSETTLED_WRITE, call)
            elif call.status == 304 and call not in repeats:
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
        self._tally.count(invariants.NO_LOST_MESSAGE, len(appends) - len(unread))
        # Every history ends somewhere, and what was deleted or expired cannot be read back.
        is_blind = len(unread) == len(appends) and content.life.removable_from == math.inf
        self._tally.skip(gaps.NEVER_READ if is_blind else gaps.UNREAD_APPEND, *unread)

    def _goes_back(self, claim: Claim, highest: Claim) -> bool:
        is_echo = claim.call.method == "GET" and claim.offset == claim.call.asked_offset
        tail = claim.offset if claim.is_tail and not is_echo else None
        return tail is not None and tail < (highest.offset or "")

    def _place(self, claim: Claim, floor: int, witness: Claim | None) -> int | Violation:
        timeline, call = self._timeline, claim.call
        first, last = timeline.states_at(claim.offset)
        if claim.place is not None:
            first = bisect_left(timeline.ends, claim.place)
            last = timeline.last if first >= timeline.appends else first
            if timeline.ends[first] != claim.place or last < floor:
                return self._began_too_early(claim, witness)
        if not claim.is_tail:
            last = timeline.last
        if claim.has_more:
            first = bisect_right(timeline.ends, self._content.index_of(claim.offset) or 0)
            if first > timeline.appends or self._possible_from[first] > claim.end:
                headline = "A reader at the tail is not told that it is up to date."
                evidence = Contrast(
                    f"up to date, as nothing had been written past {claim.offset}",
                    f"{call} does not say so",
                )
                return _broken(rules.UP_TO_DATE, headline, evidence, claim)
        if call.appended:
            return self._place_append(claim, first, last, floor, witness)
        if claim.closed:
            if last < timeline.closed_from or self._possible_from[-1] > claim.end:
                if call.method == "PUT":
                    return _wrong_closure(claim)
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
        return self._wrong_answer(claim, k)

    def _place_append(
        self, claim: Claim, first: int, last: int, floor: int, witness: Claim | None
    ) -> int | Violation:
        content, call = self._content, claim.call
        data = content.context.payload(call.body, content.is_json)
        if not data:
            return self._wrong_answer(claim, floor)
        places = [content.pinned[call]] if call in content.pinned else None
        if places is None:
            write = content.writes.get(data)
            places = [k for k in write.places if first <= k <= last] if write else []
        k = next((k for k in places if k > floor), None)
        if k is not None:
            return k if self._possible_from[k] < claim.end else self._saw_the_future(claim, k)
        if not places or witness is None:
            headline = f"{call.name} is acknowledged, and is not where its answer says."
            expected = f"{content.diagnosis.show(data)} just before the offset {call.offset}"
            evidence = Contrast(expected, "reads do not find it there")
            return _broken(rules.ONE_ORDER, headline, evidence, claim)
        if floor >= self._timeline.closed_from:
            headline = f"{call.path} takes an append after it was closed."
            evidence = Contrast(f"409, as it was closed for {witness.call}", call.answer)
            return _broken(rules.CLOSE_IS_FINAL, headline, evidence, witness, claim)
        headline = f"{call.name} lies before data that was there when it began."
        expected = f"an offset above {witness.offset}, as {witness.call} had ended"
        evidence = Contrast(expected, f"{call.offset}, from {call}")
        return _broken(rules.ONE_ORDER, headline, evidence, witness, claim)

    def _is_permitted(self, call: Call, k: int) -> bool:
        if spec.fits(call, self._timeline.readings(k, call)):
            return True
        if call.end > self._settled_until and self._timeline.is_in_doubt(k, call):
            self._timeline.excused.add(call)
            return True
        return False

    def _false_close(self, claim: Claim, last: int) -> Violation:
        call, timeline = claim.call, self._timeline
        rule = rules.CLOSED_ONLY_AT_END if call.method == "GET" else rules.CLOSE_IS_FINAL
        if last < timeline.appends:
            missed = self._content.diagnosis.show(self._content.entries[last].write.data)
            later = timeline.causes[last + 1]
            told = "A reader is told" if call.method == "GET" else "A client is told"
            headline = f"{told} that the stream has ended, and {missed} follows."
            evidence = Contrast(
                f"{missed}, which {later} wrote, and only then the end",
                f"{call} says closed at offset {claim.offset}, before it",
            )
            time = max(claim.end, timeline.seen_at(last + 1))
            return rule.broken(time, headline, evidence, later.name, call.name)
        for each in self._content.life.maybe:
            if each.closes and each.body and not each.status:
                headline = "A stream is closed without the data that came with the close."
                expected = f"both the data and the close of {each.name}, or neither"
                evidence = Contrast(expected, f"{call} says closed, and the data is not there")
                return rules.WHOLE_APPEND.broken(
                    claim.end, headline, evidence, each.name, call.name
                )
        rule = rules.CLOSED_ONLY_AT_END if call.method == "GET" else rules.ONE_ORDER
        evidence = Contrast("an open stream", f"{call} says closed")
        return _broken(rule, f"{call.path} is closed, though nobody closed it.", evidence, claim)

    def _went_back(self, claim: Claim, last: int, floor: int, witness: Claim | None) -> Violation:
        call, timeline = claim.call, self._timeline
        if call.status == 304:
            headline = f"A 304 hides {'a close' if last == timeline.appends else 'new data'}."
            evidence = Contrast(f"200, as the page at {call.asked_offset} has changed", call.answer)
            return _broken(rules.ETAG_VARIES, headline, evidence, witness or claim, claim)
        if last >= floor or last == timeline.appends:
            if call.method == "PUT" and not call.source:
                return _wrong_closure(claim)
            if witness and floor >= timeline.closed_from:
                headline = f"{call.path} is open again after it was closed."
                racers = self._racing(witness.call)
                # Only a restart or a racing append is known to undo a close.
                if not racers and self._content.context.outages.first_at > claim.end:
                    headline = f"{call.path} was closed, and {call.name} is not told so."
                evidence = Contrast(
                    f"a closed stream, as it was for {witness.call}",
                    f"{call} finds it open",
                    "".join(f"{racer.call} ran at the same time as the close" for racer in racers),
                )
                rule = rules.SAYS_CLOSED if call.method == "GET" else rules.CLOSE_IS_FINAL
                return _broken(rule, headline, evidence, *racers, witness, claim)
            if timeline.closed_from == math.inf:
                return self._false_close(claim, last)
            closer = timeline.causes[timeline.last]
            if not claim.is_tail:
                headline = "A reader at the end of a closed stream is not told so."
                evidence = Contrast(
                    f"streamClosed, as {closer} closed it", f"a control event of {call} lacks it"
                )
                return rules.SAYS_CLOSED.broken(
                    claim.end, headline, evidence, closer.name, call.name
                )
            headline = "The data that came with a close is there, and the stream is open."
            evidence = Contrast(
                f"both the data and the close of {closer}, or neither",
                f"{call} finds the data and no close",
            )
            return rules.WHOLE_APPEND.broken(claim.end, headline, evidence, closer.name, call.name)
        assert witness
        return self._lacks_data(claim, last, floor, witness)

    def _lacks_data(self, claim: Claim, last: int, floor: int, witness: Claim) -> Violation:
        """The claim ends the stream in the state `last`, and the witness had seen it in `floor`."""
        call, content, timeline = claim.call, self._content, self._timeline
        missed, end = content.diagnosis.show(content.entries[last].write.data), timeline.ends[last]
        due = bytes(content.data[: timeline.ends[min(floor, timeline.appends)]])
        note = f"{witness.call} had ended, and then {call} ends the stream before that"
        evidence = content.diagnosis.contrast(due, due[:end], claim.end).noting(note)
        rule, headline = rules.DURABLE, f"{missed} was in the stream, and is gone."
        if self._stops_short(claim, last):
            rule = rules.UP_TO_DATE_ONLY_AT_TAIL
            headline = f"A page says that it is up to date, and {missed} lies behind it."
        elif claim.offset not in content.anchors and self._is_read_later(call, last):
            rule, headline = rules.OFFSETS_GROW, f"The tail of {call.path} goes back."
            expected = f"at least the offset {witness.offset}, which {witness.call} had given"
            evidence = Contrast(expected, f"{claim.offset}, from {call}")
        names = timeline.causes[last + 1].name, witness.call.name, call.name
        return rule.broken(max(witness.end, claim.end), headline, evidence, *names)

    def _stops_short(self, claim: Claim, last: int) -> bool:
        """Whether a page with data was only cut short, since a later read gave what it lacked."""
        call, content = claim.call, self._content
        if call.method != "GET" or call.asked_offset in (claim.offset, NOW):
            return False
        if content.index_of(call.asked_offset) == content.index_of(claim.offset):
            return False
        return self._is_read_later(call, last)

    def _is_read_later(self, call: Call, last: int) -> bool:
        """Whether a read that began after a call went past the state `last`."""
        content = self._content
        later = (span for span in content.compared if span.call.start > call.end)
        return any(
            (content.index_of(span.until) or 0) > self._timeline.ends[last] for span in later
        )

    def _began_too_early(self, claim: Claim, witness: Claim | None) -> Violation:
        headline = "A read from now does not start at the tail."
        evidence = Contrast(
            f"only whole appends that came after {claim.call.name} began",
            "it gives data that was there before it, or starts inside an append",
        )
        return _broken(rules.NOW_SKIPS_DATA, headline, evidence, witness or claim, claim)

    def _racing(self, call: Call) -> list[Claim]:
        """The first append that overlapped a call, as the likely cause of what befell it."""
        appends = (claim for claim in self._claims if claim.call.appended and claim.call != call)
        return [each for each in appends if each.call.start < call.end and call.start < each.end][
            :1
        ]

    def _saw_the_future(self, claim: Claim, k: int) -> Violation:
        cause = max(self._timeline.causes[: k + 1], key=lambda call: call.start)
        headline = f"{claim.call.name} comes after {cause.name}, which had not begun."
        rule, call = rules.ONE_ORDER, claim.call
        evidence = Contrast(
            f"{call} first, as it had ended before {cause} began",
            f"the answer to {call.name} already counts what {cause.name} did",
        )
        if call.appended and cause.appended and call.offset and cause.offset:
            expected = f"an offset above {call.offset}, which {call} had been given"
            evidence = Contrast(expected, f"{cause.offset}, from {cause}")
            headline = f"{cause.name} is put before {call.name}, which was acknowledged earlier."
            if self._content.context.outages.first_at < cause.end:
                rule = rules.OFFSETS_GROW  # a restart has set the stream back
        time = cause.end if cause.status else cause.start
        return rule.broken(time, headline, evidence, call.name, cause.name)

    def _wrong_answer(self, claim: Claim, k: int) -> Violation:
        call, timeline = claim.call, self._timeline
        state, answers = timeline.state(k, call), timeline.readings(k, call)
        is_fork = bool(self._content.birth.source)
        rule, headline, *contrast = verdicts.wrong_answer(call, state, answers, is_fork)
        names = [each.name for each in timeline.earlier_of_producer(k, call)]
        return rule.broken(claim.end, headline, Contrast(*contrast), *names, call.name)


def _wrong_closure(claim: Claim) -> Violation:
    put = claim.call
    if put.status == 200:
        headline = f"A PUT that differs from {put.path} is answered as if it matched."
        why = f"it asks for {'a closed' if put.closes else 'an open'} stream, which this is not"
        evidence = Contrast("409", put.answer, why)
        return _broken(rules.PUT_CLOSURE, headline, evidence, claim)
    headline = f"A PUT that matches {put.path} is refused."
    return _broken(
        rules.SAME_PUT,
        headline,
        Contrast("200", put.answer, "it repeats the PUT that created it"),
        claim,
    )


def _broken(rule: Rule, headline: str, evidence: Contrast, *claims: Claim) -> Violation:
    time = max(claim.end for claim in claims)
    return rule.broken(time, headline, evidence, *(claim.call.name for claim in claims))
