"""Running Restate's Python SDK, as it is, in the simulator.

The SDK's core is compiled, so the simulator's clocks and seeds do not reach it. Three things would
then differ from run to run: the due time of a sleep or a delayed send, the order in which runs that
are awaited together start, and the order in which they are cancelled. Each is put right here. Other
patches tell the endpoint what the protocol does not, and keep the SDK off the process's signals and
log. All act only while `current_stream` is set. They replace private names of the SDK, so its minor
version is pinned, and each has a test that fails without it.
"""

from __future__ import annotations

import asyncio
import copy
import functools
import logging
import sys
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

import restate
from restate import server, server_context, vm
from restate.endpoint import Endpoint
from restate.serde import DefaultSerde
from restate.server_types import ReceiveChannel

from wavetank.sim.ambient import Unsupported
from wavetank.sim.explaining import code_here
from wavetank.systems.restate import wire
from wavetank.systems.restate.inbox import Inbox
from wavetank.systems.restate.wire import Type


class Stream(Protocol):
    """The endpoint's side of an attempt."""

    explains: bool

    def note_command(self, kind: int, code: str) -> None: ...
    def note_error(self, error: BaseException) -> None: ...
    def note_awakeable(self, awakeable_id: str, type_hint: Any) -> None: ...
    async def run(self, handle: int, action: Callable[[], Any]) -> Any: ...


current_stream: ContextVar[Stream | None] = ContextVar("current_stream", default=None)

_DEFAULT_SERDE: Any = DefaultSerde()


def is_replaying() -> bool:
    """Whether the handler that asks has not yet come to the end of its journal."""
    context: Any = server_context._restate_context_var.get(None)
    return context is not None and context.vm.is_replaying()


def definition_of(app: Any) -> Endpoint | None:
    """What `restate.app` made this application from, if it did."""
    cells = getattr(app, "__closure__", None) or ()
    contents = (cell.cell_contents for cell in cells)
    return next((each for each in contents if isinstance(each, Endpoint)), None)


def mount_in(app: Any) -> tuple[str, Endpoint] | None:
    """The path and definition of a Restate application, also inside one of FastAPI or Starlette."""
    if definition := definition_of(app):
        return "", definition
    for route in getattr(app, "routes", ()):
        if not hasattr(route, "app"):
            continue
        if inner := mount_in(route.app):
            path, definition = inner
            return getattr(route, "path", "") + path, definition
    return None


def is_servable(code: Any) -> bool:
    """Whether it is a service, an object or a workflow, or a list of them."""
    parts = code if isinstance(code, list | tuple) else [code]
    return bool(parts) and all(hasattr(each, "__restate_services__") for each in parts)


def new_app(code: Any) -> Any:
    """An ASGI application that remembers nothing of an earlier process."""
    install()
    if "restate.sessions" in sys.modules:
        _refuse_sessions()
    if is_servable(code):
        return restate.app(list(code) if isinstance(code, list | tuple) else [code])
    if definition := definition_of(code):
        definition = copy.copy(definition)
        definition.identity_keys = []  # the simulated server has no key to sign with
        return definition.app()  # type: ignore[no-untyped-call]
    return code


class _Machine(vm.VMWrapper):
    """The SDK's state machine."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._due_ms: deque[int] = deque()  # for the sleeps and delayed sends that have not left
        self._progress: deque[Any] = deque()

    def sys_sleep(self, millis: int, name: str | None = None) -> Any:
        is_new = not self.is_replaying()
        handle = super().sys_sleep(millis, name)
        if is_new:
            self._due_ms.append(time.time_ns() // 1_000_000 + millis)
        return handle

    def sys_send(self, *arguments: Any, **options: Any) -> Any:
        is_new = not self.is_replaying()
        handle = super().sys_send(*arguments, **options)
        if is_new and options.get("delay") is not None:
            self._due_ms.append(time.time_ns() // 1_000_000 + options["delay"])
        return handle

    def take_output(self) -> bytes:
        output = super().take_output()
        if not (output and self._due_ms):
            return output
        frames, rest = wire.split(bytes(output))
        return b"".join(self._retimed(frame).data for frame in frames) + rest

    def do_progress(self, unresolved_future: Any) -> Any:
        """The core names the runs to start one by one, in the order of a hash map."""
        if not self._progress:
            progress, runs = super().do_progress(unresolved_future), []
            if isinstance(unresolved_future, vm.SingleUnresolvedFuture):
                return progress
            while isinstance(progress, vm.DoProgressExecuteRun):
                runs.append(progress)
                progress = super().do_progress(unresolved_future)
            self._progress += [*sorted(runs, key=lambda run: run.handle), progress]
        return self._progress.popleft()

    def _retimed(self, frame: wire.Frame) -> wire.Frame:
        if frame.type not in (Type.SLEEP, Type.SEND):
            return frame
        command = frame.decode()
        if not command.due_ms:
            return frame
        command.due_ms = self._due_ms.popleft()
        return wire.pack(frame.type, command)


class _ExplainingMachine(_Machine):
    """A machine that tells the endpoint which line makes each command that changes something."""

    def sys_set_state(self, *arguments: Any, **options: Any) -> Any:
        self._note(Type.SET)
        return super().sys_set_state(*arguments, **options)

    def sys_clear_state(self, *arguments: Any, **options: Any) -> Any:
        self._note(Type.CLEAR)
        return super().sys_clear_state(*arguments, **options)

    def sys_call(self, *arguments: Any, **options: Any) -> Any:
        self._note(Type.CALL)
        return super().sys_call(*arguments, **options)

    def sys_send(self, *arguments: Any, **options: Any) -> Any:
        self._note(Type.SEND)
        return super().sys_send(*arguments, **options)

    def _note(self, kind: int) -> None:
        if self.is_replaying():
            return
        if stream := current_stream.get():
            stream.note_command(kind, code_here())


def _new_machine(*arguments: Any, **options: Any) -> _Machine:
    stream = current_stream.get()
    assert stream
    machine = _ExplainingMachine if stream.explains else _Machine
    return machine(*arguments, **options)


class _Tasks:
    """The SDK keeps these in a set, whose order depends on memory addresses."""

    def __init__(self) -> None:
        self._futures: list[asyncio.Future[Any]] = []

    def add(self, future: asyncio.Future[Any]) -> None:
        self._futures.append(future)

    def cancel(self) -> None:
        for future in self._futures:
            future.cancel()


class _Context(server_context.ServerInvocationContext):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.tasks = _Tasks()  # type: ignore[assignment]

    def awakeable(self, serde: Any = _DEFAULT_SERDE, type_hint: Any = None) -> Any:
        """The protocol does not say what kind of value an awakeable expects."""
        stream = current_stream.get()
        assert stream
        awakeable_id, future = super().awakeable(serde, type_hint)
        stream.note_awakeable(awakeable_id, type_hint)
        return awakeable_id, future

    async def create_run_coroutine(self, handle: int, action: Any, *options: Any) -> None:
        stream = current_stream.get()
        assert stream
        watched = functools.partial(stream.run, handle, action)
        await super().create_run_coroutine(handle, watched, *options)


_invoke_handler = vars(server_context)["invoke_handler"]


async def _invoke_and_watch(**arguments: Any) -> Any:
    """The protocol does not say on which line a mismatch arose, and the exception does."""
    stream = current_stream.get()
    assert stream
    try:
        return await _invoke_handler(**arguments)
    except BaseException as error:
        stream.note_error(error)
        raise


def _channel_of(receive: Any) -> Any:
    return receive if isinstance(receive, Inbox) else ReceiveChannel(receive)


def _is_real(record: logging.LogRecord) -> bool:
    """The SDK logs a traceback for each failed attempt, and a campaign has thousands."""
    return current_stream.get() is None


@functools.cache
def install() -> None:
    _substitute(server, "VMWrapper", _new_machine)
    _substitute(server, "ServerInvocationContext", _Context)
    _substitute(server, "ReceiveChannel", _channel_of)
    _substitute(server, "install_shutdown_hook", lambda *arguments, **options: None)
    _substitute(server_context, "invoke_handler", _invoke_and_watch)
    for module in server, server_context:
        module.logger.addFilter(_is_real)


@functools.cache
def _refuse_sessions() -> None:
    """Makes the SDK's session objects raise `Unsupported` in a run.

    They have a compiled state machine and database of their own, which no patch reaches.
    """

    def refuse(*arguments: Any) -> None:
        raise Unsupported("the simulated Restate cannot run session objects (restate.sessions)")

    _substitute(sys.modules["restate.sessions._object"], "PyExplicitRecoveryVM", refuse)


def _substitute(module: Any, name: str, simulated: Callable[..., Any]) -> None:
    real = getattr(module, name)

    @functools.wraps(real, updated=())
    def dispatch(*arguments: Any, **options: Any) -> Any:
        return (simulated if current_stream.get() else real)(*arguments, **options)

    setattr(module, name, dispatch)
