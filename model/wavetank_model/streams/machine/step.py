"""The step function: what a move does to all the streams of a server."""

import math
from collections import defaultdict
from collections.abc import Iterator

from wavetank_model.streams import rules, spec, verdicts
from wavetank_model.streams.calls import JSON, Call
from wavetank_model.streams.context import Context
from wavetank_model.streams.expiry import (
    CLEAN_UP_SECONDS,
    NEVER,
    Touches,
    earliest_end,
    expiry_in,
    latest_end,
    renews_ttl,
)
from wavetank_model.streams.machine.moves import Move
from wavetank_model.streams.machine.puts import Puts
from wavetank_model.streams.machine.reads import Reads
from wavetank_model.streams.machine.state import Misfit, State, Stream, has_forks


class Machine:
    def __init__(self, context: Context, calls: list[Call], has_aliases: bool) -> None:
        self._context, self._declared = context, context.declared
        self._puts, self.reads = Puts(context, calls, has_aliases), Reads(context)
        self._permitted: dict[tuple[Call, spec.State], spec.Permitted] = {}
        by_path: defaultdict[str | None, list[Call]] = defaultdict(list)
        for call in calls:
            by_path[call.path].append(call)
            by_path[call.source].append(call)
        self._touches = {
            path: Touches(each, self._declared, context.outages)
            for path, each in by_path.items()
            if path
        }

    def step(self, state: State, move: Move, latest: float) -> list[State]:
        """The states that can follow a move that takes effect by `latest`, or a `Misfit`."""
        call, stream = move.call, state.get(move.call.path)
        if move.kind == "miss":
            self._miss(state, call)
            return [state]
        if move.kind == "put":
            found = state.get(call.source or "") if call.status == 201 else stream
            if found and not found.deleted and call.status:
                self._check_not_due(found, call)
            return self._puts.step(state, call)
        if (
            stream is None
            or stream.deleted
            or (move.kind == "created" and stream.birth is not call)
        ):
            expected = "410, as it is deleted" if stream else "404, as there is no such stream"
            headline = f"{call.path} is found, though it is gone."
            raise Misfit(rules.DELETE_IS_FINAL, headline, expected)
        if move.kind == "created":
            return [state | {call.path: stream.with_tail(call.offset)}]
        if move.kind == "delete":  # which may also clear away a stream that has expired
            return [self._remove(state, call.path, call.start, latest, is_expiry=False)]
        self._check_not_due(stream, call)
        streams = self._post(stream, move) if move.kind == "post" else self.reads.step(stream, move)
        if stream.expiry.ttl is not None and renews_ttl(call) and call.start > stream.touched:
            streams = [each._replace(touched=call.start) for each in streams]
        return [state if each is stream else state | {call.path: each} for each in streams]

    def idle(self, state: State, latest: float) -> Iterator[State]:
        """The states that can follow with no request: by expiry (5.1), or by a clean-up (4.2)."""
        forks_hold = self._declared.choices.get("expired_source")
        for path, stream in state.items():
            if stream.deleted and not has_forks(state, path):
                yield self._drop(state, path, latest, is_late=True)
            elif stream.expiry != NEVER and self._may_expire(stream, latest):
                if forks_hold != "dropped" and not stream.deleted:
                    yield self._remove(state, path, stream.touched, latest, is_expiry=True)
                if forks_hold != "held":
                    yield self._drop(state, path, latest, is_late=True)

    # Sections 5.2 and 5.3: appends and closes.

    def _post(self, stream: Stream, move: Move) -> list[Stream]:
        call = move.call
        if not stream.media:  # which the server chose, and nobody heard
            return [stream._replace(closed=stream.closed or call.closes)]
        data = self._context.payload(call.body, stream.media == JSON)
        before = _as_writer_meets(stream, call)
        answers = self._permitted.get((call, before))
        if answers is None:
            answers = spec.permitted(before, call, data, self._declared)
            self._permitted[call, before] = answers
        if move.is_blind:
            return [_take(stream, call, data)] if "taken" in answers else []
        closes_now = call.succeeded and not call.body and call.says_closed and not stream.closed
        if "taken" in answers and (call.appended or closes_now):
            return [_take(stream, call, data).with_tail(call.offset)]
        if call.says_closed and not stream.closed and not call.appended and not closes_now:
            headline = f"{call.path} is closed, though nobody closed it."
            raise Misfit(rules.ONE_ORDER, headline, "an open stream", "it says closed")
        if closes_now or not spec.fits(call, answers):
            raise Misfit(*verdicts.wrong_answer(call, before, answers, bool(stream.birth.source)))
        # A duplicate may state the offset of the original, or the tail, or none.
        if call.says_closed and not (call.succeeded and call.body):
            return [stream.with_tail(call.offset)]
        return [stream]

    # Sections 4.2, 5.1 and 5.4: the end of a stream.

    def _miss(self, state: State, call: Call) -> None:
        stream = state.get(call.path)
        if stream and not stream.deleted:
            if call.status == 410 and stream.expiry != NEVER and not has_forks(state, call.path):
                headline = f"{call.path} is answered 410, though no fork holds it."
                rule = rules.EXPIRES.doing("nonconformance")
                raise Misfit(rule, headline, "404, once it has expired", harmed=stream.birth)
            birth, first_term_end = stream.birth, None
            if stream.expiry != NEVER:
                epoch, moves_at = self._declared.epoch, self._context.outages.clock_moves_at
                first_term_end = earliest_end(stream.expiry, birth.start, epoch, moves_at)
            source = state.get(birth.source or "")
            is_orphan = bool(birth.source) and (source is None or source.deleted)
            rule, headline = verdicts.vanished(call.path, call, first_term_end, is_orphan)
            raise Misfit(rule, headline, f"{call.path}, which {birth} made", harmed=birth)
        is_held = stream and (has_forks(state, call.path) or call.start < stream.held_until)
        if call.status == 410 and not is_held:
            expected = "404, as it is deleted and has no fork left"
            raise Misfit(rules.CLEAN_UP, f"{call.path} is never cleaned up.", expected)
        # A reader that was waiting when its stream was deleted may get either.
        if call.status == 404 and stream and not call.live:
            headline = f"{call.path} is cleaned up too early."
            expected = "410, as a fork still needs its data"
            raise Misfit(rules.SOFT_DELETE, headline, expected, harmed=stream.birth)

    def _remove(
        self, state: State, path: str, earliest: float, latest: float, is_expiry: bool
    ) -> State:
        stream = state[path]
        if has_forks(state, path) or earliest < stream.held_until:
            return state | {path: stream._replace(deleted=True)}
        return self._drop(state, path, latest, is_late=is_expiry)

    def _drop(self, state: State, path: str, latest: float, is_late: bool) -> State:
        """`is_late` if the server may not have noticed yet."""
        source = state[path].birth.source
        state = {other: stream for other, stream in state.items() if other != path}
        if source not in state:
            return state
        if is_late or self._declared.choices.get("clean_up") != "at-once":
            return state | {source: state[source]._replace(held_until=latest + CLEAN_UP_SECONDS)}
        is_free = not has_forks(state, source) and state[source].held_until == -math.inf
        if is_free and state[source].deleted:
            return self._drop(state, source, latest, is_late=False)
        return state

    def _may_expire(self, stream: Stream, latest: float) -> bool:
        outages = self._context.outages
        # A server need not remember reads across a restart.
        touched = stream.touched if latest < outages.first_at else stream.birth.start
        end = earliest_end(stream.expiry, touched, self._declared.epoch, outages.clock_moves_at)
        return end <= latest

    def _check_not_due(self, stream: Stream, call: Call) -> None:
        if stream.expiry == NEVER or call.end > self._context.outages.clock_moves_at:
            return
        released = self._touches[stream.birth.path].released_before(call)
        due = latest_end(stream.expiry, released, self._declared.epoch)
        if call.start > due:
            is_inherited = stream.birth.source and expiry_in(stream.birth.headers) == NEVER
            rule = rules.FORK_EXPIRY if is_inherited else rules.EXPIRES
            expected = f"no stream, as it was due to expire {call.start - due:.0f} s before"
            headline = f"{stream.birth.path} does not expire."
            raise Misfit(rule, headline, expected, harmed=stream.birth)


def _as_writer_meets(stream: Stream, call: Call) -> spec.State:
    last = highest = own = None
    if call.producer:
        for each in stream.producers:
            if each.id == call.producer.id:
                last = each
    if stream.stream_seqs:
        seqs = dict(stream.stream_seqs)
        highest, own = max(seqs.values()), seqs.get(call.exchange.client)
    return spec.State(stream.media, stream.closed, stream.closer, last, highest, own)


def _take(stream: Stream, call: Call, data: bytes | None) -> Stream:
    stream, sent = stream.appended(data or b""), call.producer
    if sent and call.body:
        others = [each for each in stream.producers if each.id != sent.id]
        stream = stream._replace(producers=frozenset([*others, sent]))
    if "stream-seq" in call.headers and call.body:
        seqs = dict(stream.stream_seqs) | {call.exchange.client: call.headers["stream-seq"]}
        stream = stream._replace(stream_seqs=frozenset(seqs.items()))
    return stream._replace(closed=True, closer=sent) if call.closes else stream
