"""A long test comes out as a few steps, and these are of a real run."""

import asyncio

import pytest

import wavetank
from tests.testing.apps import application, notes, orders, retried


def told(failure):
    return [step.topic.partition(" #")[0] for step in failure.plan.steps]


def test_irrelevant_requests_and_the_faults_among_them_go(failure_of):
    @wavetank.simulation(orders, faults={"drop": 0.2}, seeds=10)
    async def test(sim):
        for number in range(50):
            await retried(sim.http.get, f"/menu/{number}")
            if number == 25:
                await retried(sim.http.post, "/orders", json="pizza")
        await sim.calm()
        assert (await sim.http.get("/orders")).json() == ["pizza"]

    failure = failure_of(test)
    assert [fault.at for fault in failure.plan.faults] == ["POST /orders #27: reply"]
    assert told(failure) == ["POST /orders", "POST /orders", "GET /orders"]
    assert len(failure.story) <= 7


def test_a_write_that_was_lost_stays_in_the_story(failure_of):
    @wavetank.simulation(notes, faults={"server-crash": 0.1}, seeds=10)
    async def test(sim):
        for number in range(20):
            await retried(sim.http.put, f"/other/{number}", json=number)
        await asyncio.sleep(1)
        await retried(sim.http.put, "/note", json="hello")
        await sim.calm()
        assert (await sim.http.get("/note")).json() == "hello"

    assert told(failure_of(test)) == ["PUT /note", "GET /note"]


def test_so_does_one_that_is_lost_with_no_fault(failure_of):
    async def forget(method, path, body):
        pass

    @wavetank.simulation(lambda: application(forget), faults={}, seeds=1)
    async def test(sim):
        for name in [*range(20), "note", *range(20, 40)]:
            await sim.http.put(f"/{name}", json="hello")
        assert (await sim.http.get("/note")).json() == "hello"

    assert told(failure_of(test)) == ["PUT /note", "GET /note"]


@pytest.mark.parametrize("room", [3, 10])
def test_requests_that_lead_to_the_failure_stay(failure_of, room):
    def cache():
        kept = []

        async def handle(method, path, body):
            if path.startswith("/fill"):
                kept.append(path)
            return len(kept) < room

        return application(handle)

    @wavetank.simulation(cache, faults={}, seeds=1)
    async def test(sim):
        for number in range(30):
            await sim.http.get(f"/idle/{number}")
        for number in range(room):
            await sim.http.get(f"/fill/{number}")
        assert (await sim.http.get("/room")).json()

    assert told(failure_of(test)) == [*(f"GET /fill/{n}" for n in range(room)), "GET /room"]
