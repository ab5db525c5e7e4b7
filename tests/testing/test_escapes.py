"""No failed assertion is lost, and no exception passes."""

import asyncio
import contextlib

import anyio
import httpx
import pytest

import wavetank
from tests.testing.apps import application, orders
from wavetank.errors import BadInput

calmly = wavetank.simulation(orders, faults={}, seeds=1)


async def wrong(sim):
    assert (await sim.http.get("/orders")).json() == ["pizza"], "no pizza"


async def unawaited(sim):
    task = asyncio.create_task(wrong(sim))
    await asyncio.sleep(1)
    assert task.done()


async def left_behind(sim):
    await sim.http.get("/orders")
    sim.task = asyncio.create_task(wrong(sim))


async def cancelled_in_finally(sim):
    task = asyncio.create_task(wrong(sim))
    try:
        await asyncio.sleep(1)
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def suppressed(sim):
    with contextlib.suppress(Exception):
        await asyncio.create_task(wrong(sim))


async def second_in_a_gather(sim):
    with contextlib.suppress(httpx.TransportError):
        await asyncio.gather(sim.http.get("/orders", timeout=0.0001), wrong(sim))


async def replaced_in_finally(sim):
    try:
        await wrong(sim)
    finally:
        await sim.http.get("/orders", timeout=0.0001)


async def replaced_and_then_handled(sim):
    with contextlib.suppress(httpx.TransportError):
        await replaced_in_finally(sim)


async def in_a_task_group(sim):
    async with anyio.create_task_group() as group:
        group.start_soon(wrong, sim)


async def in_a_callback(sim):
    def check():
        raise AssertionError("no pizza")

    asyncio.get_running_loop().call_soon(check)
    await sim.http.get("/orders")


async def in_a_thread(sim):
    def check():
        raise AssertionError("no pizza")

    asyncio.get_running_loop().run_in_executor(None, check).add_done_callback(
        lambda done: done.exception()
    )
    await sim.http.get("/orders")


async def by_pytest(sim):
    pytest.fail("no pizza")


@pytest.mark.parametrize(
    "test",
    [
        *(unawaited, left_behind, cancelled_in_finally, suppressed, second_in_a_gather),
        *(replaced_in_finally, replaced_and_then_handled, in_a_task_group, in_a_callback),
        *(in_a_thread, by_pytest),
    ],
)
def test_an_assertion_is_found_with_its_line(failure_of, test):
    failure = failure_of(calmly(test))
    assert failure.headline == "no pizza"
    assert "test_escapes.py:" in failure.evidence
    assert '"no pizza"' in failure.evidence


def test_an_assertion_that_is_caught_by_name_is_forgiven():
    @calmly
    async def polls(sim):
        for _ in range(3):
            try:
                return await asyncio.wait_for(wrong(sim), 1)
            except AssertionError:
                with contextlib.suppress(httpx.TransportError):
                    await sim.http.post("/orders", json="pizza", timeout=0.0015)
        raise TimeoutError

    polls()


def test_an_unhandled_timeout_is_told_with_its_line_and_its_fault(failure_of):
    @wavetank.simulation(orders, faults={"drop": 0.5}, seeds=5)
    async def test(sim):
        await sim.http.get("/orders")

    failure = failure_of(test)
    assert failure.headline.startswith("Nothing handles ReadTimeout")
    assert failure.evidence.endswith('await sim.http.get("/orders")')
    assert [line.what for line in failure.story if line.fault] == ["GET /orders #1"]


def test_any_exception_of_a_task_that_is_only_cancelled_fails(failure_of):
    async def broken():
        raise KeyError("pizza")

    @calmly
    async def test(sim):
        task = asyncio.create_task(broken())
        await sim.http.get("/orders")
        task.cancel()

    assert failure_of(test).headline == "Nothing handles KeyError: 'pizza'"


def test_a_cancelled_test_does_not_pass(failure_of):
    @calmly
    async def test(sim):
        await sim.http.get("/orders")
        (task := asyncio.create_task(asyncio.sleep(1))).cancel()
        await task

    assert failure_of(test).headline == "Nothing handles CancelledError"


def test_an_assertion_of_the_application_fails_and_its_other_exceptions_are_told(failure_of):
    async def handle(method, path, body):
        assert path != "/asserts", "in the handler"
        return {"/fine": 1}[path]

    @wavetank.simulation(lambda: application(handle), faults={}, seeds=1)
    async def test(sim, path):
        answer = await sim.http.get(path)
        await sim.http.get("/fine")
        assert path == "/asserts" or answer.status_code == 200

    assert failure_of(test, "/asserts").headline == "in the handler"
    assert "raises KeyError" in failure_of(test, "/raises").render()


def test_work_that_a_handler_does_after_its_answer_must_not_raise(failure_of):
    def create_app():
        async def app(scope, receive, send):
            await orders()(scope, receive, send)
            raise KeyError("mail")

        return app

    @wavetank.simulation(create_app, faults={}, seeds=1)
    async def test(sim):
        await sim.http.get("/orders")

    assert failure_of(test).headline == "Nothing handles KeyError: 'mail'"


def test_a_return_in_finally_is_refused():
    async def test(sim):
        try:
            await wrong(sim)
        finally:
            return  # noqa: B012

    with pytest.raises(BadInput, match="would discard a failed assertion"):
        calmly(test)


def test_a_skip_stays_a_skip():
    @calmly
    async def test(sim):
        pytest.skip("not today")

    with pytest.raises(pytest.skip.Exception):
        test()


def test_a_workload_of_the_users_loses_no_assertion_either(cli, project):
    project.write("own.toml", 'workload = "own.py:Pings"\nseeds = 1')
    project.write(
        "own.py",
        """
        import asyncio, wavetank

        class Node:
            async def ping(self):
                self.task = asyncio.create_task(self.audit())

            async def audit(self):
                assert False, "in the background"

        class One(wavetank.System):
            def start(self):
                self.serve("node", Node)

        class Always(wavetank.Check):
            name = "always"

            def judge(self, history):
                return self.held(1)

        class Pings(wavetank.Workload):
            talks_to, checks = One, (Always(),)

            def steps(self, random):
                return [wavetank.Step("client", 0, "ping", "p1")]

            async def perform(self, step):
                await self.system.call("node", "ping")
        """,
    )
    done = cli("run", "own.toml", "--jobs", 1)
    assert (done.status, 'own.py:9: assert False, "in the background"' in done.out) == (1, True)
