"""What the simulated Restate leaves out, it refuses by name."""

import json

import pytest
from restate import sessions

from tests.restate_rules.simulated import Simulated
from wavetank.sim.ambient import Unsupported
from wavetank.systems.restate import manifest, sdk, wire
from wavetank.systems.restate.wire import Type


def refused(named, act):
    """A handler that does `act(rt, ctx)` must stop the run with these words."""

    async def probe(rt):
        @rt.handler()
        async def actor(ctx):
            act(rt, ctx)

        await rt.deploy()
        await rt.call("actor")

    with pytest.raises(Unsupported, match=named):
        Simulated("refused").run(probe)


@pytest.mark.parametrize("option", ["scope", "limit_key"])
def test_scopes_and_limit_keys(option):
    def act(rt, ctx):
        ctx.generic_send(rt.object.name, "dump", b"", "k", **{option: "tenant"})

    refused("no scopes, and no limit keys", act)


@pytest.mark.parametrize(
    ("frame", "named"),
    [
        (wire.encode(0x0415), "unknown type 0x0415"),
        (wire.encode(Type.GET_OUTPUT), "GetInvocationOutput"),
        (wire.encode(Type.ATTACH, completion_id=1), "only by invocation id"),
    ],
)
def test_messages_that_the_python_sdk_never_sends(frame, named):
    refused(named, lambda rt, ctx: sdk.current_stream.get()._pass_on(frame))


def test_session_objects():
    notes = sessions.SessionObject("notes")

    @notes.handler
    async def add(ctx: sessions.SessionContext) -> None:
        pass

    async def probe(rt):
        @rt.handler()
        async def caller(ctx):
            await ctx.generic_call("notes", "add", b"", "k")

        rt.declared = lambda: [rt.object, notes]
        await rt.deploy()
        await rt.call("caller")

    with pytest.raises(Unsupported, match="session objects"):
        Simulated("refused").run(probe)


@pytest.mark.parametrize(
    ("endpoint", "service", "handler", "named"),
    [
        ({"minProtocolVersion": 8, "maxProtocolVersion": 9}, {}, {}, "versions 8 to 9"),
        ({}, {"ty": "ACTOR"}, {}, "of the type ACTOR"),
        ({}, {"rateLimit": 5}, {}, "Greeter/greet declares rateLimit"),
        ({}, {}, {"priority": 1}, "Greeter/greet declares priority"),
        ({}, {}, {"name": "say-hello"}, "a handler named Greeter/say-hello"),
    ],
)
def test_manifests(endpoint, service, handler, named):
    services = [{"name": "Greeter", "ty": "SERVICE", "handlers": [{"name": "greet"} | handler]}]
    services[0] |= service
    answer = {"minProtocolVersion": 5, "maxProtocolVersion": 7, "services": services} | endpoint
    with pytest.raises(Unsupported, match=named):
        manifest.handlers_in(json.dumps(answer).encode())
