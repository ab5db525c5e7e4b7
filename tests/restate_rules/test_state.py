"""Rules 1 to 6 of docs/restate.md: the lock, state and the journal."""

from datetime import timedelta

from restate import TerminalError

from tests.restate_rules.driver import EAGER_STATE_BYTES, NEVER, retries
from tests.restate_rules.probe import expects

HOLDS = ["running", "backing-off", "suspended", "paused"]


@expects(
    {
        status: {"waiting": ["queued"] * 3, "shared": {}, "other key": ["x"], "order": [1, 2, 3]}
        for status in HOLDS
    }
)
async def test_rule_01_lock(rt):
    @rt.handler("running")
    async def running(ctx):
        await rt.gate("running")

    @rt.handler("suspended", inactivity_timeout=timedelta(milliseconds=100))
    async def suspended(ctx):
        await ctx.sleep(NEVER)

    async def fail(ctx):
        raise RuntimeError("try again")

    rt.handler("backing_off", **retries(2, interval=NEVER))(fail)
    rt.handler("paused", **retries(2))(fail)

    @rt.handler()
    async def push(ctx, item):
        items = [*(await ctx.get("items") or []), item]
        ctx.set("items", items)
        return items

    await rt.deploy()
    observed = {}
    for status in HOLDS:
        holder = await rt.send(status.replace("-", "_"), key=status)
        await rt.reaches(holder, status)
        waiting = [await rt.send("push", item, key=status) for item in (1, 2, 3)]
        observed[status] = {
            "other key": await rt.call("push", "x", key=f"not-{status}"),
            "shared": await rt.state(status),
            "waiting": [await rt.status(each) for each in waiting],
        }
        if status == "running":
            rt.open("running")
        else:
            await rt.operate("kill", holder)
        observed[status]["order"] = await rt.result(waiting[-1])
    return observed


@expects(
    {
        ending: {"midway": {"a": 2}, "result": code, "after": {"a": 2}}
        for ending, code in [("fail", 422), ("cancel", 409), ("kill", 409)]
    }
)
async def test_rule_02_no_transaction(rt):
    @rt.handler()
    async def write(ctx):
        ctx.set("a", 1)
        ctx.clear("old")
        ctx.set("a", 2)
        await ctx.sleep(timedelta(0))
        await rt.gate(ctx.key())
        if ctx.key() == "fail":
            raise TerminalError("refused", 422)
        await ctx.sleep(NEVER)

    await rt.deploy()
    observed = {}
    for ending in "fail", "cancel", "kill":
        await rt.call("put", {"old": 0}, key=ending)
        writer = await rt.send("write", key=ending)
        await rt.seen(ending)
        midway = await rt.state(ending)
        rt.open(ending)
        if ending != "fail":
            await rt.operate(ending, writer)
        result = await rt.result(writer)
        observed[ending] = {"midway": midway, "result": result, "after": await rt.state(ending)}
    return observed


@expects(
    {
        "before an await": [],
        "after an eager read": [],
        "after a wait": ["a"],
        "at the end": ["a", "b"],
        "crashed": [["a"], ["a", "b"], ["a", "b", "c"]],
        "retried": [["a", "b", "c"]] * 3,
    },
    in_typescript={"after an eager read": ["a"]},  # it sends its buffer at every await
)
async def test_rule_03_command_buffer(rt):
    @rt.handler()
    async def stepwise(ctx):
        ctx.set("a", 1)
        await rt.gate("before an await")
        await ctx.get("a")
        await rt.gate("after an eager read")
        await ctx.sleep(timedelta(0))
        ctx.set("b", 1)
        await rt.gate("after a wait")

    @rt.handler(**retries(1))
    async def burst(ctx):
        for name in "abc":
            ctx.set(name, 1)

    await rt.deploy()
    observed = {"crashed": [], "retried": []}
    writer = await rt.send("stepwise")
    for gate in "before an await", "after an eager read", "after a wait":
        await rt.seen(gate)
        await rt.call("put", {}, key="elsewhere")  # time for a set that had left to land
        observed[gate] = sorted(await rt.state())
        rt.open(gate)
    await rt.result(writer)
    observed["at the end"] = sorted(await rt.state())
    for count in 1, 2, 3:
        rt.crash_after_sets(count)
        writer = await rt.send("burst", key=f"k{count}")
        await rt.reaches(writer, "paused")
        observed["crashed"].append(sorted(await rt.state(f"k{count}")))
        await rt.operate("resume", writer)
        await rt.result(writer)
        observed["retried"].append(sorted(await rt.state(f"k{count}")))
    return observed


@expects(
    {
        "one attempt": ["old", "old"],
        "two attempts": ["old", "new"],
        "own writes": ["mine", None, ["a", "b"]],  # the SDK goes on listing a cleared name
    }
)
async def test_rule_04_snapshot_per_attempt(rt):
    @rt.handler(kind="shared", **retries(5))
    async def read(ctx):
        first = await ctx.get("a")
        await ctx.sleep(timedelta(0))
        await rt.gate(ctx.key())
        if ctx.key() == "retried" and rt.log.count("retried") == 1:
            raise RuntimeError("try again")
        return [first, await ctx.get("b")]

    @rt.handler()
    async def overwrite(ctx):
        ctx.set("a", "mine")
        ctx.clear("b")
        await ctx.get("absent")
        return [await ctx.get("a"), await ctx.get("b"), await ctx.state_keys()]

    async def read_across_a_write(key):
        await rt.call("put", {"a": "old", "b": "old"}, key=key)
        reader = await rt.send("read", key=key)
        await rt.seen(key)
        await rt.call("put", {"a": "new", "b": "new"}, key=key)
        rt.open(key)
        return await rt.result(reader)

    await rt.deploy()
    return {
        "one attempt": await read_across_a_write("plain"),
        "two attempts": await read_across_a_write("retried"),
        "own writes": await rt.call("overwrite", key="plain"),
    }


@expects(
    {
        "lazy": ["old", "new"],
        "under the limit": {"a": "old", "b": "old", "c": "old"},
        "over the limit": {"a": "old", "b": "new", "c": "new"},
        "first is over the limit": {"a": "new", "b": "new"},
        "names of unequal length": {"a/10": "new", "a/9": "old", "big": "new", "z": "old"},
        "at the limit, and a byte over it": [{"é": "old"}, {"é": "new"}],
        "key order": ["a/10", "a/9", "big", "z"],
    }
)
async def test_rule_05_lazy_state(rt):
    @rt.handler(kind="shared", state_preload=False)
    async def lazy(ctx):
        first = await ctx.get("a")
        await rt.gate(ctx.key())
        return [first, await ctx.get("a")]

    @rt.handler(kind="shared")
    async def eager(ctx, names):
        await rt.gate(ctx.key())
        return {name: (await ctx.get(name)).strip() for name in names}

    @rt.handler(kind="shared")
    async def keys(ctx):
        return await ctx.state_keys()

    async def read_across_a_write(handler, key, names, large=None, padding=EAGER_STATE_BYTES):
        old = {name: "old" + " " * padding * (name == large) for name in names}
        await rt.call("put", old, key=key)
        reader = await rt.send(handler, list(names) if handler == "eager" else None, key=key)
        await rt.seen(key)
        await rt.call("put", dict.fromkeys(names, "new"), key=key)
        rt.open(key)
        return await rt.result(reader)

    await rt.deploy()
    fits = EAGER_STATE_BYTES - len('é"old"'.encode())
    unequal = ["a/10", "a/9", "big", "z"]
    return {
        "lazy": await read_across_a_write("lazy", "k1", "a"),
        "under the limit": await read_across_a_write("eager", "k2", "abc"),
        "over the limit": await read_across_a_write("eager", "k3", "abc", large="b"),
        "first is over the limit": await read_across_a_write("eager", "k4", "ab", large="a"),
        "names of unequal length": await read_across_a_write("eager", "k5", unequal, large="big"),
        "at the limit, and a byte over it": [
            await read_across_a_write("eager", f"k{size}", "é", "é", size)
            for size in (fits, fits + 1)
        ],
        "key order": await rt.call("keys", key="k5"),
    }


@expects(
    {
        "journal": ["input", "get", "set", "clear", "run", "send", "output"],
        "replayed": {"result": 1, "attempts": 2, "runs": 1, "sends": 1},
        **{change: {"result": 570, "attempts": 3} for change in ("value", "name", "kind")},
    }
)
async def test_rule_06_journal(rt):
    @rt.handler()
    async def receive(ctx):
        rt.note("send")

    @rt.handler(**retries(5))
    async def everything(ctx):
        attempt = rt.note("attempt")
        await ctx.get("a")
        ctx.set("a", 1)
        ctx.clear("b")
        runs = await ctx.run_typed("count", lambda: rt.note("run"))
        await ctx.object_send(receive, ctx.key(), None).invocation_id()
        if attempt == 1:
            raise RuntimeError("try again")
        return runs

    @rt.handler(**retries(3, "kill"))
    async def diverge(ctx, change):
        first = rt.note(change) == 1
        if first or change != "kind":
            ctx.set("a" if first or change != "name" else "b", first or change != "value")
        else:
            ctx.clear("a")
        await ctx.sleep(timedelta(0))
        if first:
            raise RuntimeError("try again")

    await rt.deploy()
    invocation = await rt.send("everything")
    result = await rt.result(invocation)
    await rt.seen("send")
    await rt.call("put", {})  # queues behind a second send, if there is one
    counts = {f"{entry}s": rt.log.count(entry) for entry in ("attempt", "run", "send")}
    observed = {"journal": await rt.journal(invocation), "replayed": {"result": result, **counts}}
    for change in "value", "name", "kind":
        result = await rt.call("diverge", change)
        observed[change] = {"result": result, "attempts": rt.log.count(change)}
    return observed
