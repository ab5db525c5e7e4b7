"""What the simulated Restate leaves out, it refuses by name."""

import json
from datetime import timedelta

import httpx
import pytest
import restate
from restate import sessions

from tests.restate_rules import ingress_app
from tests.restate_rules.simulated import Simulated
from wavetank.sim.ambient import Unsupported
from wavetank.systems.restate import manifest, sdk, wire
from wavetank.systems.restate.system import Restate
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
        ({}, {}, {"name": "say-hello"}, "refuse to register Greeter/say-hello"),
    ],
)
def test_manifests(endpoint, service, handler, named):
    services = [{"name": "Greeter", "ty": "SERVICE", "handlers": [{"name": "greet"} | handler]}]
    services[0] |= service
    answer = {"minProtocolVersion": 5, "maxProtocolVersion": 7, "services": services} | endpoint
    with pytest.raises(Unsupported, match=named):
        manifest.handlers_in(json.dumps(answer).encode())


def deploy_one(runtime, service, handler="greet", service_options=None, **options):
    async def greet(ctx):
        pass

    async def probe(rt):
        rt.services.append(restate.Service(service, **service_options or {}))
        rt.services[-1].handler(handler, **options)(greet)
        await rt.deploy()
        return await rt.call(handler)

    return runtime.run(probe)


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"service": "9lives"}, "match"),
        ({"service": "Greeter", "handler": "say-hello"}, "match"),
        ({"service": "RestateGreeter"}, "reserved"),
        ({"service": "OpenApi"}, "reserved"),
        ({"service": "Greeter", "inactivity_timeout": -timedelta(seconds=1)}, "negative|-1000"),
        (
            {
                "service": "Greeter",
                "service_options": {"ingress_private": True},
                "ingress_private": False,
            },
            "private.* public",
        ),
    ],
)
def test_what_neither_server_registers(runtime, declared, cause):
    refusal = Unsupported if isinstance(runtime, Simulated) else AssertionError
    with pytest.raises(refusal, match=cause):
        deploy_one(runtime, **declared)


@pytest.mark.parametrize("service", ["MyRestate", "openapi2", "a.b-c"])
def test_names_that_both_servers_register(runtime, service):
    assert deploy_one(runtime, service, "_greet") is None


def test_an_application_with_no_handlers():
    async def probe(rt):
        rt.services.clear()
        await rt.deploy()

    with pytest.raises(Unsupported, match="has no handlers"):
        Simulated("refused").run(probe)


def test_a_preflight():
    system = Restate(ingress_app.SERVICES)

    async def ask():
        async with httpx.AsyncClient(base_url=system.url) as http:
            await http.options("/Desk/echo")

    with pytest.raises(Unsupported, match="a browser's preflight"):
        system.probe(ask)
