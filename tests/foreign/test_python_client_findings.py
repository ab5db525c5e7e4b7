"""What `streams/clients` finds in the official Python client, shown with no simulator."""

import asyncio

import httpx
import pytest
from durable_streams import AsyncDurableStream, DurableStreamError, stream

URL = "http://127.0.0.1/s"
EVENTS = b"".join(
    b'event: data\ndata: [%d]\n\nevent: control\ndata: {"streamNextOffset":"%d"}\n\n' % (n, n)
    for n in (1, 2)
)


@pytest.mark.parametrize(
    ("events", "items"),
    [(EVENTS, [1, 2]), (b"\xef\xbb\xbf" + EVENTS, [2]), (EVENTS.replace(b"\n", b"\r"), [])],
    ids=["plain", "byte-order-mark", "cr"],
)
def test_events_in_a_legal_form_are_dropped(events, items):
    answer = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=events)
    client = httpx.Client(transport=httpx.MockTransport(lambda _: answer))
    with client, stream(URL, live="sse", client=client) as response:
        assert list(response.iter_json()) == items


def test_an_append_that_waits_behind_a_failed_one_is_stranded():
    async def main():
        sent, is_under_way, may_answer = [], asyncio.Event(), asyncio.Event()

        async def refuse(request):
            sent.append(request.content)
            is_under_way.set()
            await may_answer.wait()
            return httpx.Response(503)

        async with httpx.AsyncClient(transport=httpx.MockTransport(refuse)) as client:
            writer = AsyncDurableStream(URL, content_type="text/plain", client=client)
            first = asyncio.create_task(writer.append("a"))
            await is_under_way.wait()
            second = asyncio.create_task(writer.append("b"))
            await asyncio.sleep(0)
            may_answer.set()
            with pytest.raises(DurableStreamError):
                await first
            done, _ = await asyncio.wait([second], timeout=0.1)
            assert (done, sent) == (set(), [b"a"])
            await asyncio.gather(second, writer.append("c"), return_exceptions=True)
            assert sent == [b"a", b"bc"]

    asyncio.run(main())
