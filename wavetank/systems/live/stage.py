"""The clock and the clients' tasks for one round in real time, in place of a simulated world."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from wavetank.sim.choices import Chooser
from wavetank.sim.clock import SECOND
from wavetank.sim.stage import Stage

T = TypeVar("T")


class RealStage(Stage):
    # Longer than a reader waits before it gives up a silent connection and opens another.
    patience_seconds = 150
    longest_poll_seconds = 0.02

    def __init__(self, chooser: Chooser, seed: int) -> None:
        super().__init__(chooser, seed)
        self.epoch, self._began = time.time(), time.monotonic()
        self._clients: set[asyncio.Task[Any]] = set()
        self._error: BaseException | None = None
        self._is_over = asyncio.Event()

    @property
    def now_us(self) -> int:
        return int((time.monotonic() - self._began) * SECOND)

    def spawn(self, client: str, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(coroutine, name=client)
        self._clients.add(task)
        task.add_done_callback(self._note_end)
        return task

    async def run(self, main: Coroutine[Any, Any, T]) -> T | None:
        """Runs until `main` returns, and then stops every client. None if it was cut short."""
        task = self.spawn("harness", main)
        task.add_done_callback(lambda _: self._is_over.set())
        try:
            await self._is_over.wait()
        finally:
            self.calm()
            await cancel_all(self._clients)
        if self._error:
            raise self._error
        return None if task.cancelled() else task.result()

    def cut_short(self) -> None:
        self._is_over.set()

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        if task.cancelled():
            return
        if error := task.exception():
            self._error = self._error or error
            self._is_over.set()


async def cancel_all(tasks: set[asyncio.Task[Any]]) -> None:
    """Cancels until all have ended, since an HTTP client that is connecting may swallow one."""
    while pending := [task for task in tasks if not task.done()]:
        for task in pending:
            task.cancel()
        await asyncio.wait(pending, timeout=0.1)
