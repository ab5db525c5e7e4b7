"""Rules 5, 6, 9, 10 and 18 of docs/restate.md: what an attempt is given, and what ends it."""

import asyncio
from datetime import timedelta
from itertools import pairwise

import restate
from restate import RunOptions
from restate.exceptions import RetryableError

from tests.restate_rules.driver import NEVER, SOON, caught, retries
from tests.restate_rules.probe import LEFT_OUT, expects

NAMES = ["b", "a/10", "é", "a/9", "zz", "B"]


@expects(
    {
        "eager": ["B", "a/10", "a/9", "b", "zz", "é"],
        "lazy": ["B", "b", "zz", "é", "a/9", "a/10"],
        "only some preloaded": {"a": "old", "b": "new"},
    },
    in_typescript={"only some preloaded": LEFT_OUT},  # its state is lazy or eager as a whole
)
async def test_rule_05_key_order_and_preloading(rt):
    async def keys(ctx):
        return await ctx.state_keys()

    rt.handler("eager")(keys)
    rt.handler("lazy", state_preload=False)(keys)

    @rt.handler(kind="shared", state_preload=["a"])
    async def some(ctx):
        await rt.gate("some")
        return {name: await ctx.get(name) for name in "ab"}

    await rt.deploy()
    await rt.call("put", dict.fromkeys(NAMES, 0))
    observed = {"eager": await rt.call("eager"), "lazy": await rt.call("lazy")}
    if rt.is_typescript:
        return observed
    await rt.call("put", {"a": "old", "b": "old"})
    reader = await rt.send("some")
    await rt.seen("some")
    await rt.call("put", {"a": "new", "b": "new"})
    rt.open("some")
    return observed | {"only some preloaded": await rt.result(reader)}


@expects(
    {
        "a send's delay": "replayed",
        "a sleep's length": "replayed",
        "a send's headers": 570,
        "a send's entry name": 570,
        "a send's argument": 570,
        "a call's idempotency key": 570,
        "a run's name": 570,
        "same random numbers": True,
    }
)
async def test_rule_06_what_a_replay_compares(rt):
    @rt.service.handler()
    async def sink(ctx, _):
        pass

    changes = {
        "a send's delay": lambda ctx, n: ctx.service_send(sink, 0, n * SOON),
        "a sleep's length": lambda ctx, n: ctx.sleep(n * NEVER),
        "a send's headers": lambda ctx, n: ctx.service_send(sink, 0, headers={"n": str(n)}),
        "a send's entry name": lambda ctx, n: ctx.generic_send(
            rt.service.name, "sink", b"0", entry_name=str(n)
        ),
        "a send's argument": lambda ctx, n: ctx.service_send(sink, n),
        "a call's idempotency key": lambda ctx, n: ctx.service_call(sink, 0, str(n)),
        "a run's name": lambda ctx, n: ctx.run_typed(str(n), lambda: None),
        "same random numbers": lambda ctx, n: ctx.set("id", str(ctx.uuid())),
    }

    @rt.handler(**retries(2, "kill"))
    async def diverge(ctx, change):
        attempt = rt.note(change)
        changes[change](ctx, attempt)
        await ctx.sleep(timedelta(0))
        if attempt == 1:
            raise RuntimeError("try again")
        return "replayed"

    await rt.deploy()
    observed = {change: await rt.call("diverge", change) for change in changes}
    observed["same random numbers"] = observed["same random numbers"] == "replayed"
    return observed


@expects({"result": "done", "journaled": 2, "runs": 2}, only="python")  # as in rule 27
async def test_rule_06_explicit_recovery(rt):
    @rt.handler(explicit_recovery=True, **retries(2))
    async def recovering(ctx):
        ctx.set("runs", await ctx.run_typed("count", lambda: rt.note("run")))
        await ctx.sleep(timedelta(0))
        if rt.note("attempt") == 1:
            raise RuntimeError("try again")
        return "done"

    await rt.deploy()
    result = await rt.call("recovering")
    return {"result": result, "journaled": (await rt.state())["runs"], "runs": rt.log.count("run")}


def declare_waits(rt, **options):
    """`waits` waits in five ways, and returns how many attempts it has had after each."""

    @rt.service.handler()
    async def callee(ctx):
        pass

    @rt.handler(state_preload=False, **options)
    async def waits(ctx):
        attempt, after = rt.note("attempt"), {}
        steps = {
            "lazy get": lambda: ctx.get("a"),
            "run": lambda: ctx.run_typed("count", lambda: rt.note("run")),
            "sleep": lambda: ctx.sleep(SOON),
            "call": lambda: ctx.service_call(callee, None),
            "all of two sleeps": lambda: restate.gather(ctx.sleep(SOON), ctx.sleep(10 * SOON)),
        }
        for name, step in steps.items():
            await step()
            after[name] = first_passed.setdefault(name, attempt)
        return after | {"runs": rt.log.count("run")}

    first_passed = {}


SUSPENDS_AT_EACH = {"lazy get": 2, "run": 3, "sleep": 4, "call": 5, "all of two sleeps": 6}


@expects(SUSPENDS_AT_EACH | {"runs": 1})
async def test_rule_10_no_inactivity_timeout(rt):
    declare_waits(rt, inactivity_timeout=timedelta(0), **retries(1))
    await rt.deploy()
    return await rt.call("waits")


@expects(SUSPENDS_AT_EACH | {"runs": 1})
async def test_rule_10_request_response(rt):
    declare_waits(rt, **retries(1))
    await rt.deploy(protocol="request_response")
    return await rt.call("waits")


@expects(SUSPENDS_AT_EACH | {"runs": 1}, only="typescript")
async def test_rule_10_request_response_over_http1(rt):
    await rt.deploy()
    return await rt.call("waits")


@expects({"result": "done", "attempts": 2})
async def test_rule_10_a_message_puts_off_the_abort(rt):
    @rt.handler(
        inactivity_timeout=timedelta(0), abort_timeout=timedelta(seconds=1.5), **retries(1, "kill")
    )
    async def busy(ctx):
        rt.note("attempt")
        await restate.gather(*(ctx.run_typed("work", work, tenths=n) for n in range(0, 20, 3)))
        return "done"

    async def work(tenths):
        await asyncio.sleep(tenths / 10)

    await rt.deploy()
    return {"result": await rt.call("busy"), "attempts": rt.log.count("attempt")}


@expects({"result": "done", "attempts": 5})
async def test_rule_09_a_suspension_resets_the_count(rt):
    @rt.handler(inactivity_timeout=timedelta(0), **retries(2, "kill"))
    async def stumbling(ctx):
        rt.note("attempt")
        for step in range(2):
            if rt.note(step) == 1:
                raise RuntimeError("try again")
            await ctx.sleep(timedelta(0))
        return "done"

    await rt.deploy()
    return {"result": await rt.call("stumbling"), "attempts": rt.log.count("attempt")}


@expects(
    {
        "no options": {"result": 500, "executions": 2},
        "max_attempts alone": {"result": [500, "ValueError('3')"], "executions": 3},
        "an interval": {"result": "done", "executions": 6},
        "an interval and max_attempts": {"result": [500, "ValueError('4')"], "executions": 4},
        "RetryableError with a delay": {"result": "done", "executions": 6},
        "RetryableError with none": {"result": 503, "executions": 2},
        "RetryableError and max_attempts": {"result": [503, "3"], "executions": 3},
        "max_duration, passed in one attempt": {
            "result": [500, "ValueError('1')"],
            "executions": 1,
        },
        "RetryableError outside a run": {"result": "done", "executions": 6},
        "max_duration, passed between attempts": "gave up",
        "a second run counts afresh": [3, 3],
    },
    # It reports an error by its message alone, and drops the code of a RetryableError.
    in_typescript={
        "max_attempts alone": {"result": [500, "3"], "executions": 3},
        "an interval and max_attempts": {"result": [500, "4"], "executions": 4},
        "RetryableError with none": {"result": 500, "executions": 2},
        "RetryableError and max_attempts": {"result": [500, "3"], "executions": 3},
        "max_duration, passed in one attempt": {"result": [500, "1"], "executions": 1},
    },
)
async def test_rule_18_run_retries(rt):
    quick = {"initial_retry_interval": SOON, "retry_interval_factor": 1.0}
    cases = {
        "no options": RunOptions(),
        "max_attempts alone": RunOptions(max_attempts=3),
        "an interval": RunOptions(**quick),
        "an interval and max_attempts": RunOptions(max_attempts=4, **quick),
        "RetryableError with a delay": RunOptions(),
        "RetryableError with none": RunOptions(),
        "RetryableError and max_attempts": RunOptions(max_attempts=3),
        "max_duration, passed in one attempt": RunOptions(max_duration=SOON, **quick),
    }

    async def flaky(case):
        execution = rt.note(case)
        if execution == 6:
            return "done"
        if case.startswith("RetryableError"):
            raise RetryableError(str(execution), 503, None if "none" in case else SOON)
        if case.startswith("max_duration"):
            await asyncio.sleep(2 * SOON.total_seconds())
        raise ValueError(str(execution))

    async def broken(name):
        raise ValueError(rt.note(name))

    @rt.handler(**retries(2, "kill"))
    async def attempt(ctx, case):
        if case not in cases:
            return await flaky(case)
        return await caught(ctx.run_typed("flaky", flaky, cases[case], case))

    @rt.handler(**retries(2, "kill"))
    async def patient(ctx):
        options = RunOptions(max_duration=10 * SOON, max_attempts=50, **quick)
        await caught(ctx.run_typed("broken", broken, options, "patient"))
        return "gave up" if rt.log.count("patient") <= 11 else "went on"

    @rt.handler(**retries(2, "kill"))
    async def two_runs(ctx):
        for name in "ab":
            await caught(ctx.run_typed(name, broken, RunOptions(max_attempts=3, **quick), name))
        return [rt.log.count(name) for name in "ab"]

    await rt.deploy()
    observed = {}
    for case in [*cases, "RetryableError outside a run"]:
        result = await rt.call("attempt", case)
        observed[case] = {"result": result, "executions": rt.log.count(case)}
    observed["max_duration, passed between attempts"] = await rt.call("patient")
    observed["a second run counts afresh"] = await rt.call("two_runs")
    return observed


@expects({"grows by the factor": [True, True], "stops at the longest": "done"})
async def test_rule_18_run_intervals(rt):
    async def flaky():
        if rt.note("flaky") % 4:
            raise ValueError("try again")
        return "done"

    @rt.handler(**retries(1, "kill"))
    async def attempt(ctx, factor):
        options = RunOptions(initial_retry_interval=SOON, retry_interval_factor=factor)
        options.max_retry_interval = 10 * SOON
        return await ctx.run_typed("flaky", flaky, options)

    await rt.deploy()
    await rt.call("attempt", 3.0)
    _, second, third = (later - earlier for earlier, later in pairwise(rt.times["flaky"]))
    invocation = await rt.send("attempt", 1e5)
    await rt.reaches(invocation, "completed")
    return {
        "grows by the factor": [second >= 0.059, third >= 0.179],
        "stops at the longest": await rt.result(invocation),
    }
