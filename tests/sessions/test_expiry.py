"""The runtime's TTL, in simulated time."""

import asyncio

import httpx
import pytest

from tests.sessions.calls import INBOX, OUTBOX, SESSION
from tests.support import simulated
from wavetank_impl.sessions import SessionServer
from wavetank_impl.sessions.example import pipe


@pytest.mark.parametrize(
    ("method", "path", "used_at", "ends_at"),
    [
        ("GET", SESSION, 50, 150),
        ("GET", OUTBOX, 50, 150),
        ("POST", INBOX, 50, 150),
        ("GET", SESSION, 11, 111),
        ("GET", SESSION, 9, 100),
        ("POST", INBOX, 9, 100),
        ("HEAD", SESSION, 50, 100),
        ("HEAD", OUTBOX, 50, 100),
        ("PUT", INBOX, 50, 100),
    ],
)
@simulated
async def test_what_refreshes_a_ttl(method, path, used_at, ends_at):
    server = SessionServer([pipe], transport=object())
    await server.start()
    http = httpx.AsyncClient(
        transport=httpx.ASGITransport(server), base_url="http://host", headers={"stream-ttl": "100"}
    )
    await http.put(SESSION)
    await asyncio.sleep(used_at)
    assert (await http.request(method, path, json="a" if method == "POST" else None)).is_success
    await asyncio.sleep(ends_at - used_at - 0.5)
    before = await http.head(SESSION)
    await asyncio.sleep(1)
    assert (before.status_code, (await http.head(SESSION)).status_code) == (200, 404)
    await server.stop()
