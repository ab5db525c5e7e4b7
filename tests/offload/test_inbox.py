"""The inbox stands in for the SDK's own channel, and a handler must not be able to tell."""

import asyncio

import pytest

from tests.support import simulated
from wavetank.search.catalog import select
from wavetank.search.runner import Runner
from wavetank.systems.restate import sdk
from wavetank.systems.restate.inbox import Inbox


@pytest.mark.parametrize("name", ["offload/crashes", "offload/slow-archive", "offload/operator"])
def test_the_sdks_own_channel_gives_the_same_traces(name, monkeypatch):
    def behind_middleware(code):
        app = new_app(code)
        return lambda scope, receive, send: app(scope, lambda: receive(), send)

    def digests():
        return [Runner(scenario).run_seed(seed).digest() for seed in range(6)]

    [scenario], new_app = select([name]), sdk.new_app
    # The calls that a pause holds up go on in one instant, in an order that each hop affects.
    scenario = scenario.with_changes(faults=scenario.document.faults | {"endpoint-pause": 0})
    with_the_inbox = digests()
    monkeypatch.setattr(sdk, "new_app", behind_middleware)
    assert digests() == with_the_inbox


@pytest.mark.parametrize("is_woken_first", [False, True])
@simulated
async def test_a_cancelled_reader_leaves_the_message_to_the_next(is_woken_first):
    inbox = Inbox(asyncio.get_running_loop())
    first, second = asyncio.create_task(inbox()), asyncio.create_task(inbox())
    await asyncio.sleep(0)
    if is_woken_first:
        inbox.put(b"frame")
        first.cancel()
    else:
        first.cancel()
        inbox.put(b"frame")
    assert (await second)["body"] == b"frame"


@simulated
async def test_a_disconnect_comes_after_what_had_arrived_and_closes_the_input():
    inbox = Inbox(asyncio.get_running_loop())
    closed = asyncio.create_task(inbox.block_until_http_input_closed())
    inbox.put(b"frame")
    await asyncio.sleep(1)
    assert not closed.done()
    inbox.disconnect()
    await closed
    types = [(await inbox())["type"] for _ in range(3)]
    assert types == ["http.request", "http.disconnect", "http.disconnect"]
