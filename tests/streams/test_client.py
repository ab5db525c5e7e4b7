"""The writer and the reader, against scripted answers in simulated time."""

import asyncio
import pickle
from itertools import pairwise

import pytest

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

URL = "https://example.test/s"
SSE = {"content-type": "text/event-stream"}
END = {"stream-next-offset": "9", "stream-closed": "true"}
CAUGHT_UP = 200, {"stream-next-offset": "0", "stream-up-to-date": "true"}


def ack(seq, status=200):
    return status, {"producer-epoch": "0", "producer-seq": str(seq)}


class Answer:
    def __init__(self, status, headers=None, *pieces):
        self.status, self.headers, self.pieces = status, headers or {}, list(pieces)

    async def read(self):
        return self.pieces.pop(0) if self.pieces else b""

    async def aclose(self):
        pass


class Script:
    """An answer is a tuple, an exception, or None for silence. The last one repeats."""

    def __init__(self, *answers):
        self.answers, self.sent, self.times = list(answers), [], []

    async def send(self, method, url, headers, body):
        self.sent.append((url, headers, body))
        self.times.append(asyncio.get_running_loop().time())
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if answer is None:
            await asyncio.Event().wait()
        if isinstance(answer, Exception):
            raise answer
        return Answer(*answer)


async def kind_of(call):
    with pytest.raises(DurableStreamError) as raised:
        await call
    return raised.value.kind


async def collect(reader):
    return [item async for item in reader]


@pytest.mark.parametrize(
    ("answer", "kind", "requests"),
    [
        (None, "timeout", 6),
        (ConnectionError("reset"), "transport", 6),
        ((429,), "rate-limited", 6),
        ((502,), "unavailable", 6),
        ((401,), "permission-denied", 1),
        ((403,), "permission-denied", 1),
        ((403, {"producer-epoch": "3"}), "fenced", 1),
        ((404,), "not-found", 1),
        ((410,), "gone", 1),
        ((413,), "payload-too-large", 1),
        ((409, {"stream-closed": "true"}), "closed", 1),
        ((409, {"producer-expected-seq": "3"}), "sequence-conflict", 1),
        (ack(4, 204), "producer-diverged", 1),
        ((307, {"location": "https://elsewhere.test/"}), "protocol-error", 1),
        ((204,), "protocol-error", 1),
    ],
)
@simulated
async def test_each_outcome_has_its_kind(answer, kind, requests):
    script = Script(answer)
    assert await kind_of(ByteWriter(URL, transport=script).append(b"x")) == kind
    assert len(script.sent) == requests


@simulated
async def test_the_backoff_doubles_to_its_cap_and_honours_retry_after():
    script = Script(*[(503,)] * 10, (429, {"retry-after": "45"}), ack(0))
    await ByteWriter(URL, transport=script, retry=Retry(retries=11)).append(b"x")
    gaps = [round(later - earlier, 3) for earlier, later in pairwise(script.times)]
    assert gaps == [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 45]


@simulated
async def test_an_uncertain_append_blocks_others_until_it_is_resolved():
    script = Script(None, ack(0, 204), ack(1))
    writer = JsonWriter(list[int], URL, transport=script, retry=Retry(retries=0))
    assert await kind_of(writer.append([[1, 2]])) == "timeout"
    assert await kind_of(writer.append([[3]])) == "invalid-request"
    assert (await writer.retry_pending()).next_offset is None
    await writer.append([[3]], close=True)
    first, again, last = script.sent
    assert first == again
    assert first[2] == b"[[1,2]]"
    assert (last[1]["producer-seq"], last[1]["stream-closed"], last[2]) == ("1", "true", b"[[3]]")


@simulated
async def test_dispose_resolves_a_cancelled_append_and_does_not_close():
    script = Script(None, ack(0))
    writer = ByteWriter(URL, transport=script)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(writer.append(b"x"), 1)
    await writer.dispose()
    assert script.sent[0] == script.sent[1]
    assert "stream-closed" not in script.sent[1][1]
    assert await kind_of(writer.append(b"y")) == "invalid-request"


@simulated
async def test_calls_are_serialised_and_close_uses_a_sequence_number():
    script = Script((503,), ack(0), ack(1), ack(2, 204))
    writer = ByteWriter(URL, transport=script)
    await asyncio.gather(writer.append(b"a"), writer.append(b"b"), writer.close())
    sent = [(headers["producer-seq"], body) for _, headers, body in script.sent]
    assert sent == [("0", b"a"), ("0", b"a"), ("1", b"b"), ("2", b"")]


@simulated
async def test_what_cannot_be_sent_uses_no_sequence_number():
    script = Script((413,), ack(0))
    writer = JsonWriter(str, URL, transport=script, max_bytes=20)
    assert await kind_of(writer.append(["x" * 20])) == "payload-too-large"
    for wrong in [1], [], "text":
        assert await kind_of(writer.append(wrong)) == "invalid-request"
    assert script.sent == []
    assert await kind_of(writer.append(["too much for it"])) == "payload-too-large"
    await writer.append(["less"])
    assert script.sent[-1][1]["producer-seq"] == "0"


@simulated
async def test_only_closed_and_drained_is_an_end():
    idle = 204, {**CAUGHT_UP[1], "stream-cursor": "7"}
    script = Script((*CAUGHT_UP, b"[]"), idle, (200, END, b"[1,", b"2]"))
    reader = JsonReader(int, URL, offset="now", transport=script)
    assert (await anext(reader), reader.offset) == (1, "0")
    assert (await collect(reader), reader.offset) == ([2], "9")
    assert [url.partition("?")[2] for url, _, _ in script.sent] == [
        "offset=now",
        "live=long-poll&offset=0",
        "cursor=7&live=long-poll&offset=0",
    ]
    assert await kind_of(collect(reader)) == "invalid-request"


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ((404,), "not-found"),
        ((410,), "gone"),
        ((200, END | {"stream-cancelled": "true"}), "cancelled"),
        ((200, END, b'["text"]'), "decode"),
        ((200, END, b"[1"), "decode"),
        ((200, {}, b"[1]"), "protocol-error"),
        (ConnectionError("reset"), "transport"),
    ],
)
@simulated
async def test_nothing_else_ends_cleanly_even_when_asked_again(answer, kind):
    reader = JsonReader(int, URL, transport=Script(answer))
    assert [await kind_of(anext(reader)) for _ in range(2)] == [kind, kind]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@simulated
async def test_events_cut_or_split_at_any_byte_give_each_item_once(newline):
    events = (
        b": hello\n\nevent: data\ndata: a\ndata:  \xf0\x9f\n\nevent: data\ndata:\x8c\x8a\n\n"
        b'event: control\ndata: {"streamNextOffset":"9","streamClosed":true}\n\n'
    ).replace(b"\n", newline)
    for cut in range(1, len(events) - 1):
        whole, early = (200, SSE, events[:cut], events[cut:]), (200, SSE, events[:cut])
        script = Script(CAUGHT_UP, early, whole, (200, END))
        read = await collect(ByteReader(URL, live="sse", transport=script))
        assert bytes(read).decode() == "a\n 🌊"


@pytest.mark.parametrize(
    ("is_json", "types", "problem"),
    [
        (True, ["text/plain"], "holds text/plain; read it with a ByteReader"),
        (False, ["Application/JSON; charset=utf-8"], "read it with a JsonReader"),
        (False, ["text/plain", "image/png"], "changed from text/plain to image/png"),
    ],
)
@simulated
async def test_a_reader_holds_the_content_type_against_its_mode(is_json, types, problem):
    pages = ((200, {"stream-next-offset": each, "content-type": each}, b"[1]") for each in types)
    options = {"transport": Script(*pages)}
    reader = JsonReader(int, URL, **options) if is_json else ByteReader(URL, **options)
    with pytest.raises(DurableStreamError, match=f"protocol-error: .*{problem}"):
        await collect(reader)


@simulated
async def test_the_type_of_an_answer_with_no_content_does_not_count():
    script = Script((204, END | {"content-type": "text/html"}))
    assert await collect(JsonReader(int, URL, transport=script)) == []


@simulated
async def test_events_may_start_with_a_byte_order_mark_and_hold_a_bare_value():
    events = b'\xbfevent: data\ndata: {"a":1}\n\nevent: control\ndata: {"streamNextOffset":"9"}\n\n'
    script = Script(CAUGHT_UP, (200, SSE, b"\xef\xbb", events), (404,))
    assert await anext(JsonReader(dict, URL, live="sse", transport=script)) == {"a": 1}


@simulated
async def test_an_abandoned_reader_sends_nothing_more():
    script = Script((503,))
    reader = ByteReader(URL, transport=script)
    waiting = asyncio.create_task(kind_of(anext(reader)))
    await asyncio.sleep(0.05)
    await reader.aclose()
    assert (await waiting, len(script.sent)) == ("cancelled", 1)


@simulated
async def test_a_delete_may_find_its_stream_gone_only_on_a_retry():
    await StreamHandle(URL, transport=Script(ConnectionError("reset"), (404,))).delete()
    assert await kind_of(StreamHandle(URL, transport=Script((404,))).delete()) == "not-found"


@simulated
async def test_a_handle_refuses_a_bad_ttl_and_a_head_with_no_offset():
    async with StreamHandle(URL, transport=(script := Script((200,)))) as handle:
        for ttl in -1, 1.5, True:
            assert await kind_of(handle.create("text/plain", ttl_seconds=ttl)) == "invalid-request"
        assert script.sent == []
        assert await kind_of(handle.head()) == "protocol-error"


@simulated
async def test_the_deadline_and_the_idle_delay():
    script = Script(CAUGHT_UP)
    reader = ByteReader(URL, deadline=10, idle_delay=2, transport=script)
    assert await kind_of(collect(reader)) == "timeout"
    assert (script.times, asyncio.get_running_loop().time()) == ([0, 0, 2, 4, 6, 8], 10)


@pytest.mark.parametrize(
    "host",
    ["localhost", "LocalHost.", "app.localhost:80", "A.B.LOCALHOST.", "127.9.0.1", "[::1]:8"],
)
@simulated
async def test_plain_http_is_for_this_machine_and_the_authority_is_kept(host):
    script = Script((200, END))
    assert await collect(ByteReader(f"http://{host}/s?a=b", transport=script)) == []
    assert script.sent[0][0] == f"http://{host}/s?a=b&offset=-1"


@pytest.mark.parametrize(
    "url",
    [
        *(
            f"http://{host}/"
            for host in ("example.test", "notlocalhost", "localhost..", ".localhost")
        ),
        *(f"http://{host}/" for host in ("localhost.example.test", "127.0.0.1.test", "0.0.0.0")),
        "http://localhost\\@example.test/",
        "https://user:hunter2@example.test/",
        "https://example.test:port/",
        "ftp://localhost/",
        "localhost/s",
    ],
)
def test_other_urls_are_refused_before_anything_is_sent(url):
    with pytest.raises(DurableStreamError, match="invalid-request") as raised:
        ByteReader(url, transport=Script())
    assert "hunter2" not in repr(raised.value)


@simulated
async def test_the_secret_is_sent_and_never_shown():
    secret, script = Secret("hunter2\n"), Script((401, {}, b"bad token hunter2"))
    writer = ByteWriter(URL, auth=secret, transport=script)
    with pytest.raises(DurableStreamError) as raised:
        await writer.append(b"x")
    assert script.sent[0][1]["authorization"] == "Bearer hunter2"
    assert "hunter2" not in f"{secret} {raised.value!r} {vars(writer)} {vars(writer._link)}"
    with pytest.raises(TypeError):
        pickle.dumps(secret)
    with pytest.raises(DurableStreamError, match="must be a Secret"):
        ByteWriter(URL, auth="hunter2")
