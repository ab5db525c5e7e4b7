"""The ingress over HTTP: the routes of the real server, as a host on the simulated network."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, NoReturn
from urllib.parse import parse_qsl

import msgspec

from wavetank.sim.ambient import Unsupported
from wavetank.sim.happenings import Changed
from wavetank.sim.loop import settle
from wavetank.sim.trace import current_topic
from wavetank.systems.restate import answers, awakeables, validation
from wavetank.systems.restate.answers import Answer, Rejected
from wavetank.systems.restate.commands import NOT_FOUND
from wavetank.systems.restate.invocation import Call, Failure, Invocation, Outcome
from wavetank.systems.restate.manifest import Handler
from wavetank.systems.restate.server import Server

INGRESS_PORT, ADMIN_PORT = 8080, 9070
USUAL_NAMES = ("localhost", "127.0.0.1", "restate")

_MOST_SEGMENTS = 7
_SERVICE_PATHS = "either /:service-name/:handler or /:object-name/:object-key/:handler"
_VERB_PATHS = (
    "/restate/call/:service/:handler, /restate/send/:service/:handler, "
    "/restate/scope/:scope/call/:service/:handler, /restate/attach/:invocation_id, "
    "/restate/output/:invocation_id, or /restate/lookup"
)
_AWAKEABLE_PATHS = "either /restate/awakeables/:id/resolve or /restate/awakeables/:id/reject"
_INVOCATION_PATHS = (
    "either /restate/invocation/:invocation_id/output or /restate/invocation/:invocation_id/attach "
    "or /restate/invocation/:invocation_target/:idempotency_key/output "
    "or /restate/invocation/:invocation_target/:idempotency_key/attach"
)
_WORKFLOW_PATHS = (
    "either /restate/workflow/:workflow_name/:workflow_key/output "
    "or /restate/workflow/:workflow_name/:workflow_key/attach"
)


class _Request(NamedTuple):
    method: str
    path: str  # still percent-encoded
    query: str
    headers: dict[str, str]
    body: bytes
    topic: str
    port: int
    respond: Callable[[Answer], None]


class _Target(msgspec.Struct, tag_field="target", rename="camel", kw_only=True):
    """The body of `POST /restate/attach` and of `POST /restate/output`."""

    scope: str | None = None


class _ById(_Target, tag="invocation"):
    invocation_id: str


class _ByWorkflow(_Target, tag="workflow"):
    workflow_name: str
    workflow_key: str


class _ByIdempotencyKey(_Target, tag="idempotentInvocation"):
    service: str
    handler: str
    idempotency_key: str
    key: str | None = None


class Routes:
    """The ingress as an ASGI application. A crash of the server resets its connections."""

    def __init__(self, server: Server) -> None:
        self.process = server.process
        self.state: dict[str, Any] = {}
        self.last_error = ""
        self.invocations: dict[str, Invocation] = {}  # what each request was about, by its topic
        self._server = server

    @property
    def app(self) -> Any:
        return self._serve if self.process.up else None

    async def _serve(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        answered: asyncio.Future[Answer] = self.process.loop.create_future()
        request = _Request(
            scope["method"],
            scope["raw_path"].decode(),
            scope["query_string"].decode(),
            {name.decode().lower(): value.decode("latin-1") for name, value in scope["headers"]},
            (await receive())["body"],
            current_topic.get(),
            scope["server"][1],
            partial(settle, answered),
        )
        # Not in this task: the server's steps offer moments to faults, and one may be its crash.
        self._server.later(0, self._handle, request)
        status, headers, body = await answered
        fields = [(name.encode(), value.encode()) for name, value in headers.items()]
        fields.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": fields})
        await send({"type": "http.response.body", "body": body})

    def _handle(self, request: _Request) -> None:
        try:
            self._route(request)
        except Rejected as rejected:
            request.respond(rejected.answer)
        except Unsupported as error:
            self._server.world.abort(error)

    def _route(self, request: _Request) -> None:
        if request.port == ADMIN_PORT:
            instead = "; a test has sim.cancel, sim.kill, sim.pause, sim.resume and sim.state"
            _leave_out(request, f"admin API{instead}")
        if request.method == "OPTIONS":
            _leave_out(request, "answers to a browser's preflight")
        segments = request.path.strip("/").split("/")
        if not 2 <= len(segments) <= _MOST_SEGMENTS:
            raise Rejected(400, f"bad path: {request.path}")
        match segments:
            case ["restate", verb, *rest]:
                self._route_own(request, verb, rest)
            case ["openapi", *_]:
                raise Rejected(404, "not found")
            case [service, *rest]:
                key, rest = self._take_key(service, rest)
                if not rest or rest[1:] not in ([], ["send"]):
                    raise _bad_path(_SERVICE_PATHS)
                self._invoke(request, service, key, rest[0], is_send=len(rest) == 2)

    def _route_own(self, request: _Request, verb: str, rest: list[str]) -> None:
        """The paths below /restate."""
        match verb, rest:
            case "health", _:
                _require_method(request, "GET")
                services = sorted({service for service, _ in self._server.handlers})
                request.respond(answers.as_json(200, {"services": services}))
            case (("call" | "send"), [service, *rest]):
                key, rest = self._take_key(service, rest)
                if len(rest) != 1:
                    raise _bad_path(_VERB_PATHS)
                self._invoke(request, service, key, rest[0], is_send=verb == "send")
            case (("attach" | "output"), []):
                _require_method(request, "POST")
                self._report(request, verb, self._named_in_body(request))
            case (("attach" | "output"), [invocation_id]):
                self._get(request, verb, self._by_id(invocation_id))
            case (("call" | "send" | "attach" | "output"), _):
                raise _bad_path(_VERB_PATHS)
            case (("awakeables" | "a"), [awakeable_id, action, *_]):
                self._complete_awakeable(request, awakeable_id, action)
            case (("awakeables" | "a"), _):
                raise _bad_path(_AWAKEABLE_PATHS)
            case "invocation", [invocation_id, action]:
                self._get(request, action, self._by_id(invocation_id))
            case "invocation", [service, *rest] if len(rest) > 1:
                key, rest = self._take_key(service, rest)
                if len(rest) < 3:
                    raise _bad_path(_INVOCATION_PATHS)
                handler, idempotency_key, action, *_ = rest
                call = Call(service, handler, key, b"", idempotency_key)
                self._get(request, action, self._server.find_call(call))
            case "invocation", _:
                raise _bad_path(_INVOCATION_PATHS)
            case "workflow", [service, key, action, *_]:
                found = self._server.find_workflow(service, validation.decoded_key(key))
                self._get(request, action, found)
            case "workflow", _:
                raise _bad_path(_WORKFLOW_PATHS)
            case "scope", _:
                _leave_out(request, "scopes")
            case (("lookup" | "status"), _):
                _leave_out(request, f"{verb} route")
            case _:
                raise Rejected(404, "not found")

    def _take_key(self, service: str, segments: list[str]) -> tuple[str, list[str]]:
        """The key, if the service has keys, and the segments that follow."""
        for _, handler in self._server.handlers.values():
            if handler.service == service:
                if handler.is_keyed and segments:
                    return validation.decoded_key(segments[0]), segments[1:]
                return "", segments
        advice = "make sure to register the service before calling it."
        raise Rejected(404, f"service '{service}' not found, {advice}")

    def _invoke(self, request: _Request, service: str, key: str, name: str, is_send: bool) -> None:
        handler = self._public_handler(service, name)
        call, delay_us = _read_call(request, handler, key)
        if delay_us is not None and not is_send:
            advice = "The delay is supported only with sends"
            raise Rejected(400, f"cannot use the delay query parameter with calls. {advice}")
        server = self._server
        invocation, is_new = server.create(call, self._topic_for(request, call))
        self.invocations.setdefault(request.topic, invocation)
        if is_new and delay_us is not None:
            invocation.due_at_us = server.world.now_us + delay_us
        if is_send:
            request.respond(answers.accepted(invocation, is_new))
        elif refusal := server.refusal_to_join(invocation, is_new):
            request.respond(answers.ended(invocation, refusal))
        else:
            self._answer_at_end(request, invocation)
        if is_new:
            if is_send:  # no answer will show in a story how it ended
                server.attach(invocation, partial(self._tell_end, invocation))
            server.later(delay_us or 0, server.admit, invocation)

    def _public_handler(self, service: str, name: str) -> Handler:
        if (service, name) not in self._server.handlers:
            raise Rejected(
                404,
                f"the service '{service}' exists, but the handler '{name}' was not found, "
                "check that the handler exists in the latest registered service version.",
            )
        _, handler = self._server.handlers[service, name]
        if handler.private:
            self._server.world.marks.add("private-handler-refused")
            raise Rejected(400, "the invoked service is not public")
        return handler

    def _topic_for(self, request: _Request, call: Call) -> str:
        """A request's own, unless a handler or some background work made it, or it came twice."""
        server, topic = self._server, request.topic
        taken = self.invocations, server.unfinished, server.world.processes
        return server.describe(call) if any(topic in each for each in taken) else topic

    def _tell_end(self, invocation: Invocation, outcome: Outcome) -> None:
        text = (
            f"fails: {outcome.code} {outcome.message}" if isinstance(outcome, Failure) else "ends"
        )
        self.process.record(invocation.topic, Changed(text))

    def _get(self, request: _Request, action: str, invocation: Invocation | None) -> None:
        if action == "status":
            _leave_out(request, "status route")
        if action not in ("attach", "output"):
            raise Rejected(404, "not found")
        _require_method(request, "GET")
        self._report(request, action, invocation)

    def _report(self, request: _Request, action: str, invocation: Invocation | None) -> None:
        if invocation is None:
            if action == "output":
                raise Rejected(404, "invocation not found")
            request.respond(answers.error(NOT_FOUND))
            return
        self.invocations.setdefault(request.topic, invocation)
        if action == "output" and invocation.outcome is None:
            raise Rejected(470, "the invocation exists but has not completed yet")
        self._answer_at_end(request, invocation)

    def _answer_at_end(self, request: _Request, invocation: Invocation) -> None:
        if invocation.outcome is None:
            self._server.attach(
                invocation, lambda outcome: request.respond(answers.ended(invocation, outcome))
            )
        else:
            request.respond(answers.kept(invocation))

    def _by_id(self, invocation_id: str) -> Invocation | None:
        if not invocation_id.startswith("inv_"):
            raise Rejected(400, f"bad invocation id '{invocation_id}': bad format")
        return self._server.find(invocation_id)

    def _named_in_body(self, request: _Request) -> Invocation | None:
        try:
            target = msgspec.json.decode(request.body, type=_ById | _ByWorkflow | _ByIdempotencyKey)
        except msgspec.DecodeError as error:
            raise Rejected(400, f"invalid request body: {error}") from None
        if target.scope is not None:
            _leave_out(request, "scopes")
        if isinstance(target, _ById):
            return self._by_id(target.invocation_id)
        if isinstance(target, _ByWorkflow):
            return self._server.find_workflow(target.workflow_name, target.workflow_key)
        call = Call(target.service, target.handler, target.key or "", b"", target.idempotency_key)
        return self._server.find_call(call)

    def _complete_awakeable(self, request: _Request, awakeable_id: str, action: str) -> None:
        if action not in ("resolve", "reject"):
            raise Rejected(404, "not found")
        _require_method(request, "POST")
        try:
            invocation_id, index = awakeables.parse(awakeable_id)
        except ValueError:
            raise Rejected(400, f"bad awakeable id '{awakeable_id}': bad format") from None
        outcome: Outcome = request.body
        if action == "reject":
            outcome = Failure(500, request.body.decode(errors="replace"))
        if invocation := self._server.find(invocation_id):
            self.invocations.setdefault(request.topic, invocation)
        request.respond(Answer(202, {}))
        self._server.signal(invocation_id, ("signal_index", index), outcome)


def _read_call(request: _Request, handler: Handler, key: str) -> tuple[Call, int | None]:
    """The call, and its delay if it has one."""
    headers = request.headers
    idempotency_key = headers.get("idempotency-key")
    if idempotency_key is not None and handler.kind == "main":
        raise Rejected(
            400,
            "cannot use the idempotency key with workflow handlers. "
            "The handler invocation will already be idempotent by the workflow key itself.",
        )
    _require_method(request, "GET", "POST")
    validation.check_input(handler.input, headers.get("content-type"), request.body)
    query = {name.lower(): text for name, text in parse_qsl(request.query, keep_blank_values=True)}
    delay_us = validation.delay_us(query["delay"]) if "delay" in query else None
    if headers.get("x-restate-limit-key") or query.get("limit-key"):
        raise Rejected(400, "limit-key requires a scope to be set")
    target = f"{request.path}?{request.query}" if request.query else request.path
    passed = validation.headers_for_handler(target, headers)
    return Call(handler.service, handler.name, key, request.body, idempotency_key, passed), delay_us


def _require_method(request: _Request, *methods: str) -> None:
    if request.method not in methods:
        raise Rejected(405, "method not allowed")


def _bad_path(expected: str) -> Rejected:
    return Rejected(400, f"bad path, expected {expected}")


def _leave_out(request: _Request, what: str) -> NoReturn:
    raise Unsupported(f"{request.method} {request.path}: the simulated Restate has no {what}")
