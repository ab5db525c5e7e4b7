"""Stories of a user's own tests, in which no payload or rule says what the bug is."""

import sqlite3

import httpx
import restate

import wavetank
from tests.testing.apps import application, retried


def marked(failure):
    return [line for line in failure.story if line.harm]


def shop_that_sends(method):
    """It counts a retry twice in its memory, and tells a bank each time."""

    def create():
        placed = []

        async def handle(verb, path, body):
            if verb == "POST":
                async with httpx.AsyncClient() as client:
                    await retried(client.request, method, "http://bank.test/charges/7")
                placed.append(body)
            return len(placed)

        return application(handle)

    async def accept(method, path, body):
        pass

    return {"shop.test": create, "bank.test": lambda: application(accept)}


def orders_once(system):
    @wavetank.simulation(system, faults={"drop": 0.3}, seeds=30)
    async def test(sim):
        await retried(sim.http.post, "/orders", json="tea")
        await sim.calm()
        assert (await sim.http.get("/orders")).json() == 1

    return test


def test_a_repeated_request_is_blamed_only_if_its_method_is_not_idempotent(failure_of):
    [post] = marked(failure_of(orders_once(shop_that_sends("POST"))))
    assert post.result.endswith("sends POST bank.test/charges/7")
    put = failure_of(orders_once(shop_that_sends("PUT")))
    assert ("sends PUT" in put.render(), marked(put)) == (True, [])


def test_of_two_repeated_commits_both_are_shown_and_neither_is_blamed(failure_of):
    def create():
        db = sqlite3.connect("shop.db", isolation_level=None)
        db.execute("create table if not exists visits (who primary key)")
        db.execute("create table if not exists orders (item)")

        async def handle(method, path, body):
            if method == "POST":
                db.execute("insert or replace into visits values ('ann')")
                db.execute("insert into orders values (?)", [body])
            return db.execute("select count(*) from orders").fetchone()[0]

        return application(handle)

    failure = failure_of(orders_once(create))
    commits = [line for line in failure.story if "commit" in line.result]
    assert [line.result.split()[-1] for line in commits] == ["visits", "orders"] * 2
    assert (all(line.code for line in commits), marked(failure)) == (True, [])


def test_a_killed_request_is_compared_with_others_to_its_own_path(failure_of):
    wallet = restate.VirtualObject("Wallet")

    @wallet.handler()
    async def move(ctx):
        moves = await ctx.get("cash") or 0
        ctx.set("cash", moves + 1)
        ctx.set("saved", moves + 1)

    @wavetank.simulation(wavetank.Restate(wallet), faults={"kill": 0.2}, seeds=100)
    async def test(sim):
        for _ in range(3):
            await sim.http.post("/Wallet/ann/move")
        state = await sim.state("Wallet", "ann")
        assert state.get("cash") == state.get("saved")

    failure = failure_of(test)
    assert failure.cause == "POST /Wallet/ann/move is stopped after: set cash"
