"""Checking the form of an answer: what it must look like, whatever the state of its stream."""

from collections.abc import Iterable, Iterator, Set
from datetime import UTC, datetime
from typing import NamedTuple

from wavetank_model.streams import invariants, rules
from wavetank_model.streams.calls import JSON, NOW, START, Call, is_true, media_type, number
from wavetank_model.streams.expiry import NEVER, Expiry, expiry_in
from wavetank_model.streams.grammar import FORBIDDEN_IN_OFFSET, flaw_of, is_ordinary
from wavetank_model.streams.history import Declared
from wavetank_model.streams.tally import Tally
from wavetank_model.streams.values import show_bytes
from wavetank_model.verdict import Contrast, Rule, Violation, quote


class Fault(NamedTuple):
    rule: Rule
    what: str  # completes the sentence "A 200 to a GET …"
    expected: str
    got: str


class Known(NamedTuple):
    """What holds for every stream that was ever created at a path."""

    media: str | None  # None if they differ, or it is not known
    expiries: Set[Expiry]


def check_form(
    calls: Iterable[Call], known: Known, declared: Declared, tally: Tally
) -> Iterator[Violation]:
    """Yields the first fault of form in each answer. `calls` are those of one path."""
    cases = 0
    for call in calls:
        if not call.status or call.method in ("DELETE", "OPTIONS"):
            continue
        cases += call.status in (200, 201, 204)
        for rule, what, expected, got in _faults(call, known, declared):
            headline = f"A {call.status} to a {call.method} {what}."
            contrast = Contrast(expected, f"{got}, in the answer to {call.name}")
            yield rule.broken(call.exchange.last_heard, headline, contrast, call.name)
            break
    tally.count(invariants.COMPLETE_ANSWERS, cases)


def check_flawed(
    calls: Iterable[Call], known: Known, declared: Declared, tally: Tally
) -> Iterator[Violation]:
    """Yields a violation for each malformed request that the server accepted.

    Whether a 409 is right for a malformed POST depends on the stream, so `spec` judges that.
    """
    for call in calls:
        if call.method == "PUT" and "ttl_with_deadline" in declared.choices:
            yield from _check_two_expiries(call, declared.choices["ttl_with_deadline"])
        if not call.status:
            continue
        if flaw := flaw_of(call):
            # A history may record no content types, and a duplicate may be known by its tuple.
            is_excused = not known.media or (call.succeeded and not call.appended)
            if flaw.rule is rules.APPEND_NEEDS_TYPE and is_excused:
                continue
            if call.succeeded or call.status == 400:
                tally.count(invariants.REFUSES_BAD_REQUESTS)
            if call.succeeded:
                headline = f"A malformed {call.method} is answered {call.status}."
                contrast = Contrast("400", call.answer, f"it has {flaw.what}")
                yield flaw.rule.broken(call.end, headline, contrast, call.name)


def _check_two_expiries(put: Call, choice: str) -> Iterator[Violation]:
    if None in expiry_in(put.headers) or flaw_of(put):
        return
    is_plain = is_ordinary(put) and not put.source and not put.body
    is_wrong = put.succeeded if choice == "refused" else put.status == 400 and is_plain
    if is_wrong:
        headline = f"A PUT with both a TTL and a deadline is answered {put.status}."
        expected = "400" if choice == "refused" else "200 or 201"
        evidence = Contrast(expected, put.answer, f"the server declares that it is {choice}")
        yield rules.TTL_WITH_DEADLINE.broken(put.end, headline, evidence, put.name)


def _faults(call: Call, known: Known, declared: Declared) -> Iterator[Fault]:
    if call.offset is not None:
        yield from _of_offset(call.offset)
    if call.method == "POST":
        yield from _of_append(call)
    elif call.live == "sse" and call.status == 200:
        yield from _of_event_headers(call, known, declared)
        yield from _of_events(call)
    elif call.status in (200, 201, 204):
        if not call.offset:
            yield _lacks(rules.STATES_OFFSET, "Stream-Next-Offset")
        if call.status != 204:
            yield from _of_content_type(call, known, declared)
        if call.method == "GET":
            yield from _of_page(call, known)
        elif call.method == "HEAD":
            yield from _of_expiry(call, known, declared)
        elif call.status == 201:
            yield from _of_closure(call)


def _lacks(rule: Rule, header: str, value: object = None, what: str = "") -> Fault:
    expected = f"a {header} header" if value is None else f"{header}: {value}"
    return Fault(rule, what or f"lacks {header}", expected, "no such header")


def _states(rule: Rule, header: str, stated: object, due: object) -> Fault:
    got = f"{header}: {stated}"
    return Fault(rule, f"has the wrong {header}", f"{header}: {due}", got)


def _of_offset(offset: str) -> Iterator[Fault]:
    if offset in (START, NOW) or FORBIDDEN_IN_OFFSET.search(offset):
        yield Fault(
            rules.OFFSET_FORM,
            f"gives the offset {quote(offset)}",
            "an offset with none of , & = ? / that is neither -1 nor now",
            quote(offset),
        )


def _of_closure(call: Call) -> Iterator[Fault]:
    """Yields what is wrong with the `Stream-Closed` header of an answer.

    The request must be one that took effect, and so met an open stream.
    """
    asked = call.headers.get("stream-closed")
    if is_true(call.headers, "stream-closed"):
        if not call.says_closed:
            what = f"lacks Stream-Closed, though {quote(asked)} was sent"
            yield _lacks(rules.TRUE_CLOSES, "Stream-Closed", "true", what)
    elif call.says_closed and asked is not None:
        what = f"says closed, for Stream-Closed: {quote(asked)}"
        yield Fault(rules.ONLY_TRUE_CLOSES, what, "an open stream", "Stream-Closed: true")
    elif call.says_closed and call.source:
        what = "says that the new fork is closed"
        yield Fault(rules.FORK_STARTS_OPEN, what, "an open stream", "Stream-Closed: true")


def _of_append(call: Call) -> Iterator[Fault]:
    reply, sent = call.reply_headers, call.producer
    is_plain_close = call.status == 204 and not call.body and not sent
    if call.appended or is_plain_close:
        yield from _of_closure(call)
    needs_offset = call.appended or is_plain_close or (call.status == 409 and call.says_closed)
    if needs_offset and not call.offset:
        yield _lacks(rules.STATES_OFFSET, "Stream-Next-Offset")
    if not sent or flaw_of(call):
        return
    if call.status == 409 and (
        "producer-expected-seq" in reply or "producer-received-seq" in reply
    ):
        if number(reply, "producer-expected-seq") is None:
            yield _lacks(rules.STATES_TUPLE, "Producer-Expected-Seq")
        yield from _of_number(call, "producer-received-seq", sent.seq)
    elif call.is_fenced and number(reply, "producer-epoch") is None:
        yield _states(rules.STATES_TUPLE, "Producer-Epoch", reply["producer-epoch"], "a number")
    elif call.appended or (call.succeeded and call.body and not call.says_closed):
        yield from _of_number(call, "producer-epoch", sent.epoch)
        # A later append of the same producer may have been taken before this answer left.
        if (number(reply, "producer-seq") or 0) <= sent.seq:
            yield from _of_number(call, "producer-seq", sent.seq)


def _of_number(call: Call, name: str, expected: int) -> Iterator[Fault]:
    if name not in call.reply_headers:
        yield _lacks(rules.STATES_TUPLE, name.title(), expected)
    elif number(call.reply_headers, name) != expected:
        yield _states(rules.STATES_TUPLE, name.title(), call.reply_headers[name], expected)


def _of_content_type(call: Call, known: Known, declared: Declared) -> Iterator[Fault]:
    stated = call.reply_headers.get("content-type")
    if stated is None:
        if declared.all_headers:
            yield _lacks(rules.STATES_TYPE, "Content-Type", known.media)
    elif known.media and media_type(stated) != known.media:
        yield _states(rules.STATES_TYPE, "Content-Type", stated, known.media)


def _of_expiry(call: Call, known: Known, declared: Declared) -> Iterator[Fault]:
    stated = expiry_in(call.reply_headers)
    if stated == NEVER:
        is_expiring = bool(known.expiries) and NEVER not in known.expiries
        if is_expiring and declared.choices.get("head_expiry") == "stated":
            what = "states no expiry, though the server declares that it does"
            yield _lacks(rules.STATES_EXPIRY, "Stream-TTL or Stream-Expires-At", what=what)
        return
    ttls = {each.ttl for each in known.expiries}
    deadlines = [each.deadline for each in known.expiries if each.deadline is not None]
    # Beside a TTL a server may state when that runs out, and the other way round.
    if stated.ttl is not None and stated.ttl not in ttls and not deadlines:
        asked = " or ".join(sorted(str(ttl) for ttl in ttls if ttl is not None))
        yield _states(rules.STATES_EXPIRY, "Stream-TTL", stated.ttl, asked or "none")
    is_timed = stated.deadline is not None and ttls == {None}
    if is_timed and all(abs(each - (stated.deadline or 0)) >= 1 for each in deadlines):
        deadline = call.reply_headers["stream-expires-at"]
        times = (datetime.fromtimestamp(each, UTC).isoformat() for each in sorted(deadlines))
        asked = " or ".join(times)
        yield _states(rules.STATES_EXPIRY, "Stream-Expires-At", deadline, asked or "none")


def _of_page(call: Call, known: Known) -> Iterator[Fault]:
    exchange, reply = call.exchange, call.reply_headers
    is_json = known.media == JSON
    is_empty = b"".join(exchange.reply.split()) == b"[]" if is_json else not exchange.reply
    is_poll, is_whole = call.live == "long-poll", call.status == 200 and exchange.complete
    is_from_now = call.asked_offset == NOW and not call.live
    if is_json and is_whole and not exchange.reply:
        yield Fault(rules.ONE_ARRAY, "has no body, and not []", "the body []", "no body")
    if is_from_now and (call.status == 204 or (is_whole and known.media and not is_empty)):
        got = f"{call.status} with {show_bytes(exchange.reply)}"
        yield Fault(rules.NOW_SKIPS_DATA, "from now is not an empty page", "200 with no data", got)
    if is_poll and is_whole and is_empty:
        rule, what = rules.POLL_WAITS.doing("nonconformance"), "that is a long-poll holds no data"
        yield Fault(rule, what, "204, or 200 with data", "200 with no data")
    is_at_tail = call.says_closed or is_from_now or (is_poll and call.status == 204)
    if is_at_tail and not is_true(reply, "stream-up-to-date"):
        what = "at the tail lacks Stream-Up-To-Date"
        yield _lacks(rules.UP_TO_DATE, "Stream-Up-To-Date", "true", what)
    if is_poll and not call.says_closed and not reply.get("stream-cursor"):
        yield _lacks(rules.HAS_CURSOR, "Stream-Cursor")


def _of_event_headers(call: Call, known: Known, declared: Declared) -> Iterator[Fault]:
    stated = call.reply_headers.get("content-type")
    is_recorded = stated is not None or declared.all_headers
    if is_recorded and media_type(stated or "") != "text/event-stream":
        yield _states(rules.EVENTS_TYPE, "Content-Type", stated or "none", "text/event-stream")
    if known.media:
        is_binary = known.media != JSON and not known.media.startswith("text/")
        says_base64 = call.reply_headers.get("stream-sse-data-encoding") == "base64"
        if is_binary and not says_base64:
            yield _lacks(rules.BASE64_HEADER, "Stream-SSE-Data-Encoding", "base64")
        elif says_base64 and not is_binary:
            due = f"none, for {known.media}"
            yield _states(rules.BASE64_HEADER, "Stream-SSE-Data-Encoding", "base64", due)


def _of_events(call: Call) -> Iterator[Fault]:
    in_base64 = call.reply_headers.get("stream-sse-data-encoding") == "base64"
    has_ended = False
    for event in call.events:
        if has_ended:
            rule, got = rules.EVENTS_END.doing("nonconformance"), show_bytes(event.data)
            yield Fault(rule, "has an event after streamClosed", "no more events", got)
        if event.kind == b"data":
            if in_base64 and event.from_base64() is None:
                shown = quote(event.data.decode(errors="replace"))
                what = f"has the data {shown}, which is not base64"
                yield Fault(rules.BASE64_FORM, what, "standard base64, with its padding", shown)
            continue
        control = event.control
        offset = control.get("streamNextOffset")
        if not offset or not isinstance(offset, str):
            yield _control_lacks(rules.CONTROL_OFFSET, "streamNextOffset", event.data)
            continue
        yield from _of_offset(offset)
        has_ended = control.get("streamClosed") is True
        if not has_ended and control.get("streamCursor") in (None, ""):
            yield _control_lacks(rules.HAS_CURSOR, "streamCursor", event.data)


def _control_lacks(rule: Rule, field: str, data: bytes) -> Fault:
    what, got = f"has a control event with no {field}", data[:160].decode(errors="replace")
    return Fault(rule, what, f"a control event with {field}", got)
