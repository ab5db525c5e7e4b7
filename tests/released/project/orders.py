"""A user's tests, which both fail. The file's name keeps them out of our own suite."""

import contextlib

import httpx
from hypothesis import given, settings

import wavetank


async def until_answered(request, *arguments, **options):
    for _ in range(100):
        with contextlib.suppress(httpx.TransportError):
            return await request(*arguments, **options)
    raise TimeoutError


@wavetank.simulation(faults={"drop": 0.2}, seeds=50)
async def test_a_bare_retry_orders_once(sim):
    await until_answered(sim.http.put, "/orders", headers={"content-type": "application/json"})
    await until_answered(sim.http.post, "/orders", json="one pizza")
    await sim.calm()
    assert (await sim.http.get("/orders")).json() == ["one pizza"]


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(wavetank.plans("offload/operator", handlers="original"))
def test_drawn_plans(plan):
    wavetank.simulate(plan)
