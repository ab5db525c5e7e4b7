"""Rules 14 to 17 of docs/restate.md: what a handler may ask for, calls, timers and attaching."""

import json
from datetime import timedelta

from restate import TerminalError
from restate.serde import BytesSerde

from tests.restate_rules.driver import NEVER, SOON, caught, retries
from tests.restate_rules.probe import LEFT_OUT, expects

# The two servers word a refusal differently, so the probes look for the words that name its cause.
NO_WRITES = "cannot write state"
NO_STATE = "state access"
NO_PROMISES = "workflow"


def with_cause(failure):
    code, message = failure
    causes = [each for each in (NO_WRITES, NO_STATE, NO_PROMISES) if each in message.lower()]
    return [code, *causes]


@expects(
    {
        "shared set": [500, NO_WRITES],
        "shared clear": [500, NO_WRITES],
        "shared clear_all": [500, NO_WRITES],
        "shared promise": [500, NO_PROMISES],
        "exclusive peek": [500, NO_PROMISES],
        "stateless get": [500, NO_STATE],
        "stateless keys": [500, NO_STATE],
        "stateless set": [500, NO_STATE],
        "stateless resolve": [500, NO_PROMISES],
        "beside set": [500, NO_WRITES],
        "state": {"a": 0},
        "by default": {"attempts": 3, "sends": ["before"], "state": {"a": 0}},
    }
)
async def test_rule_14_forbidden_commands(rt):
    actions = {
        "set": lambda ctx: ctx.set("a", 1),
        "clear": lambda ctx: ctx.clear("a"),
        "clear_all": lambda ctx: ctx.clear_all(),
        "get": lambda ctx: ctx.get("a"),
        "keys": lambda ctx: ctx.state_keys(),
        "promise": lambda ctx: ctx.promise("p").value(),
        "peek": lambda ctx: ctx.promise("p").peek(),
        "resolve": lambda ctx: ctx.promise("p").resolve(1),
    }

    async def act(ctx, action):
        actions[action](ctx)

    once = retries(1, "kill")
    rt.handler("shared", "shared", **once)(act)
    rt.handler("exclusive", **once)(act)
    rt.service.handler("stateless", **once)(act)
    rt.workflow.handler("beside", **once)(act)

    @rt.workflow.main()
    async def run(ctx):
        pass

    @rt.service.handler()
    async def attempt(ctx, case):
        handler, action = case.split()
        key = None if handler == "stateless" else "k"
        call = ctx.generic_call(rt.owner(handler).name, handler, f'"{action}"'.encode(), key)
        return await caught(call)

    @rt.handler()
    async def receive(ctx, when):
        rt.keep("sends", when)

    @rt.handler(kind="shared", **retries(3))
    async def writer(ctx):
        rt.note("writer")
        ctx.object_send(receive, "k", "before")
        ctx.set("a", 1)
        ctx.object_send(receive, "k", "after")

    await rt.deploy()
    await rt.call("put", {"a": 0})
    cases = [f"shared {action}" for action in ("set", "clear", "clear_all", "promise")]
    cases += [f"stateless {action}" for action in ("get", "keys", "set", "resolve")]
    cases += ["exclusive peek", "beside set"]
    observed = {case: with_cause(await rt.call("attempt", case)) for case in cases}
    observed["state"] = await rt.state()
    await rt.reaches(await rt.send("writer"), "paused")
    sends = rt.kept["sends"]
    await rt.until(lambda: sends, "the first send")
    await rt.call("put", {})  # queues behind a second send, if there is one
    refused = {"attempts": rt.log.count("writer"), "sends": sends, "state": await rt.state()}
    return observed | {"by default": refused}


# Each is retried, so the policy's two attempts end with this code and a message that holds this.
BAD_ARGUMENTS = {
    "negative sleep": "OverflowError",
    "negative delay": "OverflowError",
    "empty idempotency key": "empty idempotency key",
    "a state name that is no string": "TypeError",
    "unknown service": "Nobody/echo",
    "unknown handler": "/nothing",
    "send to an unknown service": "Nobody/echo",
    "key for a service": "a key was provided",
    "malformed awakeable id": "nonsense",
    "malformed signal target": "invocation",
    "malformed cancel target": "invocation",
    "malformed attach target": "nonsense",
    "a message of 33 MiB": "message size limit",
}
NEGATIVE_SLEEP = "negative sleep duration"  # in TypeScript's words


@expects(
    {case: {"code": 500, "cause": cause, "attempts": 2} for case, cause in BAD_ARGUMENTS.items()}
    | {"no key for an object": ""},
    in_typescript={
        "negative sleep": {"code": 500, "cause": NEGATIVE_SLEEP, "attempts": 2},
        "negative delay": {"code": 200, "cause": "", "attempts": 1},  # it sends at once
        "a state name that is no string": LEFT_OUT,  # the compiler refuses it
    },
)
async def test_rule_14_bad_arguments(rt):
    @rt.service.handler()
    async def echo(ctx):
        pass

    @rt.handler()
    async def own_key(ctx):
        return ctx.key()

    service = rt.service.name
    by_the_sdk = {
        "negative sleep": lambda ctx: ctx.sleep(-SOON),
        "negative delay": lambda ctx: ctx.service_send(echo, None, -SOON),
        "empty idempotency key": lambda ctx: ctx.service_call(echo, None, idempotency_key=""),
        "a state name that is no string": lambda ctx: ctx.set(7, 1),
    }
    by_the_server = {
        "unknown service": lambda ctx: ctx.generic_call("Nobody", "echo", b""),
        "unknown handler": lambda ctx: ctx.generic_call(service, "nothing", b""),
        "send to an unknown service": lambda ctx: ctx.generic_send("Nobody", "echo", b""),
        "key for a service": lambda ctx: ctx.generic_call(service, "echo", b"", "k"),
        "malformed awakeable id": lambda ctx: ctx.resolve_awakeable("nonsense", 1),
        "malformed signal target": lambda ctx: ctx.resolve_signal("nonsense", "s", 1),
        "malformed cancel target": lambda ctx: ctx.cancel_invocation("nonsense"),
        "malformed attach target": lambda ctx: ctx.attach_invocation("nonsense"),
        "a message of 33 MiB": lambda ctx: ctx.set("a", bytes(33 * 2**20), BytesSerde()),
    }

    @rt.handler(**retries(2, "kill"))
    async def act(ctx, case):
        rt.note(case)
        (by_the_sdk | by_the_server)[case](ctx)

    @rt.service.handler()
    async def attempt(ctx, case):
        return await caught(ctx.object_call(act, "k", case))

    @rt.service.handler()
    async def keyless(ctx):
        return json.loads(await ctx.generic_call(rt.object.name, "own_key", b""))

    if rt.is_typescript:
        del by_the_sdk["a state name that is no string"]
    await rt.deploy()
    observed = {"no key for an object": await rt.call("keyless")}
    for case in by_the_sdk | by_the_server:
        code, message = await rt.call("attempt", case) or (200, "")
        cause = next(
            (each for each in (BAD_ARGUMENTS[case], NEGATIVE_SLEEP) if each in message), message
        )
        observed[case] = {"code": code, "cause": cause, "attempts": rt.log.count(case)}
    return observed


@expects(
    {
        "callee sees": {"headers": {"tenant": "blue"}, "idempotency key": "i", "own id": True},
        "not passed on": {"headers": {}, "idempotency key": None},
        "the ingress makes up idempotency keys": 2,
        "failure": [422, "refused", {"field": "name"}],
        "odd codes between handlers": [13, 1001],
        "odd codes at the ingress": [500, 500],
        "service calls at once": 3,
        "a call to its own key": ["running", "queued"],
    }
)
async def test_rule_15_calls(rt):
    @rt.service.handler()
    async def describe(ctx, deeper):
        request = ctx.request()
        seen = {"headers": request.headers, "idempotency key": request.idempotency_key}
        if deeper:
            return [request.id, seen, await ctx.service_call(describe, False)]
        return seen

    @rt.service.handler()
    async def headers(ctx):
        call = ctx.service_call(describe, True, idempotency_key="i", headers={"tenant": "blue"})
        own_id, seen, below = await call
        seen["own id"] = own_id == await call.invocation_id()
        return {"callee sees": seen, "not passed on": below}

    @rt.service.handler()
    async def refuse(ctx, code):
        raise TerminalError("refused", code, {"field": "name"})

    @rt.service.handler()
    async def catch(ctx, code):
        try:
            await ctx.service_call(refuse, code)
        except TerminalError as error:
            return [error.status_code, error.message, error.metadata]

    @rt.service.handler()
    async def hold(ctx):
        await rt.gate("hold")

    @rt.handler()
    async def recursive(ctx):
        await ctx.object_call(recursive, ctx.key(), None)

    await rt.deploy()
    observed = await rt.call("headers")
    made_up = {(await rt.call("describe", False))["idempotency key"] for _ in range(2)}
    observed["the ingress makes up idempotency keys"] = len(made_up)
    observed["failure"] = await rt.call("catch", 422)
    observed["odd codes between handlers"] = [(await rt.call("catch", c))[0] for c in (13, 1001)]
    observed["odd codes at the ingress"] = [await rt.call("refuse", c) for c in (13, 1001)]
    for _ in range(3):
        await rt.send("hold")
    await rt.seen("hold", 3)
    observed["service calls at once"] = rt.log.count("hold")
    rt.open("hold")
    outer = await rt.send("recursive")
    await rt.reaches(outer, "running")
    await rt.until(rt.queued, "the inner call to queue")
    observed["a call to its own key"] = [await rt.status(i) for i in (outer, *await rt.queued())]
    await rt.operate("kill", outer)
    return observed


@expects(
    {
        "slept long enough": True,
        "a retry keeps the wake-up time": "woke",
        "order": ["now", "sooner", "later"],
        "delayed long enough": True,
        "waiting": {"status": "scheduled", "holds the lock": False},
        "cancel": {"attached before": [409, "canceled"], "key used again": "ran"},
        "kill": {"attached before": [409, "killed"], "key used again": "ran"},
        "cancelled and called at once": {"result": "ran", "same id": True},
    }
)
async def test_rule_16_timers(rt):
    delay = timedelta(milliseconds=300)

    @rt.handler()
    async def nap(ctx):
        await ctx.sleep(delay)

    @rt.handler(**retries(2))
    async def interrupted(ctx):
        first = rt.note("interrupted") == 1
        sleep = ctx.sleep(delay if first else NEVER)
        await ctx.sleep(timedelta(0))
        if first:
            raise RuntimeError("try again")
        await sleep
        return "woke"

    @rt.handler()
    async def arrive(ctx, name):
        rt.note(name)
        rt.keep("arrivals", name)
        return "ran"

    @rt.handler()
    async def spread(ctx):
        # The real server orders those that are due within one second as they were sent.
        for name, wait in ("now", None), ("later", 4 * delay), ("sooner", SOON):
            ctx.object_send(arrive, "k", name, wait)

    @rt.service.handler()
    async def postpone(ctx, action):
        sent = await ctx.object_send(arrive, "k", action, NEVER, action).invocation_id()
        attached = ctx.attach_invocation(sent)
        await ctx.object_call(arrive, "k", "barrier")  # it travels behind the attach
        rt.keep(action, sent)
        before = await caught(attached)
        again = await ctx.object_call(arrive, "k", action, idempotency_key=action)
        return {"attached before": before, "key used again": again}

    @rt.service.handler()
    async def replace(ctx):
        sent = await ctx.object_send(arrive, "k", "old", NEVER, "i").invocation_id()
        ctx.cancel_invocation(sent)
        call = ctx.object_call(arrive, "k", "new", idempotency_key="i")
        return {"result": await call, "same id": await call.invocation_id() == sent}

    await rt.deploy()
    began = rt.now()
    await rt.call("nap")
    observed = {"slept long enough": rt.now() - began >= 0.299}
    observed["a retry keeps the wake-up time"] = await rt.call("interrupted")
    began = rt.now()
    await rt.call("spread")
    arrivals = rt.kept["arrivals"]
    await rt.until(lambda: len(arrivals) == 3, "three sends")
    observed["order"] = list(arrivals)
    observed["delayed long enough"] = rt.times["later"][0] - began >= 1.199
    for action in "cancel", "kill":
        sender = await rt.send("postpone", action)
        waiting = await rt.value(action)
        observed["waiting"] = {
            "status": await rt.status(waiting),
            "holds the lock": "barrier" not in arrivals,
        }
        await rt.operate(action, waiting)
        observed[action] = await rt.result(sender)
    return observed | {"cancelled and called at once": await rt.call("replace")}


@expects(
    {
        "running": "done",
        "finished": "done",
        "failed": [422, "refused"],
        "not retained": [404, "not found"],
        "retained for its idempotency key": "done",
        "retained as it came through the ingress": "done",
        "expired": {"attach": [404, "not found"], "executions": 2},
    }
)
async def test_rule_17_attach(rt):
    async def work(ctx, case):
        await rt.gate(case)
        if case == "failed":
            raise TerminalError("refused", 422)
        return "done"

    rt.handler("kept")(work)
    rt.handler("forgotten", journal_retention=timedelta(0))(work)
    rt.handler("brief", idempotency_retention=SOON)(work)

    @rt.handler(kind="shared")
    async def attach(ctx, invocation):
        attached = ctx.attach_invocation(invocation)
        await ctx.sleep(timedelta(0))
        rt.note("attached")
        return await caught(attached)

    @rt.service.handler()
    async def start(ctx, request):
        handler, case, idempotency_key = request
        argument = json.dumps(case).encode()
        sent = ctx.generic_send(rt.object.name, handler, argument, "k", None, idempotency_key)
        return await sent.invocation_id()

    async def after_its_end(handler, case, idempotency_key=None):
        rt.open(case)
        if "ingress" in case:
            invocation = await rt.send(handler, case)
        else:
            invocation = await rt.call("start", [handler, case, idempotency_key])
        await rt.call("put", {})  # queues behind it
        return invocation

    async def has_expired():
        return await rt.call("attach", brief) != "done"

    await rt.deploy()
    waiter = await rt.send("attach", await rt.send("kept", "running"))
    await rt.seen("attached")
    rt.open("running")
    observed = {"running": await rt.result(waiter)}
    for handler, case, key in [
        ("kept", "finished", None),
        ("kept", "failed", None),
        ("forgotten", "not retained", None),
        ("forgotten", "retained for its idempotency key", "i"),
        ("forgotten", "retained as it came through the ingress", None),
    ]:
        observed[case] = await rt.call("attach", await after_its_end(handler, case, key))
    brief = await after_its_end("brief", "expired", "i")
    await rt.until(has_expired, "the result to expire")
    observed["expired"] = {"attach": await rt.call("attach", brief)}
    await rt.call("brief", "expired", idempotency_key="i")
    observed["expired"]["executions"] = rt.log.count("expired")
    return observed


@expects(
    {
        "calls": [["a", 1], ["a", 1]],
        "same id": [True, True],
        "from the ingress": ["a", 1],
        "a failure is kept too": [[422, "refused 2"], [422, "refused 2"]],
        "joins a delayed send": {"result": ["delayed", 3], "waited for it": True},
    }
)
async def test_rule_11_idempotency_keys_between_handlers(rt):
    @rt.service.handler()
    async def count(ctx, body):
        number = rt.note("ran")
        if body == "fail":
            raise TerminalError(f"refused {number}", 422)
        return [body, number]

    @rt.handler()
    async def repeat(ctx):
        first, second = (ctx.service_call(count, body, idempotency_key="i") for body in "ab")
        results = [await first, await second]
        sent = ctx.service_send(count, "c", idempotency_key="i")
        original = await first.invocation_id()
        same = [await each.invocation_id() == original for each in (second, sent)]
        return {"calls": results, "same id": same}

    @rt.handler()
    async def fail(ctx):
        return [await caught(ctx.service_call(count, "fail", "j")) for _ in range(2)]

    @rt.handler()
    async def join(ctx):
        ctx.service_send(count, "delayed", timedelta(milliseconds=200), "k")
        return await ctx.service_call(count, "direct", "k")

    await rt.deploy()
    observed = await rt.call("repeat")
    observed["from the ingress"] = await rt.call("count", "d", idempotency_key="i")
    observed["a failure is kept too"] = await rt.call("fail")
    began = rt.now()
    result = await rt.call("join")
    joined = {"result": result, "waited for it": rt.now() - began >= 0.199}
    return observed | {"joins a delayed send": joined}
