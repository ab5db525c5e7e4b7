"""The event loop that agent code runs on. It moves only when the journal does."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any


class AgentLoop(asyncio.AbstractEventLoop):
    """Tasks, locks and timeouts work as usual and replay alike. It has no sockets or threads."""

    def __init__(self, start_timer: Callable[[float], asyncio.Future[Any]]) -> None:
        self.now = 0.0  # the time of the latest entry
        self._start_timer = start_timer
        self._ready: deque[asyncio.Handle] = deque()
        self._timers: dict[int, asyncio.Future[Any]] = {}
        self._tasks: dict[asyncio.Task[Any], None] = {}

    def drain(self) -> None:
        """Runs until every task waits. No task of the outer loop may be running."""
        outer = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        try:
            while self._ready:
                handle = self._ready.popleft()
                if not handle.cancelled():
                    handle._run()
        finally:
            asyncio._set_running_loop(outer)

    def cancel_tasks(self) -> None:
        for task in list(self._tasks):
            task.cancel()
        self.drain()

    def time(self) -> float:
        return self.now

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        self._ready.append(handle)
        return handle

    def call_later(self, delay: float, *call: Any, **options: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        return self.call_at(self.now + delay, *call, **options)

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(when, callback, args, self, context)

        def fire(timer: asyncio.Future[Any]) -> None:
            del self._timers[id(handle)]
            if not timer.cancelled():
                self.now = max(self.now, when)
                self._ready.append(handle)

        self._timers[id(handle)] = timer = self._start_timer(when)
        timer.add_done_callback(fire)
        return handle

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        if timer := self._timers.get(id(handle)):
            timer.cancel()

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(  # type: ignore[override]
        self, coro: Coroutine[Any, Any, Any], **options: Any
    ) -> asyncio.Task[Any]:
        task = asyncio.Task(coro, loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def run_in_executor(self, *_: Any, **__: Any) -> Any:  # type: ignore[override]
        raise RuntimeError("an agent reaches the outside through `await durably(…)` alone")

    getaddrinfo = create_connection = run_in_executor

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """The method's own failure is reported where it ends."""

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False
