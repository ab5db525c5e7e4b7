"""What a live read must tell at once. Only an exchange that no fault can have delayed is timed."""

import math
from collections.abc import Iterator

from wavetank_model.streams import invariants, rules
from wavetank_model.streams.calls import NOW, Call
from wavetank_model.streams.existence import Existence
from wavetank_model.streams.expiry import expiry_in
from wavetank_model.streams.grammar import flaw_of
from wavetank_model.streams.timeline import Timeline
from wavetank_model.verdict import Contrast, Violation


def check_timing(timeline: Timeline, existence: Existence) -> Iterator[Violation]:
    content = timeline.content
    prompt, life = content.context.declared.prompt_seconds, content.life
    if prompt is None or not content.birth.status:
        return
    closes = (call.end for call in life.calls if call.says_closed)
    closed_at = content.birth.end if content.birth.closes else min(closes, default=math.inf)
    left = (call for call in existence.calls if call.live and call.exchange.left is not None)
    unanswered = [c for c in left if not c.exchange.status and c.start < life.removable_from]
    for call in life.live_reads + unanswered:
        exchange = call.exchange
        if exchange.by_library or not exchange.undisturbed or flaw_of(call):
            continue  # a library may be slow to take what it is sent
        if call.asked_offset != NOW and content.why_untrusted(call.asked_offset, call.start):
            continue
        # From when it may have lost its stream, a server owes it nothing.
        until = min(exchange.last_heard, life.removable_from)
        if call.start > content.birth.end and until > call.start:
            content.context.tally.count(invariants.PROMPT_LIVE_READS)
            yield from _check_wait(call, timeline, until - prompt, closed_at)


def _check_wait(
    call: Call, timeline: Timeline, due: float, closed_at: float
) -> Iterator[Violation]:
    """Yields a violation if a live read goes on waiting when there is something to tell it.

    By the end of its wait, a reader must have heard of all that was acknowledged by `due`.
    """
    if due <= call.start:
        return
    content, time = timeline.content, call.exchange.last_heard
    waited = f"{call} waited for {time - call.start:.1f} s"
    heard = [span for span in call.spans if call.live == "sse" and not span.is_cut]
    if heard and heard[-1].closed:
        if heard[-1].end < due and call.exchange.left is not None:
            headline = "An event stream stays open after it has said closed."
            evidence = Contrast("the server to end it after streamClosed", waited)
            yield rules.EVENTS_END.broken(time, headline, evidence, call.name)
        return
    reached = content.index_of(heard[-1].until if heard else call.asked_offset)
    acknowledged = timeline.acknowledged_before(due)
    if acknowledged and reached is not None and acknowledged.at > reached:
        missed = content.diagnosis.show(content.data[reached : acknowledged.at])
        evidence = Contrast(f"{missed} at once, as {acknowledged.call} had written it", waited)
        headline = "A live read waits although there is data for it."
        yield rules.DATA_AT_ONCE.broken(time, headline, evidence, acknowledged.call.name, call.name)
    elif closed_at < due:
        note = f"the stream had been closed {time - closed_at:.1f} s before"
        evidence = Contrast("to be told at once that the stream is closed", waited, note)
        headline, closer = "A live read waits on a closed stream.", timeline.causes[-1]
        yield rules.CLOSE_AT_ONCE.broken(time, headline, evidence, closer.name, call.name)


def check_readers_keep_alive(timeline: Timeline, existence: Existence) -> Iterator[Violation]:
    content = timeline.content
    declared, expiry = content.context.declared, expiry_in(content.birth.headers)
    if declared.choices.get("waiting_reader") != "keeps-alive" or declared.prompt_seconds is None:
        return
    if not expiry.ttl or expiry.deadline is not None or existence.deletions:
        return
    absent = [call for call in existence.calls if call.status == 404 and call.method != "PUT"]
    for read in content.life.live_reads:
        if not read.exchange.undisturbed or read.live != "sse" or not read.spans:
            continue
        for call in absent:
            if (
                read.end < call.start
                and call.end < read.exchange.last_heard - declared.prompt_seconds
            ):
                headline = f"{call.path} expires under a waiting reader."
                evidence = Contrast(
                    f"{call.path} to be there while {read.name} waits on it",
                    call.answer,
                    "the server declares that a waiting reader keeps a stream alive",
                )
                yield rules.TTL_SLIDES.broken(call.end, headline, evidence, read.name, call.name)
                return
