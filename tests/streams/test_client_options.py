"""The limit on a batch, options that cannot be right, and what an error names."""

import math
from datetime import UTC, datetime

import pytest

from tests.streams.test_client import CAUGHT_UP, END, SSE, URL, Script, collect, kind_of
from tests.support import simulated
from wavetank_impl.streams import (
    ByteReader,
    ByteWriter,
    DurableStreamError,
    JsonReader,
    JsonWriter,
    Retry,
    Secret,
    StreamHandle,
)

MIB = 1024 * 1024
CLOSED = b'event: control\ndata: {"streamNextOffset":"9","streamClosed":true}\n\n'
NOW = datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("live", ["long-poll", "sse"])
@simulated
async def test_a_batch_above_the_default_limit_needs_the_option_that_its_error_names(live):
    text = "x" * (9 * MIB)
    page = f'["{text}"]'.encode()
    answer = (200, END, page)
    if live == "sse":
        answer = (200, SSE, b"event: data\ndata: " + page + b"\n\n" + CLOSED)

    def reader(**options):
        script = Script(CAUGHT_UP, answer, (200, END))
        return JsonReader(str, URL, live=live, transport=script, **options)

    with pytest.raises(DurableStreamError, match=r"too-large: .*max_bytes, which is 8,388,608"):
        await collect(refused := reader())
    assert refused.offset == "0"
    assert await kind_of(collect(reader(max_bytes=len(page) - 1))) == "payload-too-large"
    assert await collect(reader(max_bytes=len(page))) == [text]


@simulated
async def test_a_small_limit_does_not_refuse_a_control_event():
    script = Script(CAUGHT_UP, (200, SSE, b"event: data\ndata: a\n\n" + CLOSED), (200, END))
    assert await collect(ByteReader(URL, live="sse", max_bytes=1, transport=script)) == [ord("a")]


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        (ByteWriter, "max_bytes", [-1, 0, math.nan, "8", None]),
        (ByteWriter, "epoch", [-1, 1.0, True, "1", 2**53, 10**400]),
        (ByteWriter, "producer_id", ["", " a", "旅", 1]),
        (ByteWriter, "content_type", ["", "a\r\nb: c", None]),
        (ByteWriter, "retry", [5]),
        (ByteReader, "max_bytes", [-1, 0, math.nan, "8", None]),
        (ByteReader, "offset", ["", 0, None]),
        (ByteReader, "cursor", [7]),
        (ByteReader, "live", ["websocket", False]),
        (ByteReader, "deadline", [-1, math.nan, "1s"]),
        (ByteReader, "idle_delay", [-1, math.nan, None]),
        (Retry, "retries", [-1, "5"]),
        (Retry, "timeout", [0, math.nan, None]),
        (Retry, "first_delay", [-1, math.inf]),
        (Retry, "longest_delay", [-1, math.nan]),
    ],
)
def test_a_wrong_option_is_refused_by_name(kind, name, values):
    arguments = () if kind is Retry else (URL,)
    for value in values:
        with pytest.raises(DurableStreamError, match=f"invalid-request: {name} must"):
            kind(*arguments, **{name: value})


@simulated
async def test_a_wrong_argument_is_refused_by_name_and_nothing_is_sent():
    script = Script((200,))
    handle, writer = StreamHandle(URL, transport=script), ByteWriter(URL, transport=script)
    for problem, call in [
        ("content_type must", handle.create("")),
        ("content must be bytes", handle.create("text/plain", "text")),
        ("with a time zone", handle.create("text/plain", expires_at=NOW.replace(tzinfo=None))),
        ("exclude each other", handle.create("text/plain", ttl_seconds=1, expires_at=NOW)),
        ("the same server", handle.fork_from("https://example.test:444/a")),
        ("must start with https", handle.fork_from("/a")),
        ("offset must", handle.fork_from(URL, offset="")),
        ("sub_offset must", handle.fork_from(URL, sub_offset=-1)),
        ("data must be bytes", writer.append("text")),
        ("stream_seq must", writer.append(b"x", stream_seq=1)),
        ("a list of values", JsonWriter(int, URL, transport=script).append(1)),
    ]:
        with pytest.raises(DurableStreamError, match=f"invalid-request: .*{problem}") as raised:
            await call
        assert raised.value.url == URL
    assert script.sent == []


@pytest.mark.parametrize("answer", [(404,), (200,), (200, END, b"[1"), ConnectionError("x"), None])
@simulated
async def test_an_error_names_its_stream_but_no_query_or_secret(answer):
    url, options = f"{URL}/hunter2?signature=abc", {"auth": Secret("hunter2")}
    for call in (
        collect(JsonReader(int, url, transport=Script(answer), **options)),
        ByteWriter(url, transport=Script(answer), **options).append(b"x"),
        StreamHandle(url, transport=Script(answer), **options).create("text/plain", ttl_seconds=-1),
    ):
        with pytest.raises(DurableStreamError) as raised:
            await call
        assert str(raised.value).endswith(f" ({URL}/…)")
