"""What a PUT does to the state of a server: sections 4.2 and 5.1 of the protocol."""

from wavetank_model.streams import invariants, rules, spec
from wavetank_model.streams.calls import JSON, NOW, Call, media_type
from wavetank_model.streams.context import Context
from wavetank_model.streams.expiry import NEVER, expiry_in
from wavetank_model.streams.machine.state import Misfit, State, Stream
from wavetank_model.streams.values import SEPARATOR
from wavetank_model.verdict import quote

# By status: why it is due, or None if a server may also create the fork.
Refusals = dict[int, spec.Ground | None]

_FREE_PATH = rules.CLEAN_UP.under(invariants.FAILS_ONLY_FOR_CAUSE)
_CREATED_ONCE = rules.SAME_PUT.under(invariants.LINEARIZABLE)


class Puts:
    def __init__(self, context: Context, calls: list[Call], has_aliases: bool) -> None:
        self._context, self._choices = context, context.declared.choices
        self._has_aliases = has_aliases
        posts = (call for call in reversed(calls) if call.method == "POST")
        self._first_post_at = {call.path: call.start for call in posts}

    def step(self, state: State, put: Call) -> list[State]:
        path, existing = put.path, state.get(put.path)
        refusals = self._refusals_of_source(state, put)
        if put.status in refusals:
            return [state]
        if existing and put.status not in (201, None):
            return [state | {path: each} for each in self._repeat(existing, put)]
        if existing:
            rule = rules.SOFT_DELETE if existing.deleted else _CREATED_ONCE
            expected = f"no new stream, as that of {existing.birth} still holds the path"
            raise Misfit(rule, f"{path} is created again.", expected, harmed=existing.birth)
        if put.status == 200:
            expected = "201, as there is no stream at its path"
            raise Misfit(rules.DELETE_IS_FINAL, f"{path} is found, though it is gone.", expected)
        source = state.get(put.source or "")
        origin = source.birth if source else None
        for status, ground in refusals.items():
            if ground:
                headline = f"The fork {path} is answered {put.status}, and not {status}."
                raise Misfit(ground.rule, headline, f"{status}, as {ground.why}", harmed=origin)
        if put.status not in (201, None):
            rule = rules.FORK_IS_CREATED if put.source else _FREE_PATH
            headline = f"{path} is refused for no reason."
            raise Misfit(rule, headline, "201, as its path is free", harmed=origin)
        is_raced = self._first_post_at.get(path, put.end) < put.end
        if put.source and spec.is_cut_at_tail(put) and not is_raced:
            state = state | {put.source: state[put.source].with_tail(put.offset)}
        return [state | {path: self._new_stream(state, put)}]

    def _refusals_of_source(self, state: State, put: Call) -> Refusals:
        if not put.source:
            return {}
        source = state.get(put.source)
        if source is None:
            return {404: spec.Ground(rules.FORK_NEEDS_SOURCE, "its source does not exist")}
        refusals: Refusals = {}
        if source.closed and self._choices.get("closed_source") != "forked":
            refusals = {400: None, 409: None}
            if self._choices.get("closed_source") == "refused":
                refusals[409] = spec.Ground(rules.FORK_IS_CREATED, "its source is closed")
        if source.deleted:
            refusals[409] = spec.Ground(rules.FORK_NEEDS_SOURCE, "its source is deleted")
            if source.expiry != NEVER:
                refusals[404] = None
        if put.media and source.media and put.media != source.media:
            why = f"its Content-Type is {quote(put.media)}, and its source's {quote(source.media)}"
            refusals[409] = spec.Ground(rules.FORK_TYPE, why)
        elif put.media and put.headers["content-type"] != source.birth.headers.get("content-type"):
            refusals.setdefault(409, None)  # it may compare their parameters
        anchor, cut = _cut(source, put)
        if self._is_past_tail(source, put, anchor, cut):
            refusals[400] = spec.Ground(rules.FORK_WITHIN_SOURCE, "its cut is past the tail")
        elif anchor is None or cut is None or any(anchor < end < cut for end in source.ends):
            refusals.setdefault(400, None)
        if self._context.payload(put.body, source.media == JSON) is None:
            refusals[400] = spec.Ground(rules.VALID_JSON, "its body is not JSON")
        return refusals

    def _is_past_tail(self, source: Stream, put: Call, anchor: int | None, cut: int | None) -> bool:
        if source.data is None:
            return False
        if anchor is not None:
            return cut is None
        # An offset of an earlier stream at the path has no place in this one, before or after.
        offset = put.headers["stream-fork-offset"]
        if self._context.was_given(offset, put.start) or offset == NOW:
            return False
        tails = [known for known, place in source.offsets if place == len(source.data)]
        return bool(tails) and offset > max(tails)

    def _repeat(self, stream: Stream, put: Call) -> list[Stream]:
        declared, birth = self._context.declared, stream.birth
        if stream.deleted:
            if put.status == 409:
                return [stream]
            headline = f"{put.path} is deleted, and a PUT to it is answered {put.status}."
            raise Misfit(rules.SOFT_DELETE, headline, "409, as a fork holds the stream")
        rule, differs = rules.OTHER_PUT, spec.difference(birth, stream.media, stream.expiry, put)
        if spec.differs_in_charset(birth, put, declared):
            differs = "charset"
        if not differs and put.closes != stream.closed:
            rule, differs = rules.PUT_CLOSURE, "closure"
        if put.status == 200 and not differs:
            return self._with_offset_of_repeat(stream, put)
        if put.status == 409 and (differs or not spec.is_exact_repeat(birth, put, declared)):
            return [stream]
        if differs:
            headline = f"A PUT that differs from {put.path} is answered {put.status}."
            raise Misfit(
                rule, headline, f"409, as it differs from {birth} in its {differs}", harmed=birth
            )
        headline = f"A PUT that matches {put.path} is answered {put.status}."
        raise Misfit(rules.SAME_PUT, headline, f"200, as it repeats {birth}", harmed=birth)

    def _with_offset_of_repeat(self, stream: Stream, put: Call) -> list[Stream]:
        gives = self._choices.get("repeated_put")
        if stream.data is None or not put.offset or gives == "tail":
            return [stream.with_tail(put.offset)]
        if gives == "initial-content" or stream.place_of(put.offset) == stream.initial:
            return [stream.with_offset(put.offset, stream.initial)]
        is_new = stream.place_of(put.offset) is None
        is_untold = all(at != stream.initial for _, at in stream.offsets)
        if is_new and is_untold and stream.initial < len(stream.data):
            return [stream]  # it may be the end of the initial content, which nobody was told
        return [stream.with_tail(put.offset)]

    def _new_stream(self, state: State, put: Call) -> Stream:
        media = put.media or media_type(put.reply_headers.get("content-type", ""))
        stream = Stream(
            put, media, expiry_in(put.headers), b"" if media else None, self._has_aliases
        )
        if put.source:
            stream = _inherit(stream, state[put.source])
        own = self._context.payload(put.body, stream.media == JSON)
        if own is None:
            headline = f"{put.path} is created from a body that is not JSON."
            raise Misfit(rules.VALID_JSON, headline, "400, as it is a JSON stream")
        stream = stream.appended(own)
        return stream._replace(
            initial=len(stream.data or b""), closed=put.closes, touched=put.start
        )


def _inherit(fork: Stream, source: Stream) -> Stream:
    expiry = source.expiry if fork.expiry == NEVER else fork.expiry
    fork = fork._replace(media=source.media, expiry=expiry, data=None)
    anchor, cut = _cut(source, fork.birth)
    if source.data is None or anchor is None or cut is None:
        return fork
    last = fork.birth.headers.get("stream-fork-offset")
    offsets = [
        each for each in source.offsets if each[1] <= anchor and each[0] <= (last or each[0])
    ]
    ends = (*(end for end in source.ends if end < cut), cut)
    return fork._replace(
        data=source.data[:cut], inherited=cut, ends=ends, offsets=frozenset(offsets)
    )


def _cut(source: Stream, put: Call) -> tuple[int | None, int | None]:
    """The place of the fork's offset, and that of its sub-offset. None if the source has none."""
    if source.data is None:
        return None, None
    offset = put.headers.get("stream-fork-offset")
    anchor = cut = len(source.data) if offset is None else source.place_of(offset)
    if cut is None:
        return None, None
    count = spec.sub_offset(put)
    if source.media != JSON:
        return anchor, cut + count if cut + count <= len(source.data) else None
    for _ in range(count):
        cut = source.data.find(SEPARATOR, cut) + 1
        if not cut:
            return anchor, None
    return anchor, cut
