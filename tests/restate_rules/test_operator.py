"""Rules 22 to 25 of docs/restate.md: cancel and kill in a call tree, pause, resume and restart."""

from datetime import timedelta

from restate import TerminalError, _preview

from tests.restate_rules.driver import NEVER, SOON, caught, retries
from tests.restate_rules.probe import expects

CANCELLED = [409, "cancelled"]
KILLED = [409, "killed"]


def declare_tree(rt):
    """`root` calls `middle`, which calls `leaf`."""

    @rt.service.handler()
    async def leaf(ctx, name):
        rt.keep(name, ctx.request().id)
        sleep = ctx.sleep(NEVER)
        await ctx.sleep(timedelta(0))
        rt.note(name)
        return await caught(sleep)

    @rt.service.handler()
    async def middle(ctx):
        rt.keep("middle", ctx.request().id)
        seen = await caught(ctx.service_call(leaf, "leaf"))
        await ctx.sleep(timedelta(0))  # a cancel is raised once, so a handler can go on
        return seen

    @rt.handler()
    async def root(ctx, other):
        ctx.service_call(leaf, "unawaited call")
        ctx.service_call(leaf, "joined call", idempotency_key="i")
        ctx.service_send(leaf, "send")
        rt.keep("delayed send", await ctx.service_send(leaf, "never", NEVER).invocation_id())
        attached = ctx.attach_invocation(other)
        await ctx.service_call(middle, None)
        await attached

    @rt.service.handler()
    async def outcome_of(ctx, invocation):
        return await caught(ctx.attach_invocation(invocation))


async def grow_tree(rt):
    """Returns the ids, by the names of the cases."""
    declare_tree(rt)
    await rt.deploy()
    await rt.send("leaf", "joined call", idempotency_key="i")
    root = await rt.send("root", await rt.send("leaf", "attached"))
    for name in "leaf", "unawaited call", "joined call", "send", "attached":
        await rt.seen(name)
    return {"root": root} | {name: values[-1] for name, values in rt.kept.items()}


@expects(
    {
        **dict.fromkeys(["root", "middle", "leaf", "unawaited call", "joined call"], CANCELLED),
        "send": "running",
        "delayed send": "scheduled",
        "attached": "running",
    }
)
async def test_rule_22_cancel_in_a_tree(rt):
    ids = await grow_tree(rt)
    await rt.operate("cancel", ids["root"])
    ended = "root", "middle", "leaf", "unawaited call", "joined call"
    observed = {name: await rt.call("outcome_of", ids[name]) for name in ended}
    for name in "send", "delayed send", "attached":
        observed[name] = await rt.status(ids[name])
        await rt.operate("kill", ids[name])
    return observed


@expects(
    {
        **dict.fromkeys(["root", "middle", "leaf", "unawaited call", "joined call"], KILLED),
        "send": KILLED,
        "delayed send": [404, "not found"],
        "attached": "running",
    }
)
async def test_rule_22_kill_in_a_tree(rt):
    ids = await grow_tree(rt)
    await rt.operate("kill", ids["root"])
    ended = "root", "middle", "leaf", "unawaited call", "joined call", "send", "delayed send"
    observed = {name: await rt.call("outcome_of", ids[name]) for name in ended}
    observed["attached"] = await rt.status(ids["attached"])
    await rt.operate("kill", ids["attached"])
    return observed


@expects({"cancel": [CANCELLED, CANCELLED], "kill": [KILLED, KILLED]})
async def test_rule_22_callers_of_an_ended_callee(rt):
    @rt.service.handler()
    async def callee(ctx, action):
        rt.keep(action, ctx.request().id)
        await ctx.sleep(NEVER)

    @rt.handler()
    async def caller(ctx, action):
        call = ctx.service_call(callee, action, idempotency_key=action)
        return await caught(call)

    await rt.deploy()
    observed = {}
    for action in "cancel", "kill":
        callers = [await rt.send("caller", action, key) for key in ("k1", "k2")]
        await rt.operate(action, await rt.value(action))
        observed[action] = [await rt.result(each) for each in callers]
    return observed


@expects(
    {
        "long backoff": {"status": "backing-off", "attempts": 1, "resumed": CANCELLED},
        "short backoff": {"result": CANCELLED, "waited it out": True},
        "suspended": CANCELLED,
        "twice": [CANCELLED, CANCELLED],
        "by a handler": CANCELLED,
        "explicit": {"sleep": "woke", "its call": "suspended"},
    }
)
async def test_rule_23_when_a_cancel_arrives(rt):
    async def fail_once(ctx, case):
        if rt.note(case) == 1:
            raise RuntimeError("try again")
        return await caught(ctx.sleep(NEVER))

    rt.handler("long", **retries(2, interval=NEVER))(fail_once)
    rt.handler("short", **retries(2, interval=timedelta(milliseconds=500)))(fail_once)

    @rt.service.handler(inactivity_timeout=SOON)
    async def sleeper(ctx, times):
        seen = []
        for _ in range(times):
            seen.append(await caught(ctx.sleep(NEVER)))
            await ctx.sleep(timedelta(0))
            rt.note("cancelled")
        return seen if times > 1 else seen[0]

    @rt.handler()
    async def canceller(ctx, invocation):
        ctx.cancel_invocation(invocation)

    @rt.handler(explicit_cancellation=True)
    async def explicit(ctx):
        rt.keep("call", await ctx.service_call(sleeper, 1).invocation_id())
        await _preview.cancellation(ctx)
        try:
            await ctx.sleep(SOON)
        except TerminalError:
            return "interrupted"
        return "woke"

    await rt.deploy()
    invocation = await rt.send("long", "long")
    await rt.reaches(invocation, "backing-off")
    await rt.operate("cancel", invocation)
    await rt.call("put", {}, key="elsewhere")  # time for an attempt to start
    long = {"status": await rt.status(invocation), "attempts": rt.log.count("long")}
    await rt.operate("resume", invocation)
    observed = {"long backoff": long | {"resumed": await rt.result(invocation)}}

    invocation = await rt.send("short", "short")
    await rt.seen("short")
    await rt.operate("cancel", invocation)
    result = await rt.result(invocation)
    first, second = rt.times["short"]
    observed["short backoff"] = {"result": result, "waited it out": second - first >= 0.49}

    invocation = await rt.send("sleeper", 2)
    await rt.reaches(invocation, "suspended")
    await rt.operate("cancel", invocation)
    await rt.seen("cancelled")
    await rt.operate("cancel", invocation)
    observed["twice"] = await rt.result(invocation)
    for case in "suspended", "by a handler":
        invocation = await rt.send("sleeper", 1)
        await rt.reaches(invocation, "suspended")
        if case == "suspended":
            await rt.operate("cancel", invocation)
        else:
            await rt.call("canceller", invocation)
        observed[case] = await rt.result(invocation)

    invocation = await rt.send("explicit")
    call = await rt.value("call")
    await rt.reaches(call, "suspended")
    await rt.operate("cancel", invocation)
    observed["explicit"] = {"sleep": await rt.result(invocation)}
    observed["explicit"]["its call"] = await rt.status(call)
    await rt.operate("kill", call)
    return observed


@expects(
    {
        status: {"after its signal": "paused", "next in line": "queued", "result": [1, "go"]}
        for status in ("running", "backing-off", "suspended")
    }
)
async def test_rule_24_pause_and_resume(rt):
    async def work(ctx, status):
        runs = await ctx.run_typed("count", lambda: rt.note(f"run of {status}"))
        if rt.note(status) == 1 and status == "backing-off":
            raise RuntimeError("try again")
        return [runs, await ctx.signal("s")]

    rt.handler("running")(work)
    rt.handler("backing_off", **retries(2, interval=NEVER))(work)
    rt.handler("suspended", inactivity_timeout=SOON)(work)

    @rt.handler(kind="shared")
    async def signal(ctx, invocation):
        ctx.resolve_signal(invocation, "s", "go")

    await rt.deploy()
    observed = {}
    for status in "running", "backing-off", "suspended":
        invocation = await rt.send(status.replace("-", "_"), status)
        await rt.seen(status)
        await rt.reaches(invocation, status)
        await rt.operate("pause", invocation)
        await rt.reaches(invocation, "paused")
        await rt.call("signal", invocation)
        behind = await rt.send("put", {})
        observed[status] = {
            "next in line": await rt.status(behind),
            "after its signal": await rt.status(invocation),
        }
        await rt.operate("resume", invocation)
        if status == "backing-off":  # that ended the pause, and this ends the backoff
            await rt.reaches(invocation, status)
            await rt.operate("resume", invocation)
        observed[status]["result"] = await rt.result(invocation)
    return observed


@expects({"attempts at each pause": [3, 4], "attempts with a suspension between": 4})
async def test_rule_24_a_long_backoff_stores_the_count(rt):
    @rt.service.handler(**retries(3, interval=NEVER))
    async def failing(ctx):
        rt.note("failing")
        raise RuntimeError("try again")

    @rt.service.handler(inactivity_timeout=timedelta(0), **retries(3, interval=NEVER))
    async def suspending(ctx):
        if rt.note("suspending") > 1:
            await ctx.sleep(timedelta(0))
        raise RuntimeError("try again")

    async def attempts_at_pause(invocation, name, attempts):
        """Cuts each backoff short. `attempts` has the number of each attempt that should fail."""
        for attempt in attempts:
            await rt.seen(name, attempt)
            await rt.reaches(invocation, "paused" if attempt == attempts[-1] else "backing-off")
            if attempt != attempts[-1]:
                await rt.operate("resume", invocation)
        return rt.log.count(name)

    await rt.deploy()
    invocation = await rt.send("failing")
    pauses = [await attempts_at_pause(invocation, "failing", [1, 2, 3])]
    await rt.operate("resume", invocation)
    pauses.append(await attempts_at_pause(invocation, "failing", [4]))
    suspended = await attempts_at_pause(await rt.send("suspending"), "suspending", [1, 3, 4])
    return {"attempts at each pause": pauses, "attempts with a suspension between": suspended}


@expects(
    {
        "running": {"result": 1, "attempts": 2},
        "queued behind it": {"a": 1},
        "backing-off": {"status": "backing-off", "attempts": 1},
        "suspended": {"status": "suspended", "attempts": 1},
        "paused": {"status": "paused", "attempts": 1},
        "a repeat joins": True,
    }
)
async def test_rule_25_server_restart(rt):
    @rt.handler(**retries(1))
    async def running(ctx):
        runs = await ctx.run_typed("count", lambda: rt.note("run"))
        if rt.note("running") == 1:
            await ctx.signal("never")
        return runs

    async def stop(ctx, status):
        rt.note(status)
        if status != "suspended":
            raise RuntimeError("try again")
        await ctx.sleep(NEVER)

    rt.service.handler("backing_off", **retries(2, interval=NEVER))(stop)
    rt.service.handler("suspended", inactivity_timeout=SOON)(stop)
    rt.service.handler("paused", **retries(1))(stop)

    await rt.deploy()
    stopped = {}
    for status in "backing-off", "suspended", "paused":
        stopped[status] = await rt.send(status.replace("-", "_"), status)
        await rt.reaches(stopped[status], status)
    first, behind = await rt.send("running", idempotency_key="i"), await rt.send("put", {"a": 1})
    await rt.seen("running")
    await rt.restart_server()
    observed = {"running": {"result": await rt.result(first), "attempts": rt.log.count("running")}}
    await rt.result(behind)
    observed["queued behind it"] = await rt.state()
    observed["a repeat joins"] = await rt.send("running", idempotency_key="i") == first
    for status, invocation in stopped.items():
        observed[status] = {"status": await rt.status(invocation), "attempts": rt.log.count(status)}
        await rt.operate("kill", invocation)
    return observed


@expects({"state while paused": {}, "executions": 2})
async def test_rule_24_a_pause_during_a_run(rt):
    async def closure():
        if rt.note("execution") == 1:
            await rt.gate("run")
        return rt.log.count("execution")

    @rt.handler()
    async def work(ctx):
        ctx.set("executions", await ctx.run_typed("held", closure))

    await rt.deploy()
    invocation = await rt.send("work")
    await rt.seen("run")
    await rt.operate("pause", invocation)
    await rt.reaches(invocation, "paused")
    rt.open("run")
    observed = {"state while paused": await rt.state()}
    await rt.operate("resume", invocation)
    await rt.result(invocation)
    return observed | await rt.state()


@expects({"raised": CANCELLED, "executions": 1})
async def test_rule_23_a_cancel_during_a_run(rt):
    async def closure():
        await rt.gate("run")
        return rt.note("run ended")

    @rt.handler()
    async def work(ctx):
        seen = await caught(ctx.run_typed("held", closure))
        rt.note("woke")
        await rt.seen("run ended")  # the cancel does not stop the closure
        return seen

    await rt.deploy()
    invocation = await rt.send("work")
    await rt.seen("run")
    await rt.operate("cancel", invocation)
    await rt.seen("woke")
    rt.open("run")
    return {"raised": await rt.result(invocation), "executions": rt.log.count("run")}


@expects({"replays of a suspended one": 1, "attempts of one in a long backoff": 1})
async def test_rule_24_waking_keeps_a_sleep_and_a_backoff(rt):
    @rt.service.handler(inactivity_timeout=SOON)
    async def sleeper(ctx):
        rt.note("sleeper")
        await ctx.sleep(NEVER)

    @rt.service.handler(**retries(2, interval=NEVER))
    async def failing(ctx):
        rt.note("failing")
        raise RuntimeError("try again")

    await rt.deploy()
    invocation = await rt.send("sleeper")
    await rt.reaches(invocation, "suspended")
    before = rt.log.count("sleeper")
    await rt.operate("resume", invocation)
    await rt.seen("sleeper", before + 1)
    await rt.reaches(invocation, "suspended")

    invocation = await rt.send("failing")
    for status, action in ("backing-off", "pause"), ("paused", "cancel"):
        await rt.reaches(invocation, status)
        await rt.operate(action, invocation)
    await rt.reaches(invocation, "backing-off")
    return {
        "replays of a suspended one": rt.log.count("sleeper") - before,
        "attempts of one in a long backoff": rt.log.count("failing"),
    }
