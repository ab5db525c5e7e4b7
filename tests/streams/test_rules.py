"""Small histories that each break one rule, and must be told as that rule and no other."""

import json

import pytest

from tests.streams.by_hand import (
    CLOSED,
    assert_clean,
    call,
    close,
    events,
    get,
    judge,
    post,
    produce,
    put,
)
from wavetank_model.streams.history import Limits

A = post(b"a;", 204, 2)
JSON = {"content-type": "application/json"}
FRESH = ',"streamCursor":"1","upToDate":true'
POLL = "live=long-poll&"
TIMED = {"undisturbed": True, "start": 10, "end": 30}
FORK = {"path": "/f", "headers": {"stream-forked-from": "/s", "stream-fork-offset": "002"}}


def poll(cursor, sent="", **fields):
    query = POLL + (f"cursor={sent}&" if sent else "")
    return get(b"", 0, 0, {"stream-cursor": cursor}, status=204, query=query, **fields)


def tagged(etag, says=None, asked=None):
    headers = {"if-none-match": asked} if asked else {}
    return get(b"a;", 2, 0, {"etag": etag, **(says or {})}, headers=headers)


def raw_events(text):
    return call("GET", 200, reply=text, query="live=sse&offset=-1", arrivals=[(99, len(text))])


def with_stream_seq(request, value):
    return request | {"headers": request["headers"] | {"stream-seq": value}}


BROKEN = {
    "a stale read with Age: 0": ("durable", [put(), A, get(b"", 0, says={"age": "0"})]),
    "a read older than its Age": (
        "durable",
        [put(), A, get(b"", 0, says={"age": "3"}, start=50, end=51)],
    ),
    "now gives old data": ("now-skips-data", [put(), A, get(b"a;", 2, query="offset=now")]),
    "a poll from now gives old data": (
        "now-skips-data",
        [put(), A, get(b"a;", 2, says={"stream-cursor": "1"}, query=POLL + "offset=now")],
    ),
    "a cursor goes back": ("cursor-advances", [put(), poll("9"), poll("8")]),
    "a cursor is echoed": ("cursor-advances", [put(), poll("9", sent="9")]),
    "an ETag outlasts a close": (
        "etag-varies",
        [put(), A, tagged("e"), close(2), tagged("e", CLOSED)],
    ),
    "200 to a matching ETag": ("not-modified", [put(), A, tagged("e"), tagged("e", asked="e")]),
    "JSON is read as text": (
        "states-type",
        [put(headers=JSON), get(b"[]", 0, says={"content-type": "text/plain"})],
    ),
    "a control event has no offset": (
        "control-offset",
        [put(), raw_events(b'event: control\ndata: {"upToDate":true}\n\n')],
    ),
    "events never say closed": ("says-closed", [put(), A, close(2), events("a;", 2, FRESH)]),
    "a last page has neither flag": ("up-to-date", [put(), A, get(b"a;", 2, fresh=False)]),
    "an offset holds a comma": (
        "offset-form",
        [call("PUT", 201, says={"stream-next-offset": "0,0"})],
    ),
    "events echo the start": (
        "offset-form",
        [
            put(),
            raw_events(b'event: control\ndata: {"streamNextOffset":"-1"%b}\n\n' % FRESH.encode()),
        ],
    ),
    "a partial tuple is taken": (
        "tuple-is-whole",
        [put(), post(b"a;", 204, 2, headers={"producer-id": "p"})],
    ),
    "a malformed TTL is taken": ("ttl-form", [put(headers={"stream-ttl": "+60"})]),
    "a fork past the tail is made": ("fork-within-source", [put(), call("PUT", 201, 2, **FORK)]),
    "a fork past the tail gets 409": ("fork-within-source", [put(), call("PUT", 409, **FORK)]),
    "a wrong type gets 400": (
        "append-type",
        [put(), post(b"a;", 400, headers={"content-type": "a/b"})],
    ),
    "a closed stream gets a bare 409": ("close-is-final", [put(), close(0), post(b"a;", 409)]),
    "a gap gets a bare 409": (
        "sequence-gap",
        [put(), produce(b"a;", 0, 0, 200, 2), produce(b"b;", 0, 2, 409)],
    ),
    "a fence gets a bare 403": (
        "old-epoch",
        [put(), produce(b"a;", 1, 0, 200, 2), produce(b"b;", 0, 0, 403)],
    ),
    "a poll waits on a closed stream": (
        "close-at-once",
        [put(), close(0), get(b"", 0, 0, CLOSED, status=204, query=POLL, **TIMED)],
    ),
    "a poll is never answered on a closed stream": (
        "close-at-once",
        [put(), close(0), call("GET", None, query=POLL + "offset=000", left=30, **TIMED)],
    ),
    "a poll times out though data came": (
        "data-at-once",
        [put(), poll("1", **TIMED), post(b"a;", 204, 2, start=12, end=13)],
    ),
    "a retry is refused for its Stream-Seq": (
        "duplicate",
        [
            put(),
            with_stream_seq(produce(b"a;", 0, 0, 200, 2), "5"),
            with_stream_seq(produce(b"a;", 0, 0, 409), "5"),
        ],
    ),
    "a repeated fork is refused": (
        "same-put",
        [put(), A, call("PUT", 201, 2, **FORK), call("PUT", 409, **FORK)],
    ),
    "a tail may be cached": (
        "tail-not-cached",
        [put(), call("HEAD", 200, 0, says={"cache-control": "max-age=60"})],
    ),
    "a short page says up to date": (
        "up-to-date-only-at-tail",
        [put(), A, post(b"b;", 204, 4), get(b"a;", 2), get(b"b;", 4, 2)],
    ),
    "two values are taken as JSON": (
        "valid-json",
        [put(headers=JSON), post(b"1,2", 204, 2, headers=JSON)],
    ),
    "429 with no limit in sight": (
        "serves-sound-requests",
        [put(), post(b"a;", 429, undisturbed=True)],
    ),
}


@pytest.mark.parametrize(("rule", "calls"), BROKEN.values(), ids=BROKEN)
def test_one_rule_is_cited(rule, calls):
    violations = judge(calls, prompt_seconds=1, limits=Limits(2_000, 10, 0)).violations
    assert {each.rule for each in violations} == {rule}
    assert "Section" in violations[0].evidence


def test_a_control_event_with_no_offset_hides_no_invented_data():
    text = b'event: data\ndata:XYZ\n\nevent: control\ndata: {"upToDate":true}\n\n'
    rules = {each.rule for each in judge([put(), A, raw_events(text)]).violations}
    assert rules == {"control-offset", "reads-in-order"}


def test_a_wait_is_not_timed_where_the_delay_is_unknown():
    assert_clean(judge(BROKEN["a poll waits on a closed stream"][1]))


TWO_WRITERS = [
    put(),
    post(b"a;", 204, 2, headers={"stream-seq": "5"}, client="one"),
    post(b"b;", 204, 4, headers={"stream-seq": "1"}, client="other"),
]


def test_a_server_is_held_to_the_scope_of_stream_seq_that_it_declares():
    assert_clean(judge(TWO_WRITERS, choices={"stream_seq": "writer"}))
    [violation] = judge(TWO_WRITERS, choices={"stream_seq": "stream"}).violations
    assert violation.rule == "stream-seq-grows"
    assert 'its Stream-Seq is "1", and the last was "5"' in violation.evidence


CONTROL = b'event: control\ndata: {"streamNextOffset":"002"%b}\n\n' % FRESH.encode()
ALLOWED = {
    "events begin with a byte order mark": [
        put(),
        A,
        raw_events(b"\xef\xbb\xbfevent: data\ndata:a;\n\n" + CONTROL),
    ],
    "an event holds one bare message": [
        put(headers=JSON),
        post(b'"a"', 204, 2, headers=JSON),
        raw_events(b'event: data\ndata:"a"\n\n' + CONTROL),
    ],
    "a repeated PUT gives the end of the initial content": [put(), A, put(200)],
    "a fork of a closed stream is refused": [put(), A, close(2), call("PUT", 409, **FORK)],
    "a close misses a closed stream that expires, and closes the next one at its path": [
        put(headers={"stream-ttl": "2"}),
        close(0),
        put(start=3.5, end=4),
        close(0) | {"start": 3.6, "end": 4.1},
        get(b"", 0, says=CLOSED, start=5, end=6),
    ],
    "a duplicate has no content type": [
        put(),
        produce(b"a;", 0, 0, 200, 2),
        produce(b"a;", 0, 0, 204)
        | {"headers": {"producer-id": "p", "producer-epoch": "0", "producer-seq": "0"}},
    ],
}


@pytest.mark.parametrize("calls", ALLOWED.values(), ids=ALLOWED)
def test_what_the_protocol_allows_raises_no_alarm(calls):
    assert_clean(judge(calls))


def test_a_history_file_declares_its_choices(cli, tmp_path):
    lines = [{"choices": {"stream_seq": "stream"}}]
    for start, each in enumerate(TWO_WRITERS):
        fields = {name: each[name] for name in ("method", "status", "headers", "reply_headers")}
        lines.append(
            fields
            | {"start": start, "end": start + 0.5, "url": "/s", "body": each["body"].decode()}
        )
        lines[-1]["client"] = each.get("client", "")
    (path := tmp_path / "h.jsonl").write_text("\n".join(map(json.dumps, lines)))
    done = cli("check", str(path))
    assert (done.status, "Section 5.2 (MUST)" in done.out) == (1, True)
