"""Rules 26 to 28 of docs/restate.md: a service's options, the SDK's previews, and deployments."""

from datetime import timedelta

import restate
from restate import InvocationRetryPolicy, VirtualObject, _preview

from tests.restate_rules.driver import NEVER, SOON, caught, retries
from tests.restate_rules.probe import LEFT_OUT, expects


@expects(
    {
        "the service's policy": {"result": 500, "attempts": 2},
        "one field of its own": {"result": 500, "attempts": 4},
        "the service's timeout": 2,
        "its own timeout": 1,
        "the service's preload": ["old", "new", "new"],
        "its own names": ["new", "old", "new"],
        "its own, all": ["old", "old", "old"],
        "its own, none": ["new", "new", "new"],
        "a private service": 400,
    },
    # Its state is lazy or eager as a whole.
    in_typescript={"the service's preload": ["new", "new", "new"], "its own names": LEFT_OUT},
)
async def test_rule_26_a_handler_inherits_options(rt):
    options = retries(2, "kill") | {"inactivity_timeout": timedelta(0)}
    impatient = rt.declare(restate.Service, "impatient", **options)
    sparing = rt.declare(VirtualObject, "sparing", state_preload=["a"])
    private = rt.declare(restate.Service, "private", ingress_private=True)

    async def fail(ctx, case):
        rt.note(case)
        raise RuntimeError("try again")

    async def nap(ctx, case):
        attempt = rt.note(case)
        await ctx.sleep(timedelta(0))
        return attempt

    async def read(ctx):
        await rt.gate(ctx.key())
        return [await ctx.get(name) for name in "abc"]

    impatient.handler("fail")(fail)
    policy = InvocationRetryPolicy(max_attempts=4)
    impatient.handler("fail_more", invocation_retry_policy=policy)(fail)
    impatient.handler("nap")(nap)
    impatient.handler("nap_on", inactivity_timeout=NEVER)(nap)
    preloads = {
        "the service's preload": None,
        "its own names": ["b"],
        "its own, all": True,
        "its own, none": False,
    }
    for number, preload in enumerate(preloads.values()):
        sparing.handler(f"read{number}", "shared", state_preload=preload)(read)
    private.handler("hidden")(nap)

    @sparing.handler()
    async def write(ctx, value):
        for name in "abc":
            ctx.set(name, value)

    await rt.deploy()
    observed = {}
    for case, handler in ("the service's policy", "fail"), ("one field of its own", "fail_more"):
        observed[case] = {"result": await rt.call(handler, case), "attempts": rt.log.count(case)}
    for case, handler in ("the service's timeout", "nap"), ("its own timeout", "nap_on"):
        observed[case] = await rt.call(handler, case)
    for number, case in enumerate(preloads):
        if rt.is_typescript and case == "its own names":
            continue
        key = f"k{number}"
        await rt.call("write", "old", key)
        reader = await rt.send(f"read{number}", key=key)
        await rt.seen(key)
        await rt.call("write", "new", key)
        rt.open(key)
        observed[case] = await rt.result(reader)
    return observed | {"a private service": await rt.call("hidden", "hidden")}


@expects({"handler sees": 1, "stored": b"1 ", "replayed": True})
async def test_rule_26_a_journal_codec(rt):
    class Padding(restate.JournalValueCodec):
        """What it writes is still JSON, so a client needs no codec."""

        def encode(self, buf):
            return buf and buf + b" "

        async def decode(self, buf):
            return buf.removesuffix(b" ")

    @rt.handler(inactivity_timeout=timedelta(0))
    async def store(ctx):
        rt.note("attempt")
        ctx.set("a", await ctx.run_typed("count", lambda: rt.note("run")))
        return await ctx.get("a")

    await rt.deploy(journal_value_codec=Padding())
    seen = await rt.call("store")
    [stored] = (await rt.all_state()).values()
    return {"handler sees": seen, "stored": stored, "replayed": rt.log.count("attempt") > 1}


@expects(
    {
        "a retry": {"run": 2, "state": 2, "call": 2, "call with a key": 1},
        "an awakeable": 573,
    },
    only="python",  # the TypeScript SDK lacks the option
)
async def test_rule_27_explicit_recovery_repeats_every_step(rt):
    recovering = rt.declare(VirtualObject, "recovering", explicit_recovery=True)

    @rt.service.handler()
    async def count(ctx, name):
        return rt.note(name)

    @recovering.handler(**retries(2))
    async def steps(ctx):
        ctx.set("n", 1 + (await ctx.get("n") or 0))
        seen = {
            "run": await ctx.run_typed("count", lambda: rt.note("run")),
            "state": await ctx.get("n"),
            "call": await ctx.service_call(count, "call"),
            "call with a key": await ctx.service_call(count, "keyed", ctx.request().id),
        }
        if rt.note("attempt") == 1:
            raise RuntimeError("try again")
        return seen

    @recovering.handler(**retries(1, "kill"))
    async def wait(ctx):
        name, future = ctx.awakeable()
        ctx.resolve_awakeable(name, "resolved")
        return await future

    await rt.deploy()
    return {"a retry": await rt.call("steps"), "an awakeable": await rt.call("wait")}


@expects({"first": "cancelled", "calls that it cancels": 1, "the callee": [409, "cancelled"]})
async def test_rule_27_explicit_cancellation(rt):
    deciding = rt.declare(restate.Service, "deciding", explicit_cancellation=True)

    @rt.service.handler()
    async def callee(ctx):
        rt.note("callee")
        await ctx.sleep(NEVER)

    @deciding.handler()
    async def caller(ctx):
        call = ctx.service_call(callee, None)
        first, _ = await restate.select(call=call, cancelled=_preview.cancellation(ctx))
        cancelled = await _preview.cancel_previous_calls(ctx)
        ended = await caught(call)
        return {"first": first, "calls that it cancels": len(cancelled), "the callee": ended}

    await rt.deploy()
    invocation = await rt.send("caller")
    await rt.seen("callee")
    await rt.operate("cancel", invocation)
    return await rt.result(invocation)


@expects({"suspended": "old", "paused": "old", "queued": "new", "later": "new"})
async def test_rule_28_a_new_deployment(rt):
    def declare(version):
        """Its name is the same each time, so the second takes the place of the first."""
        rt.services[:] = [rt.object]
        versioned = rt.declare(VirtualObject, "versioned")

        @versioned.handler(inactivity_timeout=SOON, **retries(1))
        async def tell(ctx, case):
            await ctx.sleep(timedelta(0))
            if case == "suspended":
                await caught(ctx.sleep(NEVER))
            if case == "paused" and rt.note(case) == 1:
                raise RuntimeError("try again")
            return version

    async def is_new():
        return await rt.call("tell", "later", "elsewhere") == "new"

    declare("old")
    await rt.deploy()
    started = {case: await rt.send("tell", case, case) for case in ("suspended", "paused")}
    for case, invocation in started.items():
        await rt.reaches(invocation, case)
    started["queued"] = await rt.send("tell", "queued", "paused")
    declare("new")
    await rt.deploy()
    await rt.until(is_new, "the new deployment")
    started["later"] = await rt.send("tell", "later")
    await rt.operate("cancel", started["suspended"])
    await rt.operate("resume", started["paused"])
    return {case: await rt.result(invocation) for case, invocation in started.items()}
