"""Judging the requests of one reader, writer or handle by what it had been told."""

import json
import math
import re
from collections.abc import Iterator
from itertools import pairwise

from wavetank_model.streams import client_rules as rules
from wavetank_model.streams.dialogue import Checkpoint, Dialogue, Heard
from wavetank_model.verdict import Contrast, Rule, Violation, quote

_START, _NOW = "-1", "now"
_TUPLE = ("producer-id", "producer-epoch", "producer-seq")
_LARGEST = 2**53 - 1


def violations(dialogue: Dialogue) -> Iterator[Violation]:
    if dialogue.offset is not None:
        yield from _check_offsets(dialogue, dialogue.offset)
        reads = [each for each in dialogue.requests if each.method == "GET"]
        for before, request in pairwise(reads):
            yield from _check_continuation(before, request)
        return
    for request in dialogue.requests:
        ttl = request.headers.get("stream-ttl", "0")
        if not re.fullmatch(r"0|[1-9][0-9]*", ttl):
            evidence = Contrast("a plain decimal number", f"Stream-TTL {quote(ttl)}")
            yield _broken(rules.TTL_IS_DECIMAL, request, "A TTL is malformed.", evidence)
    appends = [each for each in dialogue.requests if each.method == "POST"]
    for request in appends:
        yield from _check_append(dialogue, request)
    yield from _check_first_sequences(appends)
    yield from _check_stream_seqs(appends)


def _check_offsets(dialogue: Dialogue, start: str) -> Iterator[Violation]:
    given, latest = {start}, start
    for request in dialogue.requests:
        asked = request.parameter("offset")
        if request.method != "GET":
            pass
        elif asked is None and request.parameter("live"):
            evidence = Contrast(f"a request with the offset {quote(latest)}", _query(request))
            yield _broken(rules.LIVE_HAS_OFFSET, request, "A live read has no offset.", evidence)
            return
        elif (_START if asked is None else asked) not in given:
            yield _strange_offset(request, start, latest, given)
            return
        for checkpoint in request.checkpoints(with_unended=True):
            latest = checkpoint.offset
            given.add(latest)
            if request.method == "GET" and request.complete:
                given.discard(_NOW)


def _strange_offset(request: Heard, start: str, latest: str, given: set[str]) -> Violation:
    asked = request.parameter("offset")
    evidence = Contrast(
        f"a request with the offset {quote(latest)}, as last given", _query(request)
    )
    if asked is None or asked == start:
        headline = "A reader asks again for where it began."
        return _broken(rules.USES_NEXT_OFFSET, request, headline, evidence)
    # What follows a # is not sent, and an HTTP library may encode a part of the rest.
    raw = request.raw_parameter("offset") or ""
    if any(each.partition("#")[0] in (raw, raw.replace("%25", "%")) for each in given):
        evidence = evidence.noting(f"a server reads that as {quote(asked)}")
        return _broken(rules.OFFSETS_ARE_ENCODED, request, "An offset is not encoded.", evidence)
    headline = "A reader asks for an offset that it was never given."
    return _broken(rules.OFFSETS_ARE_OPAQUE, request, headline, evidence)


def _check_continuation(before: Heard, request: Heard) -> Iterator[Violation]:
    """A reader may hang up at any control event, and a broken connection may lose any of them."""
    checkpoints, asked = before.checkpoints(), request.parameter("offset")
    if not checkpoints or not before.parameter("live") or before.broke:
        return
    if before.checkpoints(with_unended=True) != checkpoints:  # it may have taken that one or not
        return
    here = [each for each in checkpoints if each.offset == asked]
    is_taken = before.complete or asked != before.parameter("offset")
    if before.is_event_stream and before.complete and not here:
        last = quote(checkpoints[-1].offset)
        evidence = Contrast(f"a request with the offset {last}, as last given", _query(request))
        headline = "A reader connects again at another offset."
        yield _broken(rules.RECONNECTS_AT_LAST, request, headline, evidence)
    elif here and is_taken and request.parameter("live"):
        yield from _check_next_live_read(before, here, request)


def _check_next_live_read(
    before: Heard, here: list[Checkpoint], request: Heard
) -> Iterator[Violation]:
    if before.is_event_stream and here[-1 if before.complete else 0].closed:
        evidence = Contrast("no request after streamClosed", _query(request))
        headline = "A reader connects again to a stream that it was told is closed."
        yield _broken(rules.STOPS_WHEN_CLOSED, request, headline, evidence)
    cursors = [each.cursor for each in here]
    if None not in cursors and request.parameter("cursor") not in cursors:
        evidence = Contrast(f"a request with cursor={cursors[-1]}", _query(request))
        headline = "A reader does not echo the cursor, so a cache could hold it in a loop."
        yield _broken(rules.ECHOES_CURSOR, request, headline, evidence)


def _check_append(dialogue: Dialogue, request: Heard) -> Iterator[Violation]:
    headers = request.headers
    sent_type = headers.get("content-type", "")
    if request.body and sent_type.partition(";")[0].strip().lower() != dialogue.content_type:
        evidence = Contrast(
            f"Content-Type {quote(dialogue.content_type)}", f"Content-Type {quote(sent_type)}"
        )
        yield _broken(rules.TYPE_MATCHES, request, "An append has the wrong type.", evidence)
    closes = headers.get("stream-closed", "").lower() == "true"
    if not _is_sound_body(request.body, dialogue.is_json, closes):
        expected = "a body with at least one item, or a close with no body"
        evidence = Contrast(expected, f"the body {quote(request.body.decode(errors='replace'))}")
        yield _broken(rules.BODY_IS_SOUND, request, "An append is malformed.", evidence)
    asked = min((use.start for use in dialogue.uses if use.closes), default=math.inf)
    if closes and request.start < asked:
        headline = "A writer closes a stream that it was not asked to close."
        evidence = Contrast("no Stream-Closed header", "Stream-Closed: true")
        yield _broken(rules.CLOSES_WHEN_ASKED, request, headline, evidence)
    missing = [header for header in _TUPLE if header not in headers]
    if 0 < len(missing) < len(_TUPLE):
        got = f"no {' and no '.join(header.title() for header in missing)}"
        evidence = Contrast("Producer-Id, Producer-Epoch and Producer-Seq together", got)
        yield _broken(rules.TUPLE_IS_WHOLE, request, "An append lacks a producer header.", evidence)
    for header in _TUPLE:
        if header in headers and not _is_in_range(header, headers[header].strip()):
            expected = "an id" if header == "producer-id" else "a whole number below 2^53"
            evidence = Contrast(expected, f"{header.title()} {quote(headers[header])}")
            yield _broken(
                rules.TUPLE_IN_RANGE, request, "A producer header is malformed.", evidence
            )


def _is_sound_body(body: bytes, is_json: bool, closes: bool) -> bool:
    if not body or not is_json:
        return bool(body) or closes
    try:
        return bool(json.loads(body) != [])
    except ValueError:
        return False


def _is_in_range(header: str, value: str) -> bool:
    if header == "producer-id":
        return bool(value)
    return bool(re.fullmatch(r"[0-9]{1,30}", value)) and int(value) <= _LARGEST


def _check_first_sequences(appends: list[Heard]) -> Iterator[Violation]:
    """Yields a violation for each epoch in which a writer never sent sequence number 0.

    Any request of the epoch may carry it: of those under way at once, any may have left first.
    """
    epochs: dict[tuple[str | None, ...], list[Heard]] = {}
    for request in appends:
        if request.headers.get("producer-seq", "").isdecimal():
            epochs.setdefault(tuple(map(request.headers.get, _TUPLE[:2])), []).append(request)
    for (_, epoch), requests in epochs.items():
        if all(each.headers["producer-seq"].strip("0") for each in requests):
            first = requests[0]
            got = f"Producer-Seq {first.headers['producer-seq']}"
            evidence = Contrast(f"Producer-Seq 0 to open epoch {epoch}", got)
            headline = "A writer does not start at sequence 0."
            yield _broken(rules.STARTS_AT_ZERO, first, headline, evidence)


def _check_stream_seqs(appends: list[Heard]) -> Iterator[Violation]:
    firsts: dict[bytes, Heard] = {}  # a retry repeats its Stream-Seq
    for request in appends:
        if request.body and "stream-seq" in request.headers:
            firsts.setdefault(request.body, request)
    for before, request in pairwise(firsts.values()):
        last, sent = before.headers["stream-seq"], request.headers["stream-seq"]
        if before.succeeded and before.last_heard < request.start and sent <= last:
            evidence = Contrast(f"a Stream-Seq above {quote(last)}, compared as text", quote(sent))
            headline = "A writer's Stream-Seq does not grow."
            yield _broken(rules.STREAM_SEQ_GROWS, request, headline, evidence)


def _query(request: Heard) -> str:
    return f"?{request.url.partition('?')[2]}"


def _broken(rule: Rule, request: Heard, headline: str, evidence: Contrast) -> Violation:
    return rule.broken(request.start, headline, evidence, request.name)
