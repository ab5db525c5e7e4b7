"""pytest examples/test_example.py. The last test fails, to show what that looks like."""

import contextlib

import httpx
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule

import wavetank
from wavetank_impl.streams import JsonWriter, Retry

JSON = {"content-type": "application/json"}


def test_a_stock_scenario():
    wavetank.check("streams/producers", seeds=30)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(wavetank.plans("streams/close"))
def test_an_invariant_of_my_own_on_drawn_plans(plan):
    history = wavetank.simulate(plan)
    assert all(getattr(operation, "status", None) != 500 for operation in history)


async def until_answered(request, *arguments, **options):
    for _ in range(100):
        with contextlib.suppress(httpx.TransportError):
            return await request(*arguments, **options)
    raise TimeoutError


@wavetank.simulation(faults={"drop": 0.2, "duplicate": 0.2}, seeds=50)
async def test_a_producer_orders_once(sim):
    await until_answered(sim.http.put, "/orders", headers=JSON)
    writer = JsonWriter(str, f"{sim.url}/orders", transport=sim.transport, retry=Retry(retries=99))
    await writer.append(["one pizza"])
    await sim.calm()
    assert (await sim.http.get("/orders")).json() == ["one pizza"]


@settings(max_examples=10, stateful_step_count=15, derandomize=True)
class Orders(wavetank.Machine):
    faults = ("drop", "server-crash")

    @initialize()
    async def open_shop(self):
        await self.sim.http.put("/orders", headers=JSON)
        url, transport = f"{self.sim.url}/orders", self.sim.transport
        self.writer = JsonWriter(str, url, transport=transport, retry=Retry(retries=99))
        self.ordered = []

    @rule(meal=st.sampled_from(["pizza", "soup"]))
    async def order(self, meal):
        await self.writer.append([meal])
        self.ordered.append(meal)

    @invariant()
    async def each_order_is_there_once(self):
        assert (await self.sim.http.get("/orders")).json() == self.ordered


TestOrders = Orders.TestCase


@wavetank.simulation(faults={"drop": 0.2}, seeds=50)
async def test_a_bare_retry_orders_once(sim):
    await until_answered(sim.http.put, "/orders", headers=JSON)
    await until_answered(sim.http.post, "/orders", json="one pizza")
    await sim.calm()
    assert (await sim.http.get("/orders")).json() == ["one pizza"]
