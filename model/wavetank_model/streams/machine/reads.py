"""What a HEAD or a GET may give in a state: sections 5.5 to 5.8 and 8 of the protocol."""

from wavetank_model.streams import rules
from wavetank_model.streams.calls import JSON, NOW, START, Call, Span
from wavetank_model.streams.context import Context, arrays_of
from wavetank_model.streams.machine.moves import Move
from wavetank_model.streams.machine.state import Misfit, Stream
from wavetank_model.streams.values import as_event_text, show_bytes

_BREAKS = b"\r\n"


class WrongData(Exception):
    """A misfit that takes longer to explain, which is done only if no order is found."""

    def __init__(self, stream: Stream, place: int, seen: bytes) -> None:
        self.stream, self.place, self.seen = stream, place, seen


class Reads:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._decoded: dict[bytes, bytes | None] = {}

    def step(self, stream: Stream, move: Move) -> list[Stream]:
        call, span, data = move.call, move.span, stream.data
        if move.kind == "head":
            _check_closure(stream, call, call.says_closed)
            return [stream.with_tail(call.offset)]
        if data is None:
            return [stream]
        if move.kind == "subscribe":
            return [stream._replace(readers=stream.readers | {(call, len(data))})]
        if move.kind == "bad-offset" and stream.place_of(call.asked_offset) is not None:
            headline = f"{call.path} refuses an offset that it gave."
            raise Misfit(
                rules.OFFSETS_STAY_VALID, headline, f"the data from offset {call.asked_offset}"
            )
        if span is None:
            return [stream]
        if move.kind == "unchanged":
            _check_unchanged(stream, len(data), span)
            return [stream]
        return self._read(stream, data, span)

    def start_of(self, stream: Stream, span: Span) -> int | None:
        """Returns the place in the stream's data at which a read starts, or None if unknown.

        A read from an offset that the stream never gave is undefined, so that gives None too.
        """
        if stream.data is None or (span.after == START and self._context.declared.drops_old_data):
            return None
        if span.after == NOW:
            return next((place for call, place in stream.readers if call is span.call), None)
        return stream.place_of(span.after)

    def _read(self, stream: Stream, data: bytes, span: Span) -> list[Stream]:
        place = self.start_of(stream, span)
        if place is None:
            return [stream]
        if span.after == NOW:
            stream = stream._replace(readers=stream.readers - {(span.call, place)})
        seen = self._decode(span) if stream.media == JSON else b"".join(span.parts)
        if span.as_text and stream.media != JSON and b"\r" in data:
            ends = _ends_of_text(data, place, seen)
        else:
            ends = [place + len(seen)] if data.startswith(seen, place) else []
        if not ends:
            raise WrongData(stream, place, seen)
        if span.is_cut:  # its headers tell where it would have ended
            ends = [len(data)] if span.at_tail else []
        streams, misfits = [], []
        for end in ends:
            try:
                streams.append(_after_read(stream, len(data), span, end))
            except Misfit as misfit:
                misfits.append(misfit)
        if misfits and not streams:
            raise misfits[0]
        return streams or [stream]

    def _decode(self, span: Span) -> bytes:
        pieces = []
        for array in arrays_of(span):
            if array not in self._decoded:
                self._decoded[array] = self._context.messages.read(array, [])
            keys = self._decoded[array]
            if keys is None:
                raise Misfit(
                    rules.ONE_ARRAY,
                    "A read is not a JSON array.",
                    "a JSON array",
                    show_bytes(array),
                )
            pieces.append(keys)
        return b"".join(pieces)


def _after_read(stream: Stream, tail: int, span: Span, end: int) -> Stream:
    call = span.call
    if span.at_tail and end < tail:
        expected = f"the data past {span.until}, as more had been written"
        if span.closed:
            headline = "A reader is told too soon that it has all."
            raise Misfit(rules.CLOSED_ONLY_AT_END, headline, expected, "it says closed")
        headline = f"A read of {call.path} says that it is up to date, and is not."
        raise Misfit(rules.UP_TO_DATE_ONLY_AT_TAIL, headline, expected, "it says up to date")
    if end == tail:
        _check_closure(stream, call, span.closed)
        if not span.says_up_to_date:
            headline = "A reader at the tail is not told that it is up to date."
            expected = f"up to date, as nothing had been written past {span.until}"
            raise Misfit(rules.UP_TO_DATE, headline, expected, "it does not say so")
    if span.at_tail and span.until != span.after:
        return stream.with_tail(span.until)
    return stream.with_offset(span.until, end)


def _check_closure(stream: Stream, call: Call, says_closed: bool) -> None:
    if says_closed and not stream.closed:
        rule = rules.CLOSED_ONLY_AT_END if call.method == "GET" else rules.ONE_ORDER
        headline = f"{call.path} is closed, though nobody closed it."
        raise Misfit(rule, headline, "an open stream", "it says closed")
    if stream.closed and not says_closed:
        rule = rules.SAYS_CLOSED if call.method == "GET" else rules.CLOSE_IS_FINAL
        headline = f"{call.path} is open again after it was closed."
        raise Misfit(rule, headline, "a closed stream", "it finds it open")


def _check_unchanged(stream: Stream, tail: int, page: Span) -> None:
    """A page that is not empty may since have more behind it."""
    place = stream.place_of(page.until)
    if place is None or not page.at_tail or page.call.start < stream.birth.end:
        return
    is_empty = stream.place_of(page.after) == place
    if (place == tail and page.closed != stream.closed) or (place < tail and is_empty):
        what = "a close" if place == tail else "new data"
        expected = f"200, as the page has changed since {page.call}"
        raise Misfit(rules.ETAG_VARIES, f"A 304 hides {what}.", expected, harmed=page.call)


def _ends_of_text(data: bytes, place: int, seen: bytes) -> list[int]:
    """Events turn CR and CRLF into LF, so text that ends in line breaks has several ends."""
    end, letters = place, len(seen.translate(None, _BREAKS))
    while letters and end < len(data):
        if data[end] not in _BREAKS:
            letters -= 1
        end += 1
    ends = [end]
    while ends[-1] < len(data) and data[ends[-1]] in _BREAKS:
        ends.append(ends[-1] + 1)
    return [end for end in ends if bytes.__eq__(*as_event_text(data[place:end], seen))]
