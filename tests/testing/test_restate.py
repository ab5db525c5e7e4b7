"""A user's own tests of a Restate application."""

import asyncio
import contextlib
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import restate
from hypothesis import Phase, settings
from hypothesis.stateful import invariant, rule, run_state_machine_as_test
from restate.client import Client

import wavetank
from tests.testing import restate_apps as apps
from wavetank.errors import BadInput
from wavetank.gate import pins
from wavetank.gate.config import Config

EXAMPLES = Path(__file__).parents[2] / "examples"
JSON = {"content-type": "application/json"}
SYSTEM = wavetank.Restate(apps.app)

once = wavetank.simulation(SYSTEM, faults={}, seeds=1)
under_faults = wavetank.simulation(SYSTEM, seeds=25)


async def send(sim, path):
    return (await sim.http.post(f"{path}/send")).json()["invocationId"]


async def until_answered(sim, path, **options):
    for _ in range(100):
        with contextlib.suppress(httpx.TransportError):
            return await sim.http.post(path, timeout=3, **options)
        await asyncio.sleep(1)
    raise TimeoutError


def story_of(failure):
    return "\n".join(f"{line.node} {line.what} {line.result}" for line in failure.story)


def test_the_saga_loses_a_refund_until_it_is_repaired(project):
    for name in "saga.py", "test_saga.py":
        project.write(name, (EXAMPLES / name).read_text())
    found = project.run("PYTHONHASHSEED=0 pytest test_saga.py --wavetank-seeds 30")
    assert "1 failed, 1 passed" in found.text
    assert found.text.count("<- fault") == 1
    assert "after its effect, 3 times" in found.text
    [replay] = found.commands
    assert "[Checkout]" in replay
    assert "only pytest can set" in project.run(f"wavetank pin {replay.rpartition('=')[2]}").text
    assert "after its effect, 3 times" in project.run(replay).text
    project.write("saga.py", (EXAMPLES / "saga.py").read_text().replace("if is_charged", "if True"))
    assert project.run(replay).status == 0


def test_a_failure_can_be_pinned(project, monkeypatch):
    project.write("saga.py", (EXAMPLES / "saga.py").read_text())
    project.write(
        "test_pinned.py",
        """
        import wavetank
        from saga import app, create_bank

        @wavetank.simulation({"restate": wavetank.Restate(app), "bank.example": create_bank})
        async def test_paid(sim):
            answer = await sim.http.post("/Checkout/buy", json="2B")
            assert (await sim.http.get("https://bank.example")).json() == answer.is_success
        """,
    )
    found = project.run("PYTHONHASHSEED=0 pytest test_pinned.py --wavetank-seeds 30")
    file = re.search(r"wavetank replay (\S+)", found.text)[1]
    monkeypatch.chdir(project.folder)
    config = Config()
    pins.add(config, Path(file))
    [(check, found)] = pins.check(config, Path("out"))
    assert check.verdict == "fail"
    assert "after its effect" in found.failure.render()


def test_importing_wavetank_does_not_import_the_sdk():
    code = "import sys, wavetank.testing.plugin; sys.exit('restate' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@under_faults
async def test_the_default_faults_need_no_retry_in_the_test(sim):
    async with restate.create_client(sim.url) as client:
        assert [await client.object_call(apps.add, "a", None) for _ in range(3)] == [1, 2, 3]
    assert await sim.state("Counter", "a") == {"count": 3}


@pytest.mark.parametrize("service", [apps.counter])
@wavetank.simulation(wavetank.Restate(lambda service: [service]), faults={}, seeds=1)
async def test_a_function_gets_the_parameters_of_the_test(sim, service):
    assert (await sim.http.post("/Counter/a/add")).json() == 1


@under_faults
async def test_calm_waits_for_what_was_sent(sim):
    for _ in range(3):
        await send(sim, "/Counter/a/add")
    await sim.calm()
    assert await sim.state("Counter", "a") == {"count": 3}


@pytest.mark.parametrize("fault", ["drop", "duplicate", "disconnect", "server-crash", "cut"])
def test_a_fault_at_the_ingress_doubles_a_call_that_has_no_key(fault, failure_of):
    @wavetank.simulation(SYSTEM, faults={fault: 0.2}, seeds=30)
    async def adds(sim, headers):
        await until_answered(sim, "/Counter/a/add", headers=headers)
        await sim.calm()
        assert await sim.state("Counter", "a") == {"count": 1}

    assert [each.kind for each in failure_of(adds, {}).plan.faults] == [fault]
    adds({"idempotency-key": "k"})


@under_faults
async def test_a_handler_reaches_the_ingress(sim):
    assert (await sim.http.post("/Jobs/resolves_its_own")).json() == "resolved"


def test_a_story_names_an_invocation_that_a_handler_made_over_http(failure_of):
    @under_faults
    async def counts(sim):
        await sim.http.post("/Jobs/counts_over_http")
        assert await sim.state("Counter", "a") == {"count": 1}

    story = story_of(failure_of(counts))
    assert "sends POST 127.0.0.1:8080/Counter/a/add\nrestate add of Counter/a set count" in story


HOSTS = {"restate.test": SYSTEM, "approvals.example": apps.create_approvals}


def test_an_outside_host_calls_back_and_takes_faults():
    struck = set()

    @wavetank.simulation(HOSTS, faults={"drop": 0.1, "server-crash": 0.03}, seeds=30)
    async def asks(sim):
        answer = await until_answered(sim, "/Jobs/asks_outside", headers={"idempotency-key": "k"})
        assert answer.json() == "approved"
        struck.update(event.node for event in sim.system.world.events if event.kind == "fault")

    asks()
    assert struck == {"network", "restate", "approvals.example"}


@once
async def test_a_cancel_lets_a_handler_clean_up_and_a_kill_does_not(sim):
    for key, end, step in ("a", sim.cancel, "released"), ("b", sim.kill, "holding"):
        invocation = await send(sim, f"/Counter/{key}/hold")
        await sim.calm()
        assert await end(invocation)
        assert (await sim.http.get(f"/restate/attach/{invocation}")).status_code == 409
        assert await sim.state("Counter", key) == {"step": step}
        assert not await end(invocation)


@once
async def test_a_paused_invocation_keeps_its_lock_until_it_is_resumed(sim):
    held = await Client(sim.http).object_send(apps.hold, "a", None)
    queued = await send(sim, "/Counter/a/add")
    assert not await sim.pause(queued)
    assert await sim.pause(held)
    await asyncio.sleep(7_200)
    assert (await sim.http.get(f"/restate/output/{queued}")).status_code == 470
    assert await sim.resume(held)
    assert (await sim.http.get(f"/restate/attach/{queued}")).json() == 1
    assert not await sim.resume(held)


@once
async def test_state_that_is_not_json_and_state_that_is_absent(sim):
    await sim.http.post("/Counter/a/keep_bytes")
    assert await sim.state("Counter", "a") == {"raw": b"\xff"}
    assert await sim.state("Counter", "b") == {}


@wavetank.simulation(SYSTEM, faults={"endpoint-crash": 0.1}, seeds=3)
async def test_work_that_rightly_never_ends_is_no_failure(sim):
    await send(sim, "/Jobs/ticks")
    await send(sim, "/Jobs/waits_for_nobody")


@once
async def test_a_test_can_wait_for_weeks(sim):
    await sim.http.post("/Counter/a/add/send?delay=30d")
    await asyncio.sleep(29 * 86_400)
    assert await sim.state("Counter", "a") == {}
    await asyncio.sleep(2 * 86_400)
    assert await sim.state("Counter", "a") == {"count": 1}


@once
async def test_a_terminal_error_is_a_result(sim):
    assert (await sim.http.post("/Jobs/declines", json=1)).status_code == 500


@pytest.mark.parametrize(
    ("path", "invariant", "evidence"),
    [
        ("/Jobs/always_raises", "assertion", 'raise KeyError("price")'),
        ("/Jobs/waits_for_nobody", "assertion", "#1 waits for an awakeable"),
        ("/Counter/a/hold", "assertion", "#1 waits for its sleep"),
        ("/Jobs/hands_on", "eventually-delivered", 'raise KeyError("price")'),
        ("/Counter/a/call_itself/send", "eventually-delivered", "waits for the lock of Counter/a"),
    ],
)
def test_an_invocation_that_does_not_end_is_explained(path, invariant, evidence, failure_of):
    @once
    async def calls(sim):
        await sim.http.post(path)

    failure = failure_of(calls)
    assert failure.invariant == invariant
    assert evidence in failure.evidence


def test_a_mismatch_fails_the_test_although_a_retry_gets_past_it(failure_of):
    @under_faults
    async def tosses(sim):
        assert (await sim.http.post("/Jobs/tosses_a_coin")).is_success

    failure = failure_of(tosses)
    assert (failure.invariant, len(failure.plan.faults)) == ("replay-matches-journal", 1)
    assert "random.choice" in failure.evidence


@pytest.mark.parametrize(
    ("body", "doubt"),
    [
        (lambda sim: asyncio.sleep(1), "no operation succeeded"),
        (lambda sim: sim.state("Counter", "a"), "no operation succeeded"),
        (lambda sim: sim.http.post("/Countr/a/add"), "no operation succeeded"),
        (lambda sim: sim.http.post("/Jobs/declines", content="{", headers=JSON), "no operation"),
        (lambda sim: sim.http.get("/restate/health"), "eventually-delivered judged nothing"),
        (lambda sim: sim.http.post("/Jobs/waits_for_nobody", timeout=None), "for an awakeable"),
    ],
)
def test_a_test_that_gets_no_result_from_a_handler_does_not_pass(body, doubt):
    @once
    async def idles(sim):
        await body(sim)

    with pytest.raises(wavetank.Violated, match=f"INCONCLUSIVE .*{doubt}"):
        idles()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda sim: sim.cancel("inv_9"), "gives sim.cancel 'inv_9', which is not the id"),
        (lambda sim: sim.kill({"invocationId": "inv_1"}), "gives sim.kill {"),
        (lambda sim: sim.state("counter", "a"), 'did you mean "Counter"'),
        (lambda sim: sim.state("Jobs", "a"), 'unknown object or workflow "Jobs"'),
        (lambda sim: sim.state("Counter", 1), "the key 1, which is not a string"),
        (lambda sim: sim.http.post("/Jobs/hides_a_refusal"), "mail.example, which is not in"),
        (lambda sim: sim.http.post("/restate/lookup"), "has no lookup route"),
        (lambda sim: sim.http.get("/restate/status/inv_1"), "has no status route"),
        (lambda sim: sim.http.get("/restate/invocation/inv_1/status"), "has no status route"),
        (lambda sim: sim.http.post("/restate/scope/s/call/Jobs/ticks"), "has no scopes"),
        (lambda sim: sim.http.get("http://localhost:9070/services"), "has no admin API"),
    ],
)
def test_a_refusal_cannot_be_swallowed(mistake, message):
    @once
    async def swallows(sim):
        await sim.http.post("/Counter/a/add")
        with contextlib.suppress(BaseException):
            await mistake(sim)

    with pytest.raises(BadInput, match=message):
        swallows()


def test_a_system_with_no_restate_says_so():
    @wavetank.simulation(faults={}, seeds=1)
    async def reads(sim):
        await sim.state("Counter", "a")

    with pytest.raises(BadInput, match=r"test_restate.py:\d+ calls sim.state, but .* no Restate"):
        reads()


@pytest.mark.parametrize(
    ("system", "message"),
    [
        (lambda: apps.app, r"write wavetank.Restate\(app\)"),
        (lambda: {"shop.test": [apps.counter]}, r"write wavetank.Restate\(app\)"),
        (lambda: wavetank.Restate("app.py:app"), "and not 'app.py:app'"),
        (lambda: wavetank.Restate([]), r"and not \[\]"),
        (lambda: wavetank.Restate(lambda: None), "returns None, which is no Restate application"),
        (lambda: {"a.test": SYSTEM, "b.test": SYSTEM}, "one Restate server"),
        (lambda: {"a.test": SYSTEM, "endpoint": apps.create_approvals}, "is a node of Restate"),
    ],
)
def test_a_mistaken_system(system, message):
    async def nothing(sim):
        pass

    with pytest.raises(BadInput, match=message):
        wavetank.simulation(system(), seeds=1)(nothing)()


@pytest.mark.parametrize("headers", [{}, {"idempotency-key": "k"}])
def test_a_machine(headers):
    class Counting(wavetank.Machine):
        system = SYSTEM
        faults = ("drop",)
        count = 0

        @rule()
        async def add(self):
            self.count += 1
            keys = {name: f"{value}{self.count}" for name, value in headers.items()}
            await until_answered(self.sim, "/Counter/a/add", headers=keys)

        @invariant()
        async def none_is_doubled(self):
            assert (await self.sim.state("Counter", "a")).get("count", 0) == self.count

    quick = settings(max_examples=20, stateful_step_count=6, phases=[Phase.generate, Phase.shrink])
    if headers:
        run_state_machine_as_test(Counting, settings=quick)
        return
    with pytest.raises(AssertionError, match="2 == 1") as raised:
        run_state_machine_as_test(Counting, settings=quick)
    assert "loses the 200" in "\n".join(raised.value.__notes__)


def test_a_machine_is_judged_by_what_it_leaves():
    class Deadlocking(wavetank.Machine):
        system = SYSTEM
        faults = ()

        @rule()
        async def call_itself(self):
            await send(self.sim, "/Counter/a/call_itself")

    quick = settings(stateful_step_count=2, phases=[Phase.generate])
    with pytest.raises(wavetank.Violated, match="eventually-delivered\nA deadlock"):
        run_state_machine_as_test(Deadlocking, settings=quick)
