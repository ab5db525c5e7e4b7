"""Rules 7 to 13 of docs/restate.md: runs, sends, retries, timeouts and the operator."""

import asyncio
from datetime import timedelta
from itertools import pairwise

from restate import TerminalError

from tests.restate_rules.driver import NEVER, PATIENCE, retries
from tests.restate_rules.probe import expects

BRIEF = timedelta(milliseconds=200)


@expects(
    {
        "executions until a result": 3,
        "first closure": "cancelled",
        "ends": ["stale", "fresh"],
        "result": "fresh",
    }
)
async def test_rule_07_run_at_least_once(rt):
    @rt.handler(**retries(5))
    async def flaky(ctx):
        async def closure():
            if (executions := rt.note("flaky")) < 3:
                raise RuntimeError("try again")
            return executions

        return await ctx.run_typed("flaky", closure)

    @rt.handler(inactivity_timeout=BRIEF, abort_timeout=BRIEF, **retries(500))
    async def stuck(ctx):
        async def closure():
            if rt.note("began") > 1:
                await rt.seen("zombie ended")
                rt.keep("ends", "fresh")
                return "fresh"
            try:
                await asyncio.sleep(PATIENCE)
            except asyncio.CancelledError:  # ignored, as a thread or a call in flight would
                rt.note("cancelled")
            await rt.seen("began", 2)
            rt.keep("ends", "stale")
            rt.note("zombie ended")
            return "stale"

        return await ctx.run_typed("stuck", closure)

    await rt.deploy()
    return {
        "executions until a result": await rt.call("flaky"),
        "result": await rt.call("stuck"),
        "first closure": "cancelled" if "cancelled" in rt.log else "left alone",
        "ends": list(dict.fromkeys(rt.kept["ends"])),
    }


@expects(
    {
        "sender when the first arrives": "running",
        "the first sees": "set before",
        "sender": 422,
        "order": {"k": [0, 1, 2, 3, 4], "other": [0, 1, 2, 3, 4]},
    }
)
async def test_rule_08_sends(rt):
    keys = "k", "other"

    @rt.handler(kind="shared")
    async def look(ctx):
        rt.keep("sees", await ctx.get("a"))
        rt.note("looked")

    @rt.handler()
    async def receive(ctx, number):
        rt.keep(ctx.key(), number)
        rt.note("received")

    @rt.handler()
    async def sender(ctx):
        ctx.set("a", "set before")
        await ctx.object_send(look, "k", None).invocation_id()
        await rt.gate("sent")
        for number in range(5):
            for key in keys:
                ctx.object_send(receive, key, number)
        raise TerminalError("refused", 422)

    await rt.deploy()
    invocation = await rt.send("sender")
    await rt.seen("looked")
    status = await rt.status(invocation)
    rt.open("sent")
    await rt.seen("received", 10)
    return {
        "sender when the first arrives": status,
        "the first sees": rt.kept["sees"][0],
        "sender": await rt.result(invocation),
        "order": {key: rt.kept[key] for key in keys},
    }


@expects(
    {
        "defaults": [0.5, 2, 60, 70, "pause"],
        "waits at least 0.5 s, then 1 s": [True, True],
        "attempts at each pause": [3, 6],
        "attempts that each make progress": 3,
        "kill policy": {"result": 500, "attempts": 3, "next in line": None, "its send": "ran"},
    }
)
async def test_rule_09_retries(rt):
    @rt.handler()
    async def by_default(ctx):
        if rt.note("by default") < 3:
            raise RuntimeError("try again")

    @rt.handler(**retries(3))
    async def pausing(ctx):
        rt.note("pausing")
        raise RuntimeError("try again")

    @rt.handler(**retries(3))
    async def advancing(ctx):
        for _ in range(attempt := rt.note("advancing")):
            await ctx.sleep(timedelta(0))
        if attempt < 6:
            raise RuntimeError("try again")

    @rt.handler(kind="shared")
    async def child(ctx):
        await rt.gate("child")
        return "ran"

    @rt.handler(**retries(3, "kill"))
    async def dying(ctx):
        rt.keep("sent", await ctx.object_send(child, ctx.key(), None).invocation_id())
        await rt.gate("dying")
        raise RuntimeError("try again")

    async def stops_advancing():
        return await rt.status(invocation) in ("paused", "completed")

    await rt.deploy()
    defaults = await rt.defaults()
    await rt.call("by_default")
    waits = [later - earlier for earlier, later in pairwise(rt.times["by default"])]

    invocation, pauses = await rt.send("pausing", key="k1"), []
    await rt.reaches(invocation, "paused")
    pauses.append(rt.log.count("pausing"))
    await rt.operate("resume", invocation)
    await rt.seen("pausing", pauses[0] + 1)
    await rt.reaches(invocation, "paused")
    pauses.append(rt.log.count("pausing"))

    invocation = await rt.send("advancing", key="k2")
    await rt.until(stops_advancing, "a pause or the end")

    doomed, behind = await rt.send("dying"), await rt.send("put", {})
    await rt.seen("child")
    await rt.seen("dying")
    sent = await rt.value("sent")
    await rt.reaches(sent, "running")
    rt.open("dying")
    killed = {"result": await rt.result(doomed), "next in line": await rt.result(behind)}
    await rt.call("put", {})  # a kill of the send, on this key, would have landed by now
    rt.open("child")
    killed |= {"attempts": rt.log.count("dying"), "its send": await rt.result(sent)}
    names = "first retry", "factor", "longest retry", "attempts", "then"
    return {
        "defaults": [defaults[name] for name in names],
        # A busy machine stretches any wait, so only the lower bounds can be tested.
        "waits at least 0.5 s, then 1 s": [waits[0] >= 0.49, waits[1] >= 0.99],
        "attempts at each pause": pauses,
        "attempts that each make progress": rt.log.count("advancing"),
        "kill policy": killed,
    }


@expects(
    {
        "defaults": [60, 600],
        "woken": {"result": "awake", "replayed": True, "runs": 1},
        "busy past the inactivity timeout": {"result": "done", "runs": 1},
        "busy past the abort timeout": {"result": 500, "after both timeouts": True},
    }
)
async def test_rule_10_timeouts(rt):
    @rt.handler(kind="shared")
    async def alarm(ctx):
        await rt.gate("alarm")
        return "awake"

    @rt.handler(inactivity_timeout=BRIEF)
    async def waiting(ctx):
        rt.note("attempt")
        await ctx.run_typed("count", lambda: rt.note("run"))
        return await ctx.object_call(alarm, ctx.key(), None)

    @rt.handler(inactivity_timeout=BRIEF)
    async def slow(ctx):
        async def closure():
            rt.note("slow run")
            await asyncio.sleep(3 * BRIEF.total_seconds())
            return "done"

        return await ctx.run_typed("slow", closure)

    @rt.handler(inactivity_timeout=BRIEF, abort_timeout=2 * BRIEF, **retries(1, "kill"))
    async def hung(ctx):
        await rt.gate("hung")

    await rt.deploy()
    defaults = await rt.defaults()
    invocation = await rt.send("waiting")
    await rt.seen("alarm")
    await rt.reaches(invocation, "suspended")
    attempts = rt.log.count("attempt")
    rt.open("alarm")
    woken = {"result": await rt.result(invocation), "runs": rt.log.count("run")}
    woken["replayed"] = rt.log.count("attempt") > attempts
    busy = {"result": await rt.call("slow"), "runs": rt.log.count("slow run")}
    began = rt.now()
    aborted = {"result": await rt.call("hung")}
    aborted["after both timeouts"] = rt.now() - began >= 3 * BRIEF.total_seconds()
    rt.open("hung")
    return {
        "defaults": [defaults["inactivity"], defaults["abort"]],
        "woken": woken,
        "busy past the inactivity timeout": busy,
        "busy past the abort timeout": aborted,
    }


@expects(
    {
        "retention": 86_400,
        "first": ["a", 1],
        "again": ["a", 1],
        "another body": ["a", 1],
        "another object key": ["a", 2],
        "another handler": ["a", 3],
        "no idempotency key": [["a", 4], ["a", 5]],
        "joins a running call": True,
    }
)
async def test_rule_11_idempotency_keys(rt):
    async def count(ctx, body):
        return [body, rt.note("ran")]

    rt.handler("count")(count)
    rt.handler("twin")(count)

    @rt.handler()
    async def held(ctx):
        await rt.gate("held")

    await rt.deploy()
    observed = {
        "retention": (await rt.defaults())["retention"],
        "first": await rt.call("count", "a", idempotency_key="i"),
        "again": await rt.call("count", "a", idempotency_key="i"),
        "another body": await rt.call("count", "b", idempotency_key="i"),
        "another object key": await rt.call("count", "a", key="other", idempotency_key="i"),
        "another handler": await rt.call("twin", "a", idempotency_key="i"),
        "no idempotency key": [await rt.call("count", "a"), await rt.call("count", "a")],
    }
    first = await rt.send("held", idempotency_key="j")
    await rt.seen("held")
    observed["joins a running call"] = await rt.send("held", idempotency_key="j") == first
    rt.open("held")
    await rt.result(first)
    return observed


@expects(
    {
        "cancel at an await": {"result": 409, "raised": [409], "sends": ["ran", "ran", "ran"]},
        "cancel with none left": {"result": "done", "raised": [], "sends": ["ran", "ran", "ran"]},
        "kill": {"result": 409, "raised": [], "sends": ["killed", "killed", "killed"]},
        "cancel while queued": {"result": 409, "ran": False, "retried with its key": None},
        "kill while queued": {"result": 409, "ran": False, "retried with its key": None},
        "killed, then retried with its key": 409,
        "cancel while paused": {"result": 409, "attempts": 2},
    }
)
async def test_rule_12_cancel_and_kill(rt):
    async def child(ctx, case):
        await rt.gate(f"children of {case}")
        return "ran"

    shared, exclusive = rt.handler("shared", "shared")(child), rt.handler("exclusive")(child)

    @rt.handler()
    async def parent(ctx, case):
        # One send runs beside the parent, one queues behind it, and one runs on another key.
        targets = (shared, ctx.key()), (exclusive, ctx.key()), (exclusive, f"not-{ctx.key()}")
        rt.keep(case, [await ctx.object_send(*target, case).invocation_id() for target in targets])
        try:
            await (ctx.sleep(NEVER) if case == "cancel at an await" else rt.gate(case))
        except TerminalError as error:
            rt.keep(f"raised by {case}", error.status_code)
            raise
        return "done"

    @rt.handler()
    async def hold(ctx, gate):
        await rt.gate(gate)

    @rt.handler(**retries(1))
    async def failing(ctx):
        if rt.note("failing") == 1:
            raise RuntimeError("try again")
        await ctx.sleep(NEVER)

    async def fate_of(invocation):
        """One that is killed before it starts is forgotten, and the queued one may just start."""
        result = await rt.result(invocation)
        return "killed" if result in (404, 409) else result

    await rt.deploy()
    observed = {}
    for number, case in enumerate(["cancel at an await", "cancel with none left", "kill"]):
        invocation = await rt.send("parent", case, f"k{number}", idempotency_key="i")
        await rt.seen(f"children of {case}", 2)
        sent = await rt.value(case)
        await rt.reaches(sent[1], "queued")
        await rt.operate(case.split()[0], invocation)
        if case != "kill":  # a kill must end all four while they still stand at their gates
            rt.open(case)
            await rt.result(invocation)
            rt.open(f"children of {case}")
        observed[case] = {
            "result": await rt.result(invocation),
            "sends": [await fate_of(each) for each in sent],
            "raised": rt.kept[f"raised by {case}"],
        }

    observed["killed, then retried with its key"] = await rt.call("parent", "kill", "k2", "i")

    await rt.send("hold", "holder")
    for action in "cancel", "kill":
        rt.open(f"queued {action}")
        caller = asyncio.create_task(rt.call("hold", f"queued {action}", idempotency_key=action))
        await rt.until(rt.queued, "the call to queue")
        await rt.operate(action, *await rt.queued())
        observed[f"{action} while queued"] = {"result": await caller}
    rt.open("holder")
    await rt.call("put", {})
    for action in "cancel", "kill":
        observed[f"{action} while queued"] |= {
            "ran": f"queued {action}" in rt.log,
            "retried with its key": await rt.call("hold", f"queued {action}", "k", action),
        }

    invocation = await rt.send("failing")
    await rt.reaches(invocation, "paused")
    await rt.operate("cancel", invocation)
    result = await rt.result(invocation)
    observed["cancel while paused"] = {"result": result, "attempts": rt.log.count("failing")}
    return observed


@expects({"from the ingress": 400, "from a handler": 1, "no such handler": 404})
async def test_rule_13_private_handlers(rt):
    @rt.handler(kind="shared", ingress_private=True)
    async def private(ctx):
        return rt.note("ran")

    @rt.handler()
    async def public(ctx):
        return await ctx.object_call(private, ctx.key(), None)

    await rt.deploy()
    return {
        "from the ingress": await rt.call("private"),
        "from a handler": await rt.call("public"),
        "no such handler": await rt.call("missing"),
    }
