"""Holding a client library to the order that the search found.

Other orders may fit too. But each explains every answer that the library got, so a library that
disagrees with this one gave or claimed what it was never told.
"""

from collections.abc import Iterator

from wavetank_model.streams import gaps, invariants
from wavetank_model.streams.calls import JSON, NOW
from wavetank_model.streams.context import Context
from wavetank_model.streams.diagnosis import Diagnosis, Part
from wavetank_model.streams.history import Consumed, Written
from wavetank_model.streams.machine.search import Found
from wavetank_model.streams.machine.state import Stream
from wavetank_model.streams.values import show_bytes, without_whitespace
from wavetank_model.verdict import Contrast, Violation

_OPEN = (*gaps.SEARCHABLE, gaps.READ_AHEAD)


def check_library(
    operations: list[Written | Consumed], found: Found, context: Context
) -> Iterator[Violation]:
    for each in operations:
        if not context.tally.has_skipped(_OPEN, each):
            continue
        if isinstance(each, Written):
            yield from _check_written(each, found, context)
        else:
            yield from _check_consumed(each, found, context)


def diagnosis_of(stream: Stream, context: Context) -> Diagnosis:
    data = bytearray(stream.data or b"")
    return Diagnosis(context, stream.media == JSON, data, stream.inherited, stream.birth)


def _check_written(written: Written, found: Found, context: Context) -> Iterator[Violation]:
    states = [*(state for _, state in found.steps), found.last]
    at_path = [state.get(written.path) for state in states]
    # Later states overwrite earlier ones, which leaves each stream as it was last.
    streams = {stream.birth: stream for stream in at_path if stream}.values()
    if any(stream.data is None for stream in streams):
        return
    context.tally.withdraw(_OPEN, written)
    for stream in streams:
        if (context.payload(written.data, stream.media == JSON) or b"") in (stream.data or b""):
            return
    headline = "A write was acknowledged, and is not in the stream."
    expected = f"{show_bytes(written.data)} in the stream, as {written.name} returned"
    evidence = Contrast(expected, "no request of it appended that")
    yield invariants.NO_LOST_MESSAGE.broken(written.end, headline, evidence, written.name)


def _check_consumed(read: Consumed, found: Found, context: Context) -> Iterator[Violation]:
    own = [
        (move.span, state[read.path])
        for move, state in found.steps
        if move.kind == "read" and move.span
        if (move.call.name, move.call.path) == (read.name, read.path)
        if read.start <= move.call.exchange.start <= read.end
    ]
    places = [found.machine.reads.start_of(stream, span) for span, stream in own]
    if not own:
        if read.data in (b"", b"[]") and read.ending in ("error", "abandoned"):
            context.tally.withdraw(_OPEN, read)  # it was told nothing, and claims nothing
        return
    if None in places or len({stream.birth for _, stream in own}) > 1:
        return
    # A cached page, or a reply that broke off, may have been given from an earlier state.
    stream = max((stream for _, stream in own), key=lambda s: (len(s.data or b""), s.closed))
    diagnosis, is_json = diagnosis_of(stream, context), stream.media == JSON
    first = 0 if read.offset == NOW else stream.place_of(read.offset)
    seen = context.messages.read(read.data, []) if is_json else read.data
    if first is None or seen is None or read.ending == "caught-up":
        return
    context.tally.withdraw(_OPEN, read)
    context.tally.count(invariants.GAPLESS_READ, bool(seen))
    expected, lossy = (stream.data or b"")[first:], read.by_sse and not is_json
    part: Part = "inside" if read.offset == NOW else "prefix"
    if not diagnosis.compare(read.name, read.end, expected, seen, part, lossy):
        return
    if lossy:
        expected, seen = without_whitespace(expected), without_whitespace(seen)
    has_all = expected.endswith(seen) if read.offset == NOW else expected == seen
    if read.ending == "end" and not (has_all and stream.closed):
        evidence = Contrast(f"{read.name} to go on, as the stream is open", "a clean end")
        if not has_all:
            evidence = diagnosis.contrast(expected, seen, read.end)
        headline = "A reader ends cleanly before the stream does."
        yield invariants.TRUE_EOF.broken(read.end, headline, evidence, read.name)
