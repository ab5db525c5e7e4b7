"""Creating, forking, looking at, closing and deleting, against our server."""

from datetime import UTC, datetime

import pytest

from tests.streams.in_process import served
from tests.streams.test_client import URL, Script, collect, kind_of
from tests.support import simulated
from wavetank_impl.streams import JsonReader, StreamHandle

FORK = "https://example.test/fork"
LATER = datetime(2999, 1, 2, 3, 4, 5, tzinfo=UTC)


@served
async def test_a_stream_from_its_creation_to_its_deletion(server):
    handle = server.handle()
    created = await handle.create("text/plain", b"abc", ttl_seconds=60)
    again = await handle.create("text/plain", b"abc", ttl_seconds=60)
    assert (created.created, again.created, await server.read()) == (True, False, b"abc")
    head = await handle.head()
    assert (head.content_type, head.offset, head.closed) == ("text/plain", created.offset, False)
    assert head.ttl_seconds == 60
    await handle.close()
    await handle.close()
    assert (await handle.head()).closed
    await handle.delete()
    for call in handle.head, handle.close, handle.delete:
        assert await kind_of(call()) == "not-found"


@served
async def test_a_stream_may_be_born_closed_and_with_a_deadline(server):
    await server.handle().create("text/plain", b"all", closed=True, expires_at=LATER)
    head = await server.handle().head()
    assert (head.closed, head.expires_at, await server.read()) == (True, LATER, b"all")


@pytest.mark.parametrize("mishap", [None, "answer lost"])
@pytest.mark.parametrize("source", [URL, f"{URL}/旅%20行?signature=1"])
@served
async def test_a_fork_holds_its_source_up_to_the_cut_and_its_content_once(server, mishap, source):
    await server.handle(source).create("text/plain", b"abc")
    server.mishaps = [mishap]
    await server.handle(FORK).fork_from(source, b"!")
    assert (await server.read(FORK), await server.read(source)) == (b"abc!", b"abc")


@served
async def test_a_fork_may_cut_inside_an_append(server):
    start = (await server.handle().create("application/json")).offset
    await server.send("POST", URL, {"content-type": "application/json"}, b"[1,2,3]")
    await server.handle(FORK).fork_from(URL, b"[9]", offset=start, sub_offset=2, closed=True)
    assert await collect(JsonReader(int, FORK, transport=server)) == [1, 2, 9]
    assert await kind_of(server.handle(f"{FORK}2").fork_from(f"{URL}/none")) == "not-found"


@simulated
async def test_a_close_needs_the_servers_word_that_the_stream_is_closed():
    await StreamHandle(URL, transport=Script((409, {"stream-closed": "true"}))).close()
    assert await kind_of(StreamHandle(URL, transport=Script((204,))).close()) == "protocol-error"


@simulated
async def test_a_head_tells_a_cancel_and_refuses_a_malformed_expiry():
    ended = {"stream-next-offset": "1", "stream-closed": "true", "stream-cancelled": "true"}
    handle = StreamHandle(URL, transport=Script((200, ended), (200, ended | {"stream-ttl": "x"})))
    assert (await handle.head()).cancelled
    assert await kind_of(handle.head()) == "protocol-error"
