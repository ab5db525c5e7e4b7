"""Each patch of the SDK's internals: what it makes true, and that this is false without it."""

import asyncio
import contextlib
import logging
import signal
from datetime import timedelta

import pytest
import restate
from restate import server, server_context, vm

from tests.restate_rules.driver import NEVER, retries
from tests.restate_rules.simulated import Simulated
from wavetank.systems.restate import sdk

RUNS = list(range(24))  # too many for an arbitrary order to be this one by chance
IDENTITY_KEY = "publickeyv1_w7YHemBctH5Ck2nQRQ47iBBqhNHy4FV7t2Usbye2A6f"


def patch_test(unpatch):
    """The probe must return true as the simulator is, and false after `unpatch(monkeypatch)`."""

    def decorate(probe):
        def test(monkeypatch):
            assert Simulated("patched").run(probe)
            unpatch(monkeypatch)
            assert not Simulated("unpatched").run(probe)

        return test

    return decorate


def without_method(subclass, name):
    return lambda monkeypatch: monkeypatch.delattr(subclass, name)


def without_substitute(module, name):
    return lambda monkeypatch: monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)


async def takes_90_seconds(rt, handler):
    """Without the patch, the due time comes from the real clock."""
    await rt.deploy()
    invocation = await rt.send(handler)
    await asyncio.sleep(89.9)
    before = await rt.status(invocation)
    await asyncio.sleep(0.2)
    return before != "completed" and await rt.status(invocation) == "completed"


@patch_test(without_method(sdk._Machine, "sys_sleep"))
async def test_a_sleep_follows_the_simulated_clock(rt):
    @rt.handler()
    async def nap(ctx):
        await ctx.sleep(timedelta(seconds=80))
        await ctx.sleep(timedelta(seconds=10))  # after a replay of the first

    return await takes_90_seconds(rt, "nap")


@patch_test(without_method(sdk._Machine, "sys_send"))
async def test_a_delayed_send_follows_the_simulated_clock(rt):
    @rt.service.handler()
    async def later(ctx):
        pass

    @rt.handler()
    async def postpone(ctx):
        sent = ctx.service_send(later, None, timedelta(seconds=90))
        await ctx.attach_invocation(await sent.invocation_id())

    return await takes_90_seconds(rt, "postpone")


@patch_test(without_method(sdk._Machine, "do_progress"))
async def test_runs_start_in_order(rt):
    async def begin(number):
        rt.note(number)

    @rt.handler()
    async def together(ctx):
        await restate.gather(*(ctx.run_typed("begin", begin, number=each) for each in RUNS))

    await rt.deploy()
    await rt.call("together")
    return rt.log == RUNS


@patch_test(lambda monkeypatch: monkeypatch.setattr(sdk, "_Tasks", server_context.Tasks))
async def test_runs_are_cancelled_in_order(rt):
    async def wait(number):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(NEVER.total_seconds())
        rt.note(number)

    @rt.handler()
    async def together(ctx):
        await restate.gather(*(ctx.run_typed("wait", wait, number=each) for each in RUNS))

    await rt.deploy()
    invocation = await rt.send("together")
    await asyncio.sleep(1)
    await rt.operate("kill", invocation)
    await rt.until(lambda: len(rt.log) == len(RUNS), "every run to end")
    return rt.log == RUNS


@patch_test(without_method(sdk._Context, "create_run_coroutine"))
async def test_the_endpoint_executes_each_run(rt):
    async def after_run():
        rt.note("after")

    @rt.handler()
    async def work(ctx):
        await ctx.run_typed("effect", lambda: rt.note("effect"))

    await rt.deploy()
    rt.endpoint.after_run = after_run
    await rt.call("work")
    return rt.log == ["effect", "after"]


@patch_test(without_method(sdk._Context, "awakeable"))
async def test_the_endpoint_learns_the_type_of_an_awakeable(rt):
    @rt.handler()
    async def make(ctx):
        return ctx.awakeable(type_hint=int)[0]

    await rt.deploy()
    rt.endpoint.on_awakeable = lambda *heard: rt.note(heard)
    awakeable_id = await rt.call("make")
    return rt.log == [(awakeable_id, int)]


@patch_test(without_substitute(server_context, "invoke_handler"))
async def test_a_setback_has_the_line_of_the_handler(rt):
    @rt.handler(**retries(1))
    async def broken(ctx):
        raise RuntimeError("try again")

    await rt.deploy()
    invocation = await rt.send("broken")
    await rt.reaches(invocation, "paused")
    return "test_sdk_patches.py" in rt.server.invocations[invocation].setback.place


@patch_test(without_substitute(server, "install_shutdown_hook"))
async def test_the_handler_of_sigterm_is_left_alone(rt):
    def on_sigterm(*_):
        pass

    before = signal.signal(signal.SIGTERM, on_sigterm)
    try:
        await rt.deploy()
        return signal.getsignal(signal.SIGTERM) is on_sigterm
    finally:
        signal.signal(signal.SIGTERM, before)


@patch_test(lambda monkeypatch: monkeypatch.setattr(server.logger, "filters", []))
async def test_a_failed_attempt_is_not_logged(rt):
    @rt.handler(**retries(1, "kill"))
    async def broken(ctx):
        raise RuntimeError("try again")

    listener = logging.Handler()
    listener.emit = rt.note
    server.logger.addHandler(listener)
    try:
        await rt.deploy()
        await rt.call("broken")
    finally:
        server.logger.removeHandler(listener)
    return not rt.log


def test_an_application_with_identity_keys_is_served(monkeypatch):
    async def probe(rt):
        await rt.deploy(identity_keys=[IDENTITY_KEY])
        return await rt.state()

    assert Simulated("patched").run(probe) == {}
    monkeypatch.setattr(sdk, "definition_of", lambda app: None)
    with pytest.raises(sdk.Unsupported, match="/discover answers 401"):
        Simulated("unpatched").run(probe)


def test_a_handler_can_be_asked_whether_it_replays():
    async def probe(rt):
        @rt.handler(inactivity_timeout=timedelta(0))
        async def nap(ctx):
            rt.note(sdk.is_replaying())
            await ctx.sleep(timedelta(0))
            rt.note(sdk.is_replaying())

        await rt.deploy()
        await rt.call("nap")
        return rt.log

    assert Simulated("replays").run(probe) == [False, True, False]


def test_outside_a_simulation_the_sdk_is_as_it_was():
    sdk.install()
    headers = [("content-type", "application/vnd.restate.invocation.v7")]
    assert type(server.VMWrapper(headers)) is vm.VMWrapper
