"""What `@wavetank.simulation` takes, and what it lets pass."""

import asyncio
import time

import anyio
import pytest

import wavetank
from tests.testing.apps import application, notes, orders, retried, shop
from wavetank.errors import BadInput


@pytest.fixture
def meal():
    return "pizza"


async def order_once(sim, meal="pizza", url="/orders"):
    await retried(sim.http.post, "/orders", json=meal)
    await sim.calm()
    assert (await sim.http.get(url)).json() == [meal]


@pytest.mark.parametrize("times", [1, 2])
@wavetank.simulation(orders, faults={"drop": 0.3}, seeds=5)
@pytest.mark.parametrize("is_idempotent", [True])
async def test_it_takes_fixtures_and_parameters_and_so_does_its_factory(
    meal, sim, times, is_idempotent
):
    for _ in range(times):
        await order_once(sim, meal)


@pytest.mark.anyio
class TestInAClass:
    @wavetank.simulation(wavetank.Asgi(lambda: orders(True)), faults={"drop": 0.3}, seeds=5)
    async def test_it_is_a_method(self, simulation, meal):
        assert isinstance(self, TestInAClass)
        await order_once(simulation, meal)


@wavetank.simulation(server=lambda: orders(True), seeds=60)
async def test_default_faults_that_cannot_strike_are_left_out(sim):
    await order_once(sim)


def test_applications_call_each_other(failure_of):
    hosts = {"shop.test": shop, "bank.test": wavetank.Asgi(orders)}

    @wavetank.simulation(hosts, faults={"drop": 0.3}, seeds=20)
    async def test(sim, is_idempotent):
        await order_once(sim, url="https://bank.test/orders")

    test(is_idempotent=True)
    story = failure_of(test, is_idempotent=False).render()
    assert "shop.test  POST /orders #1" in story
    assert "sends POST bank.test/orders" in story
    assert "GET bank.test/orders #" in story


class Counter:
    count = 0

    async def add(self):
        self.count += 1

    async def read(self):
        return self.count


class Counters(wavetank.System):
    def __init__(self):
        self.added = []  # each run must have its own

    def start(self):
        self.serve("counter", Counter)

    async def add(self):
        self.added.append(await self.call("counter", "add"))


@pytest.mark.parametrize("system", [Counters, Counters()], ids=["class", "instance"])
def test_any_system_is_called_through_its_nodes(failure_of, system):
    async def test(sim):
        await sim.system.add()
        await sim.calm()
        assert await sim.call("counter", "read") == len(sim.system.added)

    wavetank.simulation(system, faults={}, seeds=2)(test)()
    failure = failure_of(wavetank.simulation(system, faults={"duplicate": 0.5}, seeds=5)(test))
    assert [fault.at for fault in failure.plan.faults] == ["add counter #1: request"]


def test_a_handler_may_use_the_threads_of_anyio():
    async def handle(method, path, body):
        return await anyio.to_thread.run_sync(time.monotonic)

    @wavetank.simulation(lambda: application(handle), faults={}, seeds=1)
    async def test(sim):
        assert (await sim.http.get("/now")).json() < 1

    test()


@pytest.mark.parametrize(
    ("system", "faults", "message"),
    [
        (orders, {"eio": 0.5}, "cannot strike: eio"),
        (orders, {"server-crash": 0.5}, "cannot strike: server-crash"),
        (notes, {"power-loss": 0.5}, "cannot strike: power-loss"),
        (orders, {"kill": 0.5}, "cannot strike: kill"),
        (orders, {"stale-cache": 0.5}, "stale-cache never struck"),
    ],
)
def test_a_fault_that_does_not_strike_is_inconclusive(system, faults, message):
    @wavetank.simulation(system, faults=faults, seeds=3)
    async def test(sim):
        await sim.http.get("/orders")

    with pytest.raises(wavetank.Violated, match=f"INCONCLUSIVE test: {message}"):
        test()


async def idle(sim):
    pass


async def stuck(sim):
    await sim.http.get("/orders")
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("test", "message"), [(idle, "no operation succeeded"), (stuck, "does not end")]
)
def test_a_test_that_shows_nothing_does_not_pass(test, message):
    with pytest.raises(wavetank.Violated, match=f"INCONCLUSIVE.*{message}"):
        wavetank.simulation(orders, faults={}, seeds=1)(test)()


@pytest.mark.parametrize("system", [orders(), idle, {}, {"client": orders}, {"a": Counters}, 3])
def test_what_is_no_system_is_refused(system):
    with pytest.raises(BadInput):
        wavetank.simulation(system)


def test_each_call_in_a_test_has_a_result_folder(results):
    for steps in 5, 6:
        wavetank.simulation(orders, faults={"delay": steps / 10}, seeds=3)(order_once)()
    assert len(list(results.glob("*/result.json"))) == 2


def test_a_test_that_exits_is_refused():
    @wavetank.simulation(orders, faults={}, seeds=1)
    async def test(sim):
        await sim.http.get("/orders")
        raise SystemExit(0)

    with pytest.raises(BadInput, match="exits with status 0"):
        test()
