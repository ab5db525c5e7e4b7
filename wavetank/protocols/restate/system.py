"""An application on the simulated Restate, with the outside hosts that it calls."""

import copy
import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec

from wavetank.protocols.restate import values
from wavetank.protocols.restate.settings import Settings
from wavetank.sim import faults
from wavetank.systems import factories
from wavetank.systems.asgi import Asgi
from wavetank.systems.node.program import Program
from wavetank.systems.node.schemas import types_of
from wavetank.systems.restate import replays, sdk
from wavetank.systems.restate.invocation import Call
from wavetank.systems.restate.manifest import Handler
from wavetank.systems.restate.system import Restate

_HOW_TO_SUPPLY = (
    "to give it one answer for every request, add --set 'answers={{\"{host}\" = {{ok = true}}}}'; "
    "docs/restate.md shows how to supply an application"
)


class AppSystem(Restate):
    faults = (
        faults.DELAY,
        faults.DROP,
        faults.DUPLICATE,
        faults.PARTITION,
        faults.DISCONNECT,
        faults.CUT,
        faults.RECHUNK,
        faults.CLOCK_SKEW,
        faults.CANCEL,
        faults.KILL,
        faults.SERVER_CRASH,
        faults.SERVER_PAUSE,
        faults.ENDPOINT_CRASH,
        faults.ENDPOINT_PAUSE,
        faults.SUSPEND,
        faults.RUN_FAILS,
        faults.RUN_FAILS_LATE,
    )

    def __init__(self, settings: Settings, handlers: Any) -> None:
        app, hosts = _parts(handlers)
        super().__init__(app)
        self._is_calm = False
        self._eager_state_bytes = settings.eager_state_bytes
        for host, answer in settings.answers.items():
            hosts[host.lower()] = partial(_answering, msgspec.json.encode(answer))
        self.hosts = {
            host: copy.copy(each) if isinstance(each, Asgi) else Asgi(each)
            for host, each in hosts.items()
        }

    def start(self) -> None:
        super().start()
        self.server.label = _label
        self.endpoint.offers_beginnings = True
        self.http.how_to_supply = _HOW_TO_SUPPLY
        self.http.on_outgoing = replays.note_request

    def is_idle(self) -> bool:
        """True once the faults stop, since an invocation may rightly wait for days."""
        return self._is_calm or not self.server.unfinished

    async def calm(self) -> None:
        self._is_calm = True
        await super().calm()

    def input_schema(self, handler: Handler) -> values.Schema | None:
        """The schema for a handler that takes JSON, or None if its type shows no input."""
        declared: values.Schema = (handler.input or {}).get("jsonSchema") or True
        if not isinstance(self.app, Program):
            hinted = values.schema_of(self._input_hint(handler.service, handler.name))
            return declared if hinted is True else hinted
        if declared is not True:
            return declared
        siblings = [e.name for e in self.endpoint.handlers if e.service == handler.service]
        return types_of(self.app).of_input(handler.service, handler.name, siblings)

    def awakeable_schema(self, hint: Any) -> values.Schema:
        """The schema of its value, from a Python type or the TypeScript lines that made it."""
        if isinstance(self.app, Program):
            return types_of(self.app).of_awakeable(hint or ())
        return values.schema_of(hint)

    def how_to_replace_a_guess(self, setting: str) -> str:
        problem = types_of(self.app).problem if isinstance(self.app, Program) else ""
        return f"set {setting}; or {problem}" if problem else f"set {setting}"

    def _input_hint(self, service: str, handler: str) -> Any:
        """The annotation of its input, which says more than the SDK puts in the JSON schema."""
        if mount := sdk.mount_in(self.endpoint.app):
            hint = mount[1].services[service].handlers[handler].handler_io.input_type
            return hint and hint.annotation
        return None


def problem_of(subject: Any) -> str | None:
    """What keeps this from being tested as an application, if anything."""
    if isinstance(subject, Mapping):
        if sum(map(_is_restate, subject.values())) != 1:
            return "exactly one host of the dictionary must be a Restate application"
        for host, build in _parts(subject)[1].items():
            if isinstance(build, Asgi):
                continue
            if not callable(build) or factories.check_arguments(build, ("files", "http")):
                return f"{host} needs a function that builds an ASGI application"
        return None
    if isinstance(subject, Program) or _is_restate(subject) or is_asgi(subject):
        return None
    if callable(subject):
        return factories.check_arguments(subject, ())
    return (
        "it is not what `restate.app` returns, a service, a list of services, or a function that "
        "returns one of these"
    )


def is_asgi(subject: Any) -> bool:
    return callable(subject) and "receive" in inspect.signature(subject).parameters


def _is_restate(code: Any) -> bool:
    return isinstance(code, Restate) or sdk.is_servable(code) or bool(sdk.mount_in(code))


def _parts(subject: Any) -> tuple[Any, dict[str, Any]]:
    """The application, and a function that builds each other host."""
    hosts = {}
    if isinstance(subject, Mapping):
        hosts = {host: each for host, each in subject.items() if not _is_restate(each)}
        [subject] = filter(_is_restate, subject.values())
    app = subject.app if isinstance(subject, Restate) else subject
    return app, hosts


def _label(call: Call) -> str:
    return f"of {call.service}/{call.key}" if call.key else f"of {call.service}"


def _answering(body: bytes) -> Any:
    async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            headers = [(b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body})

    return app
