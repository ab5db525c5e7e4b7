"""What only TypeScript's SDK has or shows. The handlers are in twins/typescript-only.ts."""

from tests.restate_rules.probe import expects

# `work` stands in a run's closure, at a sleep, or at an await that is not Restate's. Its first
# attempt reports each later step, its `catch`, its `finally`, and its `attemptCompletedSignal`.
PLACES = "in a run", "at a sleep", "elsewhere"

# The signal comes at once. The handler stops for good where it next waits for Restate.
CUT_OFF = {
    "in a run": ["signal", "gate opens", "closure ends"],
    "at a sleep": ["signal", "gate opens"],
    "elsewhere": ["signal", "gate opens", "goes on"],
}
CANCELLED = ["catch", "finally", "signal", "gate opens"]
LAST_STEP = {"in a run": "closure ends", "elsewhere": "goes on"}


async def start(rt, place, key):
    invocation = await rt.send("work", place, key)
    await rt.seen(key)
    return invocation


async def steps_of(rt, place, key, awaits_the_signal=True):
    async def has_taken(step):
        await rt.until(lambda: step in rt.kept[key], f"{step!r} of {key!r}")

    if awaits_the_signal:
        await has_taken("signal")
    rt.keep(key, "gate opens")
    rt.open(key)
    await has_taken("signal")
    if place in LAST_STEP:
        await has_taken(LAST_STEP[place])
    await rt.call("put", {}, key="other")  # time for a further step, if there is one
    return rt.kept[key]


async def end_attempts(rt, is_streaming):
    await rt.deploy()
    observed = {"kill": {}, "pause": {}, "cancel": {}}
    for action, places in ("kill", PLACES), ("pause", PLACES), ("cancel", PLACES[:2]):
        for place in places:
            key = f"{action}-{PLACES.index(place)}"
            invocation = await start(rt, place, key)
            await rt.operate(action, invocation)
            is_heard = is_streaming or action != "cancel"
            observed[action][place] = await steps_of(
                rt, place, key, is_heard or place != "in a run"
            )
            if action == "cancel":
                observed[f"cancelled {place}"] = await rt.result(invocation)
    return observed


ENDED = {"kill": CUT_OFF, "pause": CUT_OFF, "cancelled in a run": 409, "cancelled at a sleep": 409}
# The attempt hears nothing of a cancel. It suspends, and the next one meets the cancel.
ENDED_WITH_NO_STREAM = ENDED | {
    "cancel": {
        "in a run": ["gate opens", "closure ends", "signal"],
        "at a sleep": ["signal", "gate opens"],
    }
}


@expects(
    ENDED | {"cancel": {"in a run": [*CANCELLED, "closure ends"], "at a sleep": CANCELLED}},
    only="typescript",
)
async def test_rule_07_an_attempt_is_ended(rt):
    return await end_attempts(rt, is_streaming=True)


@expects(ENDED_WITH_NO_STREAM, only="typescript")
async def test_rule_07_an_attempt_is_ended_in_request_response(rt):
    return await end_attempts(rt, is_streaming=False)


@expects(ENDED_WITH_NO_STREAM, only="typescript")
async def test_rule_07_an_attempt_is_ended_over_http1(rt):
    return await end_attempts(rt, is_streaming=False)


@expects(CUT_OFF, only="typescript")
async def test_rule_25_an_attempt_loses_its_server(rt):
    await rt.deploy()
    keys = {place: f"k{number}" for number, place in enumerate(PLACES)}
    for place, key in keys.items():
        await start(rt, place, key)
    await rt.restart_server()
    return {place: await steps_of(rt, place, key) for place, key in keys.items()}


@expects(
    {
        "returns": ["finally", "signal"],
        "throws": ["finally", "signal"],
        "suspends": ["signal"],
        "its run fails": ["signal"],
    },
    only="typescript",
)
async def test_rule_10_an_attempt_ends_itself(rt):
    await rt.deploy()
    endings = {"returns": "completed", "suspends": "suspended"}
    endings |= {"throws": "paused", "its run fails": "paused"}
    for number, (ending, status) in enumerate(endings.items()):
        handler = "impatient" if ending == "suspends" else "patient"
        await rt.reaches(await rt.send(handler, ending, f"k{number}"), status)
        await rt.until(lambda ending=ending: "signal" in rt.kept[ending], "the signal")
    return dict(rt.kept)


@expects(
    {
        "fail": {"result": 570, "attempts": 2},
        "pause": {"attempts": 2, "resumed": "replayed"},
    },
    only="typescript",
)
async def test_rule_06_a_handler_chooses_what_a_mismatch_does(rt):
    await rt.deploy()
    failed = {"result": await rt.call("fail", "fail"), "attempts": rt.log.count("fail")}
    invocation = await rt.send("pause", "pause")
    await rt.reaches(invocation, "paused")
    paused = {"attempts": rt.log.count("pause")}
    await rt.operate("resume", invocation)
    return {"fail": failed, "pause": paused | {"resumed": await rt.result(invocation)}}


@expects({"executions at the pause": 1, "resumed": 2}, only="typescript")
async def test_rule_18_a_run_asks_for_a_pause(rt):
    await rt.deploy()
    invocation = await rt.send("work")
    await rt.reaches(invocation, "paused")
    executions = rt.log.count("execution")
    await rt.operate("resume", invocation)
    return {"executions at the pause": executions, "resumed": await rt.result(invocation)}


RACED = {"too late": 408, "in time": "answered", "any": "answered", "all": [422, "refused"]}


@expects({"streaming": RACED, "suspending": RACED}, only="typescript")
async def test_rule_10_timeouts_and_combinators(rt):
    await rt.deploy()
    return {mode: await rt.call(mode) for mode in ("streaming", "suspending")}
