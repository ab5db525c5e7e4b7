"""The process that runs the user's handlers."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from restate.exceptions import SdkInternalBaseException
from restate.handler import Handler

from wavetank.sim.ambient import Unsupported
from wavetank.sim.happenings import Noted
from wavetank.sim.network import Socket
from wavetank.sim.process import Process
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World
from wavetank.systems.restate.context import Context
from wavetank.systems.restate.frames import Start
from wavetank.systems.restate.journal import Journal


class Endpoint:
    """`build` returns the services. It runs again at each restart, since memory does not last."""

    def __init__(self, world: World, build: Callable[[], Iterable[Any]]) -> None:
        self.process = Process(world, "endpoint")
        self.handlers: dict[tuple[str, str], tuple[Any, Handler[Any, Any]]] = {}
        self.after_run: Callable[[], Awaitable[None]] = _at_once  # before a result is sent
        self._build = build
        self._boot()
        self.process.on_restart.append(self._boot)

    def accept(self, socket: Socket, topic: str) -> None:
        def begin(start: Start) -> None:
            self.process.record(topic, Noted("replays" if start.journal else "runs the handler"))
            self.process.loop.create_task(
                self._attempt(socket, Journal(socket, start), start, topic)
            )

        socket.on_frame = begin
        socket.on_reset = lambda: None

    def _boot(self) -> None:
        self.handlers = {
            (service.name, name): (service, handler)
            for service in self._build()
            for name, handler in service.handlers.items()
        }

    async def _attempt(self, socket: Socket, journal: Journal, start: Start, topic: str) -> None:
        current_topic.set(topic)
        _, handler = self.handlers[start.call.service, start.call.handler]
        context = Context(self.process, journal, handler, start, self.after_run)
        try:
            await context.invoke()
        except Unsupported as error:
            self.process.world.abort(error)
        except (Exception, SdkInternalBaseException, asyncio.CancelledError):
            pass  # the SDK has already turned it into an error frame, or the connection is gone
        journal.flush()
        socket.stop_listening()
        context.on_attempt_finished()


async def _at_once() -> None:
    pass
