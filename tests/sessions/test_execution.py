import asyncio
import shutil
import subprocess
import uuid
from pathlib import Path

import httpx
import pytest

from tests.servers import ours
from tests.sessions.calls import CLOSE, INBOX, JSON, OUTBOX, in_fork, to_the_end
from wavetank.protocols.sessions.system import TOKEN
from wavetank.search.catalog import select
from wavetank.search.runner import Runner
from wavetank_impl.sessions import Agent, Stream, durably
from wavetank_impl.streams import DurableStreamError, JsonWriter

SESSION = "/a/m/invocations/s"
INPUT, RESULT = f"{SESSION}/streams/input", f"{SESSION}/streams/$result"


def agent_of(function):
    agent = Agent("/a")
    agent.method("/m")(function)
    return agent


def test_an_agent_gets_the_text_of_an_error_that_a_released_journal_holds(host):
    async def report() -> Stream[str]:
        try:
            await JsonWriter(int, "https://peer.test/s").append([])
        except DurableStreamError as error:
            yield f"{error} | {error.url}"

    http = host(agent_of(report))
    http("PUT", SESSION)
    [told] = to_the_end(http, RESULT).json()
    text, url = told.split(" | ")
    assert (url, url in text, text.startswith("invalid-request")) == (
        "https://peer.test/s",
        False,
        True,
    )


def test_replay_repeats_no_action_and_keeps_the_order_of_a_race(host):
    done = []

    async def act(name):
        done.append(name)
        await asyncio.sleep(0.02 * (name == "slow"))
        return uuid.uuid4().hex

    async def race(input: Stream[int]) -> Stream[list[str]]:
        seen = []

        async def note(name):
            seen.append(await durably(name, lambda: act(name), str))

        await asyncio.gather(note("slow"), note("fast"), asyncio.sleep(0.01))
        async for _ in input:
            yield seen

    http = host(agent_of(race))
    http("POST", INPUT, b"1", **JSON)
    http("GET", f"{RESULT}?live=long-poll&offset=-1")
    http.restart()
    http("POST", INPUT, b"2", **JSON, **CLOSE)
    before, after = to_the_end(http, RESULT).json()
    assert (before, len(before), done) == (after, 2, ["slow", "fast"])


def test_a_timeout_is_journaled(host):
    async def impatient(input: Stream[int]) -> Stream[str]:
        waiting = asyncio.ensure_future(anext(input))
        yield "in time" if (await asyncio.wait([waiting], timeout=0.01))[0] else "late"
        yield f"then {await waiting}"

    http = host(agent_of(impatient))
    http("PUT", SESSION)
    http("GET", f"{RESULT}?live=long-poll&offset=-1")
    http.restart()
    http("POST", INPUT, b"7", **JSON)
    assert to_the_end(http, RESULT).json() == ["late", "then 7"]


def test_a_cancel_does_not_interrupt_the_agent(host):
    log, may_go_on = [], asyncio.Event()

    async def stubborn() -> Stream[int]:
        yield 1
        await durably("wait", may_go_on.wait)
        log.append("went on")
        try:
            yield 2
        finally:
            log.append("closed where it yields")

    http = host(agent_of(stubborn))
    http("PUT", SESSION)
    http("GET", f"{RESULT}?live=long-poll&offset=-1")
    assert [http("DELETE", SESSION).status_code for _ in range(2)] == [204, 204]
    assert log == []
    may_go_on.set()
    for _ in range(1_000):
        http.wait(0.01 * (len(log) < 2))
    result = http("GET", RESULT)
    assert log == ["went on", "closed where it yields"]
    assert (result.json(), result.headers["stream-cancelled"]) == ([1], "true")


@pytest.mark.parametrize("fault", ["raises", "wrong type", "thread"])
def test_a_failure_is_no_clean_end(host, fault):
    async def failing() -> Stream[int]:
        yield 1
        if fault == "thread":
            await asyncio.to_thread(print)
        yield "text" if fault == "wrong type" else 1 // 0

    http = host(agent_of(failing))
    http("PUT", SESSION)
    result = to_the_end(http, RESULT)
    assert (result.json(), result.headers["stream-cancelled"]) == ([1], "true")


def test_code_that_no_longer_fits_its_journal_changes_nothing(host, caplog):
    async def old(input: Stream[int]) -> Stream[int]:
        async for item in input:
            yield item

    async def new(input: Stream[int]) -> Stream[int]:
        await asyncio.sleep(0.001)
        yield 0

    http = host(agent_of(old))
    http("POST", INPUT, b"1", **JSON)
    http("GET", f"{RESULT}?live=long-poll&offset=-1")
    http.stop()
    http = host(agent_of(new))
    http("POST", INPUT, b"2", **JSON, **CLOSE)
    http.stop()
    assert "no longer fits its journal" in caplog.text
    assert to_the_end(host(agent_of(old)), RESULT).json() == [1, 2]


def test_a_secret_reaches_no_trace_or_history():
    trial = Runner(select(["sessions/copy"])[0]).run_seed(1)
    assert any(
        getattr(each, "client", "").startswith("/workers") for each in trial.findings.history
    )
    assert TOKEN not in repr((trial.events, trial.findings))


def test_a_journal_of_format_1_carries_on(host, tmp_path):
    shutil.copy(Path(__file__).parent / "format-1/streams.log", tmp_path)
    http = host()
    for inbox, outbox, before in (INBOX, OUTBOX, "AB"), (in_fork(INBOX), in_fork(OUTBOX), "A"):
        http("POST", inbox, b'"z"', **JSON, **CLOSE)
        assert to_the_end(http, outbox).json() == [*before, "Z"]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_session_of_a_users_agent_survives_kill_9(tmp_path):
    (tmp_path / "my.py").write_text(
        "from wavetank_impl.sessions import Agent, Stream\n"
        "agent = Agent('/a')\n"
        "@agent.method('/m')\n"
        "async def total(input: Stream[int]) -> Stream[int]:\n"
        "    total = 0\n"
        "    async for number in input:\n"
        "        yield (total := total + number)\n"
    )
    options = "--app", f"{tmp_path}/my.py:agent", "--data", tmp_path / "data"
    for body, header in ("[1,2]", "Accept: */*"), ("4", "Stream-Closed: true"):
        with ours(tmp_path, "sessions", *options) as server:
            curl = ["curl", "-fsS", "--noproxy", "*", "-H", "Content-Type: application/json"]
            subprocess.run([*curl, "-H", header, "-d", body, server.url + INPUT], check=True)
    with (
        ours(tmp_path, "sessions", *options) as server,
        httpx.Client(base_url=server.url) as client,
    ):
        assert to_the_end(client.request, RESULT).json() == [1, 3, 7]


def test_a_replay_that_gives_another_item_goes_no_further(host, caplog):
    async def tagged(input: Stream[int]) -> Stream[str]:
        async for item in input:
            yield f"{tags[0]} {item}"

    tags = ["first"]
    http = host(agent_of(tagged))
    http("POST", INPUT, b"1", **JSON)
    http("GET", f"{RESULT}?live=long-poll&offset=-1")
    tags[0] = "second"
    http.restart()
    http("POST", INPUT, b"2", **JSON, **CLOSE)
    assert "no longer fits its journal" in caplog.text
    tags[0] = "first"
    http.restart()
    assert to_the_end(http, RESULT).json() == ["first 1", "first 2"]
