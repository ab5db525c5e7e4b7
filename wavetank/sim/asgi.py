"""A process that serves an ASGI application, and starts it again after a crash."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from wavetank.sim.blame import without_addresses
from wavetank.sim.happenings import Raised
from wavetank.sim.process import Process
from wavetank.sim.world import World

_RESTART_SECONDS = 1


class AsgiServer:
    def __init__(self, world: World, name: str, build: Callable[[], Any]) -> None:
        self.process = Process(world, name)
        self.app: Any = None  # until it has started
        self.state: dict[str, Any] = {}
        self.last_error = ""
        self._build = build
        self.process.serving = []
        self.process.on_crash.append(self._stop)
        self.process.on_restart.append(self._boot)
        self._boot()

    def _stop(self) -> None:
        self.app, self.process.serving = None, []

    def _boot(self) -> None:
        self.process.spawn(self._supervise())

    async def _supervise(self) -> None:
        delay = _RESTART_SECONDS
        while problem := without_addresses(await self._build_and_start()):
            self.last_error = f"it does not start: {problem}"
            self.process.record("", Raised(f"does not start: {problem}"))
            self.process.exit_and_try_again()
            await asyncio.sleep(delay)
            delay = min(2 * delay, 60)

    async def _build_and_start(self) -> str:
        try:
            app = self._build()
        except Exception as error:
            if not self.process.world.local.may_have_failed(self.process.name):
                raise
            return f"{type(error).__name__}: {error}"
        problem = await self._start(app)
        if not problem:
            self.app, self.last_error = app, ""
        return problem

    async def _start(self, app: Any) -> str:
        """Why the start failed, if it did. An application need not know of lifespans."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[str] = loop.create_future()
        messages = [{"type": "lifespan.startup"}]

        async def receive() -> Any:
            return messages.pop() if messages else await loop.create_future()

        async def send(message: dict[str, Any]) -> None:
            if message["type"] == "lifespan.startup.failed":
                outcome.set_result(message.get("message") or "no reason given")
            elif not outcome.done():
                outcome.set_result("")

        self.state = {}
        scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": self.state}
        life = loop.create_task(app(scope, receive, send))
        await asyncio.wait((outcome, life), return_when=asyncio.FIRST_COMPLETED)
        if life.done():
            # Many refuse a lifespan by an assertion, which fails a run unless it is caught by name.
            with contextlib.suppress(AssertionError, Exception):
                await life
        return outcome.result() if outcome.done() else ""
