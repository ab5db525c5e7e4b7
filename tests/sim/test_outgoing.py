"""Clients that the code under test makes itself."""

import asyncio
import contextvars
import ssl
import sys
import time
import urllib.request

import httpx
import httpx2
import pytest

from tests.support import scripted_world
from wavetank.sim.ambient import Unsupported
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.faults import Fault
from wavetank.sim.http import Http
from wavetank.sim.network import Network
from wavetank.sim.process import Process
from wavetank.sim.trace import current_topic

MADE_AT_IMPORT = httpx.AsyncClient()


async def bank(scope, receive, send):
    """Answers with the body, after as many seconds as the path says."""
    assert scope["type"] == "http"
    body = (await receive())["body"]
    await asyncio.sleep(float(scope["path"][1:] or 0))
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})


class Shop:
    def __init__(self, *script, host="bank.test"):
        self.world = scripted_world(*script)
        self.http = Http(Network(self.world))
        self.bank = AsgiServer(self.world, "bank", lambda: bank)
        self.http.serve(host, self.bank)
        self.process = Process(self.world, "shop")

    def run(self, work, seconds=60):
        async def as_a_call():
            current_topic.set("call")
            return await work()

        async def main():
            await asyncio.sleep(1)
            task = self.process.loop.create_task(as_a_call())
            await asyncio.sleep(seconds)
            return task.result() if task.get_loop().alive and task.done() else None

        return self.world.run(main())

    def at(self, seconds, strike, amount):
        self.world.clock.after(int((1 + seconds) * 1e6), strike, Fault("", "", 1, amount), "")


async def with_a_new_client(library, url):
    async with library.AsyncClient() as client:
        return await client.post(url, content=b"5")


async def in_a_thread(library, url):
    return await asyncio.to_thread(library.post, url, content=b"5")


async def on_the_loop(library, url):
    return library.post(url, content=b"5")


every_way = pytest.mark.parametrize("way", [with_a_new_client, in_a_thread, on_the_loop])
every_library = pytest.mark.parametrize("library", [httpx, httpx2])


@every_way
@every_library
def test_a_call_arrives_and_is_told_whatever_the_proxy(way, library, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.test")
    shop = Shop()
    assert shop.run(lambda: way(library, "http://me:secret@bank.test:81/0")).text == "5"
    told = [(e.node, e.topic, e.text) for e in shop.world.events if e.kind == "effect"]
    assert told == [("shop", "call", "sends POST bank.test:81/0"), ("shop", "call", "gets 200")]


@every_way
@every_library
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (("drop", "call: reply"), "ReadTimeout"),
        (("disconnect", "call: reply"), "ReadError"),
        (("cut", "call: body"), "ReadError"),
    ],
)
def test_a_fault_is_an_error_of_the_callers_library(way, library, fault, error):
    with pytest.raises(getattr(library, error)):
        Shop(fault).run(lambda: way(library, "https://bank.test"))


def test_a_client_from_before_the_run_serves_run_after_run():
    for _ in range(2):
        assert Shop().run(lambda: MADE_AT_IMPORT.get("https://bank.test")).status_code == 200


def test_new_clients_share_their_certificates(monkeypatch):
    Shop().run(lambda: on_the_loop(httpx, "https://bank.test"))
    monkeypatch.delattr(ssl, "create_default_context")
    assert Shop().run(lambda: on_the_loop(httpx, "https://bank.test")).text == "5"


def test_a_transport_retries_a_refused_connection():
    async def work():
        await asyncio.sleep(1)
        client = httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(retries=retries))
        return await client.get("https://bank.test")

    retries, shop = 4, Shop()
    shop.at(0.5, shop.bank.process.crash, 2_000)
    assert shop.run(work).status_code == 200
    retries, shop = 2, Shop()
    shop.at(0.5, shop.bank.process.crash, 2_000)
    with pytest.raises(httpx.ConnectError):
        shop.run(work)


def test_each_of_many_threads_ends_when_its_own_answer_comes():
    def call(seconds):
        began = time.monotonic()
        httpx.get(f"https://bank.test/{seconds}")
        return round(time.monotonic() - began, 2)

    waits = [number / 50 for number in range(200)]

    async def work():
        return await asyncio.gather(*(asyncio.to_thread(call, each) for each in waits))

    assert Shop().run(work) == waits


@pytest.mark.parametrize(("way", "ticks_at"), [(in_a_thread, 1), (on_the_loop, 3)])
def test_only_a_call_on_the_loop_holds_up_other_tasks(way, ticks_at):
    async def tick():
        await asyncio.sleep(1)
        return round(time.monotonic() - 1)

    async def work():
        ticked, _ = await asyncio.gather(tick(), way(httpx, "https://bank.test/3"))
        return ticked

    assert Shop().run(work) == ticks_at


@every_way
@pytest.mark.parametrize("ending", ["crash", "end of the run"])
def test_a_caller_that_dies_is_unwound_and_reaches_nothing_more(way, ending):
    shop, steps = Shop(), []

    async def work():
        try:
            await way(httpx, "https://bank.test/3")
            steps.append("answered")
        finally:
            steps.append(time.monotonic())
            httpx.get("https://bank.test")

    if ending == "crash":
        shop.at(1, shop.process.crash, 10)
    shop.run(work, seconds=60 if ending == "crash" else 1)
    assert steps == [2]
    assert [event.text for event in shop.world.events].count("GET") == 0


@every_way
def test_a_frozen_caller_hears_its_answer_afterwards(way):
    async def work():
        await way(httpx, "https://bank.test/1")
        return time.monotonic()

    shop = Shop()
    shop.at(0.5, shop.process.pause, 2_500)
    assert shop.run(work) == 4


@every_way
def test_the_hook_runs_in_the_callers_stack_and_context(way):
    shop, mark, heard = Shop(), contextvars.ContextVar("mark"), []

    def hear(*request):
        frame = sys._getframe()
        while frame.f_code.co_name != "post":
            frame = frame.f_back
        heard.append((*request, mark.get()))

    async def work():
        mark.set("inside")
        await way(httpx, "https://bank.test/0?a=b")

    shop.http.on_outgoing = hear
    shop.run(work)
    assert heard == [("POST", "https://bank.test/0?a=b", b"5", "inside")]


def test_a_host_with_a_port_answers_only_there():
    assert Shop(host="bank.test:443").run(lambda: on_the_loop(httpx, "https://bank.test")).text
    with pytest.raises(Unsupported, match=r"request to bank\.test:81, which is not"):
        Shop(host="bank.test:443").run(lambda: on_the_loop(httpx, "https://bank.test:81"))


def test_a_missing_host_is_named_with_the_line_and_the_cure():
    def charge():
        httpx.post("https://cards.test/charge")

    told = r'test_outgoing\.py:\d+ sends a request to cards\.test.*"cards\.test": a .*: httpx\.post'
    with pytest.raises(Unsupported, match=told):
        Shop().run(lambda: asyncio.to_thread(charge))


def test_another_client_is_refused_with_a_pointer_to_httpx():
    async def work():
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://bank.test")

    with pytest.raises(Unsupported, match=r"through urllib\.request \(only httpx is simulated"):
        Shop().run(work)
