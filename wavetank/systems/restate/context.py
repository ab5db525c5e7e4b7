"""The SDK's own context, on the simulated journal.

Inheriting keeps the SDK's serialization, run options and error handling, so that handlers meet the
same code as in production. Only the transport underneath is replaced.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Generator
from dataclasses import replace
from functools import cached_property, partial
from random import Random
from typing import Any

from restate import vm
from restate.handler import Handler, invoke_handler
from restate.serde import Serde
from restate.server_context import (
    ServerDurableFuture,
    ServerInvocationContext,
    _restate_context_var,
    restate_context_is_replaying,
)

from wavetank.sim.ambient import Unsupported
from wavetank.sim.clock import SECOND
from wavetank.sim.process import Process
from wavetank.sim.trace import current_topic
from wavetank.systems.restate.frames import Start
from wavetank.systems.restate.journal import Journal


class _Tasks:
    """The SDK keeps these in a set, whose order depends on memory addresses."""

    def __init__(self) -> None:
        self.futures: list[asyncio.Future[Any]] = []

    def add(self, future: asyncio.Future[Any]) -> None:
        self.futures.append(future)


class Context(ServerInvocationContext):
    journal_codec = None

    def __init__(
        self,
        process: Process,
        journal: Journal,
        handler: Handler[Any, Any],
        start: Start,
        after_run: Callable[[], Awaitable[None]],
    ) -> None:
        call = start.call
        self.vm = self.journal = journal  # type: ignore[assignment]
        self.handler = handler
        self.invocation = vm.Invocation(
            start.invocation_id, 0, [], call.body, call.key, None, None, call.idempotency_key
        )
        self.attempt_headers = {}
        self.run_coros_to_execute = {}
        self.extension_data = {}
        self.tasks = self._tasks = _Tasks()  # type: ignore[assignment]
        self._process = process
        self._after_run = after_run

    @cached_property
    def random_instance(self) -> Random:  # type: ignore[override]
        return Random(self.invocation.invocation_id)

    @cached_property
    def request_finished_event(self) -> asyncio.Event:  # type: ignore[override]
        return asyncio.Event()

    async def invoke(self) -> None:
        """The SDK's `enter`, without its exit stack unless the handler fails or needs one."""
        if not self.handler.context_managers:
            restate_context_is_replaying.set(self.journal.is_replaying())
            _restate_context_var.set(self)
            try:
                output = await invoke_handler(self.handler, self, self.invocation.input_buffer)
            except Exception as error:
                fails: Any = partial(_raise, error)
                self.handler = replace(self.handler, arity=1, fn=fails)
            else:
                self.journal.sys_write_output_success(output)
                self.journal.sys_end()
                return
        await self.enter()  # type: ignore[no-untyped-call]

    def time(self) -> Any:
        return self.run_typed("timestamp", self._process.wall_time)

    def create_future(self, handle: int, serde: Serde[Any] | None = None) -> Any:
        return _Future(self, handle, serde)

    async def create_poll_or_cancel_coroutine(self, unresolved_future: vm.UnresolvedFuture) -> None:
        parts: Any = getattr(unresolved_future, "children", [unresolved_future])
        handles = [part.handle for part in parts]
        needed = (
            len(handles) if isinstance(unresolved_future, vm.AllCompletedUnresolvedFuture) else 1
        )
        while waiter := self.journal.progress(handles, needed, self.launch):
            await waiter

    async def must_take_notification(self, handle: int) -> Any:
        return self.journal.take(handle)

    async def create_run_coroutine(
        self, handle: int, action: Any, *options: Any, **named: Any
    ) -> None:
        async def watched() -> Any:
            world = self._process.world
            if not inspect.iscoroutinefunction(action):
                result = await asyncio.to_thread(action)
            else:
                if late_us := world.draw_work_us(self._process.name, "run"):
                    await asyncio.sleep(late_us / SECOND)
                result = await action()
            await self._after_run()
            # Its effect has happened, and its result has not left yet.
            world.clock.after(0, world.moment, current_topic.get(), "run effect", True)
            return result

        await super().create_run_coroutine(handle, watched, *options, **named)

    def launch(self, handle: int) -> None:
        if closure := self.run_coros_to_execute.pop(handle, None):
            self.journal.running.append(handle)
            self._tasks.add(self._process.loop.create_task(self._run(handle, closure)))

    def on_attempt_finished(self) -> None:
        """Rule 7: an async closure runs until now, and a call that it began still lands."""
        if "request_finished_event" in vars(self):
            self.request_finished_event.set()
        for future in self._tasks.futures:
            future.cancel()
        _restate_context_var.set(None)  # type: ignore[arg-type]

    async def _run(self, handle: int, closure: Any) -> None:
        try:
            await closure()
        except Unsupported as error:
            self._process.world.abort(error)
        finally:
            self.journal.running.remove(handle)
            self.journal.wake()


async def _raise(error: Exception, context: Any) -> Any:
    raise error


class _Future(ServerDurableFuture[Any]):
    """Awaited in place. The SDK's own future starts a task for every read."""

    context: Context

    def __init__(self, context: Context, handle: int, serde: Serde[Any] | None) -> None:
        self.context = context
        self.handle = handle
        self._serde = serde

    def is_completed(self) -> bool:
        return self.handle in self.context.journal.results

    def __await__(self) -> Generator[Any, Any, Any]:
        context, handle = self.context, self.handle
        journal = context.journal
        if handle not in journal.results:
            while waiter := journal.progress([handle], 1, context.launch):
                yield from waiter
        result = journal.take(handle)
        return self._serde.deserialize(result) if self._serde and type(result) is bytes else result
