"""The process that runs the handlers: the SDK's ASGI application, behind the server's sockets."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextvars import Context, ContextVar
from typing import Any

from restate import TerminalError

from wavetank.sim import blame
from wavetank.sim.ambient import Unsupported
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.clock import SECOND
from wavetank.sim.explaining import code_in
from wavetank.sim.faults import RUN_FAILS, RUN_FAILS_LATE, FaultKind
from wavetank.sim.happenings import AnyHappening, Arrived
from wavetank.sim.network import Socket
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World
from wavetank.systems.node.app import NodeApp
from wavetank.systems.restate import manifest, sdk, wire
from wavetank.systems.restate.commands import WORDS
from wavetank.systems.restate.inbox import Inbox
from wavetank.systems.restate.invocation import Invocation
from wavetank.systems.restate.wire import Frame, Type

is_in_run: ContextVar[bool] = ContextVar("is_in_run", default=False)

_LAST_WORDS: dict[int, str] = {
    Type.OUTPUT: "output",
    Type.ERROR: "error",
    Type.SUSPENSION: "suspend",
}
_WORDS: dict[int, str] = {**WORDS, **_LAST_WORDS, Type.RUN_PROPOSAL: "result"}
# The end travels with the output, and the other is only a hint.
_NOT_SENT = {Type.END, Type.AWAITING_ON}


class Endpoint(AsgiServer):
    """`build` returns an application or services. It runs at each start, as memory does not last.

    Once it has first started, it asks the application for its handlers, and calls `on_discovered`.
    """

    def __init__(
        self,
        world: World,
        build: Callable[[], Any],
        on_discovered: Callable[[Endpoint], None],
        name: str = "endpoint",
    ) -> None:
        super().__init__(world, name, lambda: sdk.new_app(build()))
        self.process.serving = None  # all that it does is on behalf of an invocation
        self.handlers: tuple[manifest.Handler, ...] = ()
        self.after_run: Callable[[], Awaitable[None]] = _at_once  # before a result is sent
        self.failing_runs: dict[tuple[str, int], tuple[FaultKind, int]] = {}  # and how often still
        self.on_frame: Callable[[str, Frame], None] | None = None  # hears the topic too
        self.on_awakeable: Callable[[str, Any], None] = lambda awakeable_id, type_hint: None
        self.on_replay: Callable[[], None] = lambda: None
        self.offers_beginnings = False  # whether a fault can strike before a handler's first step
        self.on_effect: Callable[[Stream, str, str, bool], None] = lambda *effect: None
        self._on_discovered = on_discovered
        self._mount_path = ""

    @property
    def is_up(self) -> bool:
        return self.app is not None

    def accept(self, socket: Socket, invocation: Invocation) -> None:
        Stream(self, socket, invocation)

    def scope(self, method: str, path: str, headers: list[tuple[bytes, bytes]]) -> dict[str, Any]:
        path = self._mount_path + path
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "http_version": "2",
            "method": method,
            "scheme": "http",
            "path": path,
            "raw_path": path.encode(),
            "root_path": "",
            "query_string": b"",
            "headers": headers,
            "state": dict(self.state),
        }

    def _stop(self) -> None:
        self.app = None

    async def _start(self, app: Any) -> str:
        sdk.current_stream.set(_NO_STREAM)
        problem = await super()._start(app)
        if not (problem or self.handlers):
            self.app = app
            if mount := sdk.mount_in(app):
                self._mount_path = mount[0]
            self.handlers = manifest.handlers_in(await self._discover(app))
            if not self.handlers:
                raise Unsupported("the Restate application has no handlers")
            self._on_discovered(self)
        return problem

    async def _discover(self, app: Any) -> bytes:
        answer: list[dict[str, Any]] = []
        inbox = Inbox(self.process.loop)
        inbox.put(b"")

        async def send(message: dict[str, Any]) -> None:
            answer.append(message)

        headers = [(b"accept", manifest.ACCEPT.encode())]
        await app(self.scope("GET", "/discover", headers), inbox, send)
        body = b"".join(message.get("body", b"") for message in answer)
        if (status := answer[0]["status"] if answer else "nothing") != 200:
            text = body[:200].decode(errors="replace")
            raise Unsupported(f"it is no Restate application: /discover answers {status} {text}")
        return body


class Stream:
    """One attempt, as an ASGI request."""

    def __init__(self, endpoint: Endpoint, socket: Socket, invocation: Invocation) -> None:
        self.topic, self.attempt = invocation.topic, invocation.attempts
        self.handler, self.invocation_id = invocation.call.code_name, invocation.id
        self._endpoint, self._socket, self._world = endpoint, socket, endpoint.process.world
        self._path = f"/invoke/{invocation.call.service}/{invocation.call.handler}"
        self._is_replay = bool(invocation.journal)
        self._inbox = Inbox(endpoint.process.loop)
        self._unsent = b""
        self._has_ended = False
        self._error: BaseException | None = None
        self._call = invocation.call
        self.explains = self._world.explains
        self._commanding: list[tuple[int, str]] = []  # the type and the code of each unsent command
        socket.stop_listening()
        socket.on_frame = self._begin

    @property
    def is_lost(self) -> bool:
        return self._inbox.is_disconnected

    def note_error(self, error: BaseException) -> None:
        """The first explains the attempt's end: the SDK raises its own after a failed `run`."""
        self._error = self._error or error
        if self._world.escapes:
            self._world.escapes.add_hidden_by(error)

    def note_awakeable(self, awakeable_id: str, type_hint: Any) -> None:
        self._endpoint.on_awakeable(awakeable_id, type_hint)

    def note_command(self, kind: int, code: str) -> None:
        self._commanding.append((kind, code))

    def note_effect(self, what: str, place: str, is_replayed: bool) -> None:
        """The handler does something to the outside world, and not inside a `run`."""
        self._endpoint.on_effect(self, what, place, is_replayed)

    def record(self, what: AnyHappening) -> None:
        self._endpoint.process.record(self.topic, what)

    async def run(self, handle: int, action: Callable[[], Any]) -> Any:
        """Executes the closure of a `run`, which takes drawn time and can be made to fail."""
        world = self._world
        is_in_run.set(True)
        self._fail_if_chosen(handle, RUN_FAILS, "before")
        try:
            if not inspect.iscoroutinefunction(action):
                result = await asyncio.to_thread(action)
            else:
                if late_us := world.draw_work_us(self._endpoint.process.name, "run"):
                    await asyncio.sleep(late_us / SECOND)
                result = await action()
        except Exception as error:
            if not isinstance(error, TerminalError):
                self.note_error(error)
            raise
        await self._endpoint.after_run()
        self._fail_if_chosen(handle, RUN_FAILS_LATE, "after")
        # Its effect has happened, and its result has not left yet.
        world.clock.after(0, world.moment, self.topic, "run effect", True)
        return result

    def _fail_if_chosen(self, handle: int, kind: FaultKind, when: str) -> None:
        world, failing, run = self._world, self._endpoint.failing_runs, (self.topic, handle)
        if not world.chooser.active:
            return
        if run not in failing:
            fault = world.chooser.choose((kind,), f"{self.topic}: {when} a run")
            if fault is None:
                return
            times = "" if fault.amount == 1 else f", {fault.amount} times"
            text = f"its run fails {when} its effect{times}"
            world.inject(fault, self._endpoint.process.name, self.topic, text)
            failing[run] = kind, fault.amount
        chosen, times_left = failing[run]
        if chosen is kind and times_left:
            failing[run] = kind, times_left - 1
            raise ConnectionError(f"a fault, {when} the effect")

    def _begin(self, opening: bytes) -> None:
        process = self._endpoint.process
        self.record(Arrived("replays" if self._is_replay else "runs the handler"))
        if self.explains:
            self._world.explain_arrival(self._call)
        if self._is_replay:
            self._endpoint.on_replay()
        self._socket.on_frame = self._inbox.put
        self._socket.on_reset = self._inbox.disconnect
        self._inbox.put(opening)
        process.loop.create_task(self._serve(), context=Context())
        if self._endpoint.offers_beginnings:
            self._world.clock.after(0, self._world.moment, self.topic, "began")

    async def _serve(self) -> None:
        current_topic.set(self.topic)
        sdk.current_stream.set(self)
        headers = [(b"content-type", wire.CONTENT_TYPE.encode())]
        scope = self._endpoint.scope("POST", self._path, headers)
        problem = "the endpoint ended its answer early"
        try:
            await self._endpoint.app(scope, self._inbox, self._send)
        except Unsupported as error:
            self._world.abort(error)
        except Exception as error:
            self.note_error(error)
            problem = repr(error)
        if not self._has_ended:
            self._pass_on(wire.encode(Type.ERROR, code=500, message=problem))
        self._socket.stop_listening()
        self._error = None

    async def _send(self, message: dict[str, Any]) -> None:
        """Rule 3: the frames of one chunk leave one by one."""
        if message.get("status", 200) != 200:
            text = f"the endpoint answers {message['status']}"
            self._pass_on(wire.encode(Type.ERROR, code=500, message=text))
        if body := message.get("body"):
            frames, self._unsent = wire.split(self._unsent + body)
            for frame in frames:
                self._pass_on(frame)

    def _pass_on(self, frame: Frame) -> None:
        if self._has_ended:
            return
        if self._endpoint.on_frame:
            self._endpoint.on_frame(self.topic, frame)
        if frame.type in _NOT_SENT:
            return
        if frame.type == Type.ERROR:
            frame = self._explained(frame)
        elif self._commanding and self._commanding[0][0] == frame.type:
            _, frame.code = self._commanding.pop(0)
        self._socket.send(_WORDS.get(frame.type, "a message"), frame)
        if frame.type in _LAST_WORDS:
            self._has_ended = True
            self._inbox.put(b"")  # as the server ends its input when it reads this

    def _explained(self, frame: Frame) -> Frame:
        error = frame.decode()
        error.message = blame.without_addresses(error.message)
        explained = wire.pack(frame.type, error)
        app = self._endpoint.app
        if isinstance(app, NodeApp):
            self._error = None  # the message's own stack says more than an earlier error
            self.note_error(app.life.program.thrown(error.stack.partition("\n")[0], error.stack))
        if self._error:
            explained.place = blame.innermost_own(blame.raised_at(self._error))
            if self.explains:
                explained.code = code_in(blame.raised_at(self._error))
        return explained


_NO_STREAM: Any = object()  # at the start, which is simulated too


async def _at_once() -> None:
    pass
