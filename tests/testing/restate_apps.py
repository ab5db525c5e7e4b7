"""Restate applications as a user would write them, some of them broken."""

import contextlib
import random
from datetime import timedelta

import httpx
import restate

counter = restate.VirtualObject("Counter")
jobs = restate.Service("Jobs")
app = restate.app([counter, jobs])


@counter.handler()
async def add(ctx) -> int:
    count = 1 + (await ctx.get("count") or 0)
    ctx.set("count", count)
    return count


@counter.handler()
async def hold(ctx):
    ctx.set("step", "holding")
    try:
        await ctx.sleep(timedelta(hours=1))
    except restate.TerminalError:
        ctx.set("step", "released")
        raise


@counter.handler()
async def keep_bytes(ctx):
    ctx.set("raw", b"\xff", serde=restate.serde.BytesSerde())


@counter.handler()
async def call_itself(ctx):
    await ctx.object_call(add, ctx.key(), None)


@jobs.handler()
async def always_raises(ctx):
    raise KeyError("price")


@jobs.handler()
async def hands_on(ctx):
    ctx.service_send(always_raises, None, send_delay=timedelta(seconds=5))


@jobs.handler()
async def ticks(ctx):
    ctx.service_send(ticks, None, send_delay=timedelta(seconds=10))


@jobs.handler()
async def waits_for_nobody(ctx):
    await ctx.awakeable()[1]


@jobs.handler()
async def declines(ctx, amount: int):
    raise restate.TerminalError("declined")


@jobs.handler()
async def tosses_a_coin(ctx):
    await ctx.run_typed(random.choice(["heads", "tails"]), lambda: None)
    await ctx.sleep(timedelta(seconds=1))


@jobs.handler()
async def hides_a_refusal(ctx):
    with contextlib.suppress(BaseException):
        await ctx.run_typed("mail", lambda: httpx.post("https://mail.example/send").status_code)


@jobs.handler()
async def resolves_its_own(ctx) -> str:
    name, answer = ctx.awakeable()
    url = f"http://localhost:8080/restate/awakeables/{name}/resolve"
    await ctx.run_typed("resolve", lambda: httpx.post(url, json="resolved").status_code)
    return await answer


@jobs.handler()
async def counts_over_http(ctx):
    url = "http://127.0.0.1:8080/Counter/a/add"
    await ctx.run_typed("count", lambda: httpx.post(url, timeout=None).status_code)


@jobs.handler()
async def asks_outside(ctx) -> str:
    name, answer = ctx.awakeable()

    async def ask():
        async with httpx.AsyncClient() as http:
            (await http.post(f"https://approvals.example/{name}")).raise_for_status()

    await ctx.run_typed("ask", ask)
    return await answer


def create_approvals(http):
    async def approvals(scope, receive, send):
        if scope["type"] == "http":
            url = f"http://restate.test/restate/awakeables{scope['path']}/resolve"
            await http.post(url, json="approved")
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})

    return approvals


create_approvals.durability = "process"
