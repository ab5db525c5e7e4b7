"""The answers that are right or wrong by what a stream is, whichever state it was in."""

import math
from collections.abc import Iterator

from wavetank_model.streams import rules, spec
from wavetank_model.streams.calls import NOW, START, Call
from wavetank_model.streams.expiry import expiry_in
from wavetank_model.streams.grammar import is_plain_read
from wavetank_model.streams.timeline import Timeline
from wavetank_model.verdict import Contrast, Violation


def check_stream_refusals(timeline: Timeline) -> Iterator[Violation]:
    content = timeline.content
    for call in content.life.calls:
        if call.method == "PUT" and call.status == 200:
            yield from _check_match(call, timeline)
        elif call.method == "GET" and call.status == 400 and is_plain_read(call):
            offset = call.asked_offset
            if offset not in (START, NOW) and content.issued.get(offset, math.inf) < call.start:
                headline = f"{call.path} refuses an offset that it gave."
                evidence = Contrast(f"the data from offset {offset}", call.answer)
                givers = [
                    each.name
                    for each in (content.birth, *content.life.calls)
                    if offset in (each.offset, *(span.until for span in each.spans))
                ]
                names = *givers[:1], call.name
                yield rules.OFFSETS_STAY_VALID.broken(call.end, headline, evidence, *names)
        elif call.status == 403 and call.producer and not call.is_fenced:
            yield from _check_fence(call, timeline)


def _check_match(put: Call, timeline: Timeline) -> Iterator[Violation]:
    content = timeline.content
    birth, declared = content.birth, content.context.declared
    expiry = expiry_in(birth.headers)
    if birth.source and "stream-ttl" not in birth.headers and expiry.deadline is None:
        expiry = expiry_in(put.headers)  # it may be what the fork inherited
    differs = spec.difference(birth, content.media, expiry, put)
    if spec.differs_in_charset(birth, put, declared):
        differs = "charset"
    if differs:
        headline = f"A PUT that differs from {put.path} is answered as if it matched."
        evidence = Contrast("409", put.answer, f"it differs from {birth} in its {differs}")
        yield rules.OTHER_PUT.broken(put.end, headline, evidence, birth.name, put.name)


def _check_fence(call: Call, timeline: Timeline) -> Iterator[Violation]:
    """A 403 to an old epoch is about access only if nothing else of its client was let in."""
    assert call.producer
    last = timeline.last_tuple(timeline.last, call.producer)
    if last is None or last.epoch <= call.producer.epoch:
        return
    writes = (each for each in timeline.content.life.calls if each.appended)
    is_let_in = any(each.exchange.client == call.exchange.client for each in writes)
    if is_let_in or timeline.content.context.declared.all_headers:
        note = f"{call} sent {call.producer}, and the stream came to hold {last}"
        evidence = Contrast(f"Producer-Epoch: {last.epoch}", "no such header", note)
        rule = rules.OLD_EPOCH.doing("nonconformance")
        yield rule.broken(call.end, "A 403 lacks Producer-Epoch.", evidence, call.name)
