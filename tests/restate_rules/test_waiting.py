"""Rules 10 and 19 to 21 of docs/restate.md: awakeables, signals, workflows, and waking."""

from datetime import timedelta

import restate
from restate import TerminalError

from tests.restate_rules.driver import NEVER, SOON, caught, retries
from tests.restate_rules.probe import expects

ALREADY_RAN = [409, "the workflow method was already invoked"]
ALREADY_COMPLETED = [409, "promise was already completed"]


@expects(
    {
        "resolved": "yes",
        "rejected": [403, "no"],
        "before it is awaited": "early",
        "twice before it is awaited": "first",
        "twice while it is awaited": "first",
        "same id after a retry": True,
        "after the end": "ignored",
    },
    in_typescript={"twice before it is awaited": "second"},  # on both servers alike
)
async def test_rule_19_awakeables(rt):
    @rt.service.handler()
    async def complete(ctx, request):
        name, values = request
        for value in values:
            if value == "no":
                ctx.reject_awakeable(name, value, 403)
            else:
                ctx.resolve_awakeable(name, value)
        return "ignored"

    @rt.handler()
    async def wait(ctx, values):
        name, future = ctx.awakeable()
        ctx.service_send(complete, [name, values])
        return await caught(future)

    @rt.handler()
    async def wait_late(ctx, values):
        name, future = ctx.awakeable()
        await ctx.service_call(complete, [name, values])
        return await future

    @rt.handler(**retries(2))
    async def retried(ctx):
        name, _ = ctx.awakeable()
        rt.keep("ids", name)
        if rt.note("retried") == 1:
            raise RuntimeError("try again")

    await rt.deploy()
    await rt.call("retried")
    first, second = rt.kept["ids"]
    return {
        "resolved": await rt.call("wait", ["yes"]),
        "rejected": await rt.call("wait", ["no"]),
        "before it is awaited": await rt.call("wait_late", ["early"]),
        "twice before it is awaited": await rt.call("wait_late", ["first", "second"]),
        "twice while it is awaited": await rt.call("wait", ["first", "second"]),
        "same id after a retry": first == second,
        "after the end": await rt.call("complete", [first, ["late"]]),
    }


@expects(
    {
        "running": ["early", [403, "no"]],
        "backing-off": {"status": "backing-off"},
        "suspended": ["early", [403, "no"]],
        "paused": {"status": "paused", "resumed": ["early", [403, "no"]]},
        "queued": ["late", "later"],
        "scheduled": ["late", "later"],
        "completed": None,
        "unknown": None,
    }
)
async def test_rule_19_signals(rt):
    async def listen(ctx, case):
        await rt.gate(case)
        if case in ("backing-off", "paused") and rt.log.count(case) == 1:
            raise RuntimeError("try again")
        return [await caught(ctx.signal("s")) for _ in range(2)]

    rt.handler("running")(listen)
    rt.handler("backing_off", **retries(2, interval=NEVER))(listen)
    rt.handler("suspended", inactivity_timeout=SOON)(listen)
    rt.handler("paused", **retries(1))(listen)
    listener = rt.handler("listener")(listen)

    @rt.handler(journal_retention=timedelta(0), idempotency_retention=timedelta(0))
    async def forgotten(ctx):
        return ctx.request().id

    @rt.handler(kind="shared")
    async def barrier(ctx):
        pass

    @rt.service.handler()
    async def signal(ctx, request):
        invocation, key, values = request
        for value in values:
            if value == "no":
                ctx.reject_signal(invocation, "s", value, 403)
            else:
                ctx.resolve_signal(invocation, "s", value)
        await ctx.object_call(barrier, key, None)  # it travels behind the signals

    @rt.service.handler()
    async def schedule(ctx):
        sent = ctx.object_send(listener, "scheduled", "scheduled", timedelta(seconds=1))
        ctx.resolve_signal(await sent.invocation_id(), "s", "early")
        return await sent.invocation_id()

    await rt.deploy()
    scheduled = await rt.call("schedule")
    observed, started = {}, {}
    for case in "running", "backing-off", "suspended", "paused":
        if case != "running":
            rt.open(case)
        started[case] = await rt.send(case.replace("-", "_"), case, key=case)
        await rt.reaches(started[case], case)
        await rt.call("signal", [started[case], case, ["early", "no"]])
    for case in "backing-off", "paused":
        observed[case] = {"status": await rt.status(started[case])}
    await rt.operate("kill", started["backing-off"])
    await rt.operate("resume", started["paused"])
    observed["paused"]["resumed"] = await rt.result(started["paused"])
    observed["suspended"] = await rt.result(started["suspended"])

    queued = await rt.send("listener", "queued", key="running")
    await rt.call("signal", [queued, "running", ["early"]])
    rt.open("running")
    observed["running"] = await rt.result(started["running"])
    for case, invocation in ("queued", queued), ("scheduled", scheduled):
        rt.open(case)
        await rt.seen(case)
        await rt.call("signal", [invocation, case, ["late", "later"]])
        observed[case] = await rt.result(invocation)
    observed["completed"] = await rt.call("signal", [queued, "k", ["late"]])
    observed["unknown"] = await rt.call("signal", [await rt.call("forgotten"), "k", ["late"]])
    return observed


@expects(
    {
        "state before it starts": None,
        "state while it runs": "first",
        "again while it runs": {"call": ALREADY_RAN, "send gives its id": True},
        "result": "first",
        "again after its end": {"call": ALREADY_RAN, "send gives its id": True},
        "again from the ingress": 409,
        "state after its end": "first",
        "another key": "other",
        "again after a kill": 409,
        "executions": 1,
    }
)
async def test_rule_20_workflow_runs_once(rt):
    @rt.workflow.main()
    async def run(ctx, name):
        ctx.set("name", name)
        await ctx.sleep(timedelta(0))
        await rt.gate(ctx.key())
        return name

    @rt.workflow.handler()
    async def look(ctx):
        return await ctx.get("name")

    @rt.service.handler()
    async def again(ctx, original):
        call = await caught(ctx.workflow_call(run, "k", "second"))
        sent = await ctx.workflow_send(run, "k", "third").invocation_id()
        return {"call": call, "send gives its id": sent == original}

    await rt.deploy()
    observed = {"state before it starts": await rt.call("look")}
    first = await rt.send("run", "first")
    await rt.seen("k")
    observed["state while it runs"] = await rt.call("look")
    observed["again while it runs"] = await rt.call("again", first)
    rt.open("k")
    rt.open("other")
    observed["result"] = await rt.result(first)
    observed["again after its end"] = await rt.call("again", first)
    observed["again from the ingress"] = await rt.call("run", "fourth")
    observed["state after its end"] = await rt.call("look")
    observed["another key"] = await rt.call("run", "other", key="other")
    doomed = await rt.send("run", "doomed", key="doomed")
    await rt.seen("doomed")
    await rt.operate("kill", doomed)
    rt.open("doomed")
    observed["again after a kill"] = await rt.call("run", "revived", key="doomed")
    return observed | {"executions": rt.log.count("k")}


def declare_forgetful_workflow(rt, retention):
    @rt.workflow.main(workflow_retention=retention)
    async def run(ctx):
        found = [await ctx.get("a"), await ctx.promise("p").peek()]
        ctx.set("a", "set")
        await caught(ctx.promise("p").resolve("resolved"))
        return found

    @rt.workflow.handler()
    async def look(ctx):
        return [await ctx.get("a"), await ctx.promise("p").peek()]


@expects({"first run finds": [None, None], "second run finds": [None, None]})
async def test_rule_20_workflow_retention(rt):
    async def is_forgotten():
        return await rt.call("look") == [None, None]

    declare_forgetful_workflow(rt, SOON)
    await rt.deploy()
    first = await rt.call("run")
    await rt.until(is_forgotten, "the workflow to expire")
    return {"first run finds": first, "second run finds": await rt.call("run")}


@expects({"first run finds": [None, None], "second run finds": ["set", "resolved"]})
async def test_rule_20_workflow_with_no_retention(rt):
    declare_forgetful_workflow(rt, timedelta(0))
    await rt.deploy()
    return {"first run finds": await rt.call("run"), "second run finds": await rt.call("run")}


@expects(
    {
        "peek before": None,
        "resolve before the workflow starts": None,
        "resolve": None,
        "resolve again": ALREADY_COMPLETED,
        "reject after a resolve": ALREADY_COMPLETED,
        "reject": None,
        "reject again": ALREADY_COMPLETED,
        "resolve after a reject": ALREADY_COMPLETED,
        "the workflow gets": ["early", "yes", [403, "no"]],
        "a second waiter gets": "yes",
        "peek after the end": ["yes", [403, "no"]],
        "another key": None,
    },
    # Its `reject` takes no code.
    in_typescript={
        "the workflow gets": ["early", "yes", [500, "no"]],
        "peek after the end": ["yes", [500, "no"]],
    },
)
async def test_rule_21_promises(rt):
    @rt.workflow.main()
    async def run(ctx):
        ctx.clear_all()  # which leaves promises alone
        return [await caught(ctx.promise(name).value()) for name in ("early", "good", "bad")]

    @rt.workflow.handler()
    async def wait(ctx):
        value = ctx.promise("good").value()
        await ctx.sleep(timedelta(0))
        rt.note("waiting")
        return await value

    @rt.workflow.handler()
    async def peek(ctx, name):
        return await caught(ctx.promise(name).peek())

    @rt.workflow.handler()
    async def resolve(ctx, request):
        name, value = request
        return await caught(ctx.promise(name).resolve(value))

    @rt.workflow.handler()
    async def reject(ctx, name):
        return await caught(ctx.promise(name).reject("no", 403))

    await rt.deploy()
    observed = {
        "peek before": await rt.call("peek", "good"),
        "resolve before the workflow starts": await rt.call("resolve", ["early", "early"]),
    }
    workflow, waiter = await rt.send("run"), await rt.send("wait")
    await rt.seen("waiting")
    return observed | {
        "resolve": await rt.call("resolve", ["good", "yes"]),
        "resolve again": await rt.call("resolve", ["good", "twice"]),
        "reject after a resolve": await rt.call("reject", "good"),
        "reject": await rt.call("reject", "bad"),
        "reject again": await rt.call("reject", "bad"),
        "resolve after a reject": await rt.call("resolve", ["bad", "yes"]),
        "the workflow gets": await rt.result(workflow),
        "a second waiter gets": await rt.result(waiter),
        "peek after the end": [await rt.call("peek", name) for name in ("good", "bad")],
        "another key": await rt.call("peek", "good", key="other"),
    }


WOKEN = {
    "select": ["call", "b"],
    "select of a failure": [422, "refused"],
    "as_completed": ["b", "a"],
    "gather": [[422, "refused"], "b"],
}


@expects({"streaming": WOKEN, "suspending": WOKEN})
async def test_rule_10_what_wakes_a_handler(rt):
    @rt.service.handler()
    async def echo(ctx, text):
        if text == "fail":
            raise TerminalError("refused", 422)
        return text

    async def combine(ctx):
        def call(text):
            return ctx.service_call(echo, text)

        seen = {"select": await restate.select(sleep=ctx.sleep(NEVER), call=call("b"))}
        failing = restate.select(signal=ctx.signal("never"), call=call("fail"))
        seen["select of a failure"] = await caught(failing)
        name, last = ctx.awakeable()
        seen["as_completed"] = []
        async for each in restate.as_completed(last, call("b")):
            seen["as_completed"].append(await each)
            ctx.resolve_awakeable(name, "a")
        seen["gather"] = [
            await caught(each) for each in await restate.gather(call("fail"), call("b"))
        ]
        return seen

    rt.handler("streaming")(combine)
    rt.handler("suspending", inactivity_timeout=timedelta(0))(combine)
    await rt.deploy()
    return {mode: await rt.call(mode) for mode in ("streaming", "suspending")}
