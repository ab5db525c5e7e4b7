"""The states that one stream went through. State k follows its first k appends."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from wavetank_model.streams import rules, spec, verdicts
from wavetank_model.streams.calls import Call, Producer
from wavetank_model.streams.content import Anchor, Content, Write
from wavetank_model.streams.context import Contradiction, Undecided
from wavetank_model.verdict import Contrast, Rule, Violation


class Timeline:
    """A close with no data is one more state, the last."""

    def __init__(self, content: Content) -> None:
        self.content = content
        birth = content.birth
        self.ends = [content.initial_end, *(entry.end for entry in content.entries)]
        self.causes = [birth]  # of each state, as far as the history tells
        self.excused: set[Call] = set()  # answers that only a floating write explains
        self._by_producer: defaultdict[str, list[int]] = defaultdict(list)
        self._by_writer: defaultdict[str | None, list[int]] = defaultdict(list)  # with Stream-Seq
        by_place = {place: call for call, place in content.pinned.items()}
        for place, (_, write) in enumerate(content.entries, 1):
            self._add(by_place.get(place) or _earliest_cause(write, place))
        self.appends = len(content.entries)
        self.closed_from = next((k for k, c in enumerate(self.causes) if c.closes), math.inf)
        self._closing_tuples: set[Producer | None] = set()
        if self.closed_from < math.inf:
            self._closing_tuples = {self.causes[int(self.closed_from)].producer}
        elif closers := self._closers():
            self._closing_tuples = {call.producer for call in closers}
            self.closed_from = len(self.causes)
            self.causes.append(min(closers, key=lambda call: call.start))
        self.last = len(self.causes) - 1
        self.exact_until = bisect_right(self.ends, content.exact_end) - 1

    def state(self, k: int, call: Call) -> spec.State:
        last = self.last_tuple(k, call.producer) if call.producer else None
        seqs: list[str | None] = [None, None]
        if "stream-seq" in call.headers:
            for scope, writer in enumerate((None, call.exchange.client)):
                if cause := self._latest(self._by_writer.get(writer), k):
                    seqs[scope] = cause.headers["stream-seq"]
        closed = k >= self.closed_from
        closer = call.producer if closed and call.producer in self._closing_tuples else None
        return spec.State(self.content.media, closed, closer, last, *seqs)

    def last_tuple(self, k: int, producer: Producer) -> Producer | None:
        """The last tuple that this producer's id had written in state k."""
        last = self._latest(self._by_producer.get(producer.id), k)
        return last.producer if last else None

    def earlier_of_producer(self, k: int, call: Call) -> list[Call]:
        """The last append that the same producer had made in state k, if any."""
        last = call.producer and self._latest(self._by_producer.get(call.producer.id), k)
        return [last] if last else []

    def readings(self, k: int, call: Call) -> spec.Permitted:
        content, state = self.content, self.state(k, call)
        data = content.context.payload(call.body, content.is_json)
        answers = spec.permitted(state, call, data, content.context.declared)
        if state.closer and len(self._closing_tuples) > 1:  # or another of them closed it
            answers |= spec.permitted(
                state._replace(closer=None), call, data, content.context.declared
            )
        return answers

    def is_in_doubt(self, k: int, call: Call) -> bool:
        """Whether a write that nobody saw land may have changed the answer to this call."""
        if k < self.exact_until:
            return False
        for other in self.content.floating:
            if other.start >= call.end:
                continue
            if other.producer and call.producer and other.producer.id == call.producer.id:
                return True
            if "stream-seq" in other.headers and "stream-seq" in call.headers:
                return True
        return False

    def states_at(self, offset: str | None) -> tuple[int, int]:
        """The first and last state that can have had this tail."""
        anchors, offsets = self.content.anchors, self.content.offsets
        if offset is None:
            return 0, self.last
        if anchor := anchors.get(offset):
            first = last = bisect_left(self.ends, anchor.at)
        else:
            rank = bisect_left(offsets, offset)
            first = bisect_left(self.ends, anchors[offsets[rank - 1]].at) if rank else 0
            last = self.appends
            if rank < len(offsets):
                last = bisect_left(self.ends, anchors[offsets[rank]].at)
        return first, self.last if last == self.appends else last

    def acknowledged_before(self, time: float) -> Anchor | None:
        """How far the data had been acknowledged by then, and the answer that went that far."""
        count = bisect_left(self._acknowledgements, time, key=lambda each: each.call.end)
        return self._acknowledgements[count - 1] if count else None

    @cached_property
    def _acknowledgements(self) -> list[Anchor]:
        """Returns the answers that acknowledged more data than any before, in order of arrival."""
        content = self.content
        answered = [call for call in (content.birth, *content.life.calls) if call.succeeded]
        furthest: list[Anchor] = []
        for call in sorted(answered, key=lambda call: call.end):
            at = self._acknowledged_by(call)
            if at > (furthest[-1].at if furthest else 0):
                furthest.append(Anchor(at, call))
        return furthest

    def _acknowledged_by(self, call: Call) -> int:
        """The end of the data that a successful call vouches for, or 0."""
        content = self.content
        if call.method == "PUT":
            return content.initial_end
        if call in content.pinned:
            return self.ends[content.pinned[call]]
        # A duplicate, or an append that landed twice, vouches for the first copy.
        write = content.writes.get(content.context.payload(call.body, content.is_json) or b"")
        return self.ends[write.places[0]] if write and write.places else 0

    def violations(self) -> Iterator[Violation]:
        """Holds each append against the state before it."""
        for k, (_, write) in enumerate(self.content.entries):
            call = self.causes[k + 1]
            answers = self.readings(k, call)
            if "taken" not in answers:
                if answers.keys() & {"repeat", "fenced", "closed"} or not self.is_in_doubt(k, call):
                    yield self._wrongly_appended(k, call, answers)
                elif call.status:
                    self.excused.add(call)
            elif len(write.places) > len(write.attempts) and k + 1 == write.places[-1]:
                yield self._repeated(k, write, rules.ONE_ORDER.doing("repeated-effect"))

    def _repeated(self, k: int, write: Write, rule: Rule, *earlier: Call) -> Violation:
        """The append after state k is in the stream once too often."""
        content, start = self.content, self.ends[k]
        shown, copies = content.diagnosis.show(write.data), write.places.index(k + 1) + 1
        data = bytes(content.data[: self.ends[k + 1]])
        contrast = content.diagnosis.contrast(data[:start], data, math.inf)
        headline = f"{shown} is in the stream {copies} times."
        if producer := self.causes[k + 1].producer:
            headline = f"The append of {shown} took effect twice."
            contrast = contrast.noting(
                f"each try carried {producer}, so the second was a duplicate"
            )
        return self._broken(k, rule, headline, contrast, *earlier)

    def _wrongly_appended(self, k: int, call: Call, answers: spec.Permitted) -> Violation:
        write = self.content.entries[k].write
        shown = self.content.diagnosis.show(write.data)
        got = f"{shown} is in the stream, after {call.answer}"
        if "closed" in answers:
            closer = self.causes[int(self.closed_from)]
            contrast = Contrast(f"{call.name} to be refused, as {closer} closed the stream", got)
            headline = f"{shown} was appended to a closed stream."
            raise Contradiction(self._broken(k, rules.CLOSE_IS_FINAL, headline, contrast, closer))
        verdict, ground = next(iter(answers.items()))
        rule, headline = ground.rule, f"{shown} should have been refused."
        expected = f"{call.name} to be {verdicts.in_words(verdict, ground.stated)}"
        earlier = self.earlier_of_producer(k, call)
        if rule is rules.STREAM_SEQ_GROWS:
            headline = f"{shown} was appended, though its Stream-Seq is not above the last."
            before = self._latest(self._by_writer[None], k)
            earlier = [before] if before else []
        elif rule is rules.APPEND_TYPE:
            headline = f"{shown} was appended to a stream of another content type."
            earlier = [self.causes[0]]
        elif verdict == "fenced":
            headline = f"A producer's old epoch appended {shown}, after a newer one had written."
        elif verdict == "gap":
            headline = f"{shown} was appended out of sequence."
        elif verdict == "repeat" and earlier:
            context = self.content.context
            # A history need not record its outages, and a crash leaves its request unanswered.
            if context.outages.first_at < self.seen_at(k + 1) or not (
                earlier[0].status or context.declared.faultless
            ):
                rule = rules.DUPLICATE_AFTER_CRASH
            return self._repeated(k, write, rule, *earlier)
        return self._broken(k, rule, headline, Contrast(expected, got, ground.why), *earlier)

    def _broken(
        self, k: int, rule: Rule, headline: str, contrast: Contrast, *earlier: Call
    ) -> Violation:
        """Returns a violation that names the append after state k, and its first read."""
        seen_by = self.content.diagnosis.seen_by
        reads = [span.call for end, span in seen_by if end >= self.ends[k + 1]]
        calls = *earlier, self.causes[k + 1], *reads[:1]
        return rule.broken(self.seen_at(k + 1), headline, contrast, *(call.name for call in calls))

    def seen_at(self, k: int) -> float:
        """When it was certain that state k had been reached."""
        reads = [span.end for end, span in self.content.diagnosis.seen_by if end >= self.ends[k]]
        return reads[0] if reads else self.causes[k].end

    def _add(self, call: Call) -> None:
        k = len(self.causes)
        self.causes.append(call)
        if call.producer:
            self._by_producer[call.producer.id].append(k)
        if (stream_seq := call.headers.get("stream-seq")) is not None:
            self._by_writer[call.exchange.client].append(k)
            highest = self._latest(self._by_writer[None], k)
            if not highest or stream_seq > highest.headers["stream-seq"]:
                self._by_writer[None].append(k)

    def _latest(self, places: list[int] | None, k: int) -> Call | None:
        count = bisect_right(places, k) if places else 0
        return self.causes[places[count - 1]] if places and count else None

    def _closers(self) -> list[Call]:
        life = self.content.life
        answered = (call for call in life.calls if call.succeeded and call.method == "POST")
        bare = [call for call in (*answered, *life.maybe) if not call.body]
        return [call for call in (*bare, *self.content.floating) if call.closes]


def _earliest_cause(write: Write, place: int) -> Call:
    attempts = sorted(write.attempts, key=lambda call: call.start)
    if len({(c.producer, c.closes, c.headers.get("stream-seq")) for c in attempts}) > 1:
        raise Undecided(f"different appends to {attempts[0].path} have the same body")
    return attempts[min(write.places.index(place), len(attempts) - 1)]
