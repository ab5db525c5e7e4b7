"""Durable execution: an agent sees journal entries and nothing else, live and in a replay alike."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec

from wavetank_impl.asgi import Refusal
from wavetank_impl.http import Transport
from wavetank_impl.sessions.journal import Changed, Completed, Entry, Finished
from wavetank_impl.sessions.loop import AgentLoop
from wavetank_impl.sessions.replay import Divergence, Output, is_same, journaled_output
from wavetank_impl.sessions.session import Session
from wavetank_impl.streams.client.effects import Effects, current_effects

T = TypeVar("T")

# Given the number of an operation, it does the work and returns what commits the outcome.
Perform = Callable[[int], Awaitable[Callable[[], None]]]

# Tells a transport, or a log, on whose behalf an action runs.
current_session: ContextVar[str] = ContextVar("current_session")

_RETRY_SECONDS = 0.5
_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())


class EffectFailed(Exception):
    """The action of `durably` raised. Only its text is journaled, so a replay raises the same."""


@dataclass
class Operation:
    label: str
    perform: Perform
    outcome: asyncio.Future[Entry]
    output: Output | None
    task: asyncio.Task[None] | None = None


class Execution(Effects):
    is_replayed = True

    def __init__(
        self,
        session: Session,
        transport: Transport,
        fork_session: Callable[[Session, str, Completed], None],
    ) -> None:
        self.session = session
        self.transport = transport
        self.loop = AgentLoop(self._start_timer)  # type: ignore[abstract]
        self.on_input: Callable[[Changed], None] = lambda entry: None
        self.on_interrupt: Callable[[Refusal], None] = lambda refusal: None
        self._fork_session = fork_session
        self._outer = asyncio.get_running_loop()
        self._outer_context = copy_context()
        self._operations: dict[int, Operation] = {}
        self._started = 0
        self._applied = 0  # a position in the journal
        self._tails = dict.fromkeys(session.slots, 0)  # as of the entries applied so far
        self._replays_until = session.log.tail
        self._is_due = self._stopped = False
        self._ending: asyncio.Task[None] | None = None

    @property
    def is_replaying(self) -> bool:
        return self._applied <= self._replays_until

    def start(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        context = Context()
        context.run(current_effects.set, self)
        self._main = self.loop.create_task(_call(main), context=context)
        self._keeper = self._outer.create_task(self._keep())
        self.session.on_entry = self._schedule
        self._schedule()

    def stop(self) -> None:
        """Lets go of the agent. What it still does reaches neither the journal nor the world."""
        self._stopped = True
        self._outer.call_soon(self.loop.cancel_tasks)
        for task in self._keeper, self._ending, *(each.task for each in self._operations.values()):
            if task:
                task.cancel()

    def interrupt(self, refusal: Refusal) -> None:
        """The disk cannot be read. The agent must not see that, so it ends as in a crash."""
        if not self._stopped:
            self.stop()
            self.on_interrupt(refusal)

    def operate(
        self, label: str, perform: Perform, output: Output | None = None
    ) -> asyncio.Future[Entry]:
        outcome = self.loop.create_future()
        self._operations[self._started] = Operation(label, perform, outcome, output)
        self._started += 1
        if self._stopped:
            outcome.cancel()
        return outcome

    async def run(self, label: str, action: Callable[[], Awaitable[T]], result_type: Any) -> T:
        entry = await self.operate(label, partial(self.perform_effect, label, action))
        assert isinstance(entry, Completed)
        if entry.error is not None:
            raise EffectFailed(entry.error)
        result: T = msgspec.msgpack.decode(entry.result, type=result_type)
        return result

    async def perform_effect(
        self, label: str, action: Callable[[], Awaitable[object]], number: int
    ) -> Callable[[], None]:
        # The world must not see what follows from entries that a crash could still take back.
        await self.persist(partial(self.session.store.synced, self.session.log))
        try:
            result, error = msgspec.msgpack.encode(await action()), None
        except Exception as raised:
            result, error = b"", f"{type(raised).__name__}: {raised}"
        return partial(self.session.add, Completed(time.time(), number, label, result, error))

    async def fork(self, fork_id: str) -> bool:
        def commit(number: int) -> None:
            theirs, ours = (
                Completed(time.time(), number, "fork", msgspec.msgpack.encode(is_fork))
                for is_fork in (True, False)
            )
            try:
                self._fork_session(self.session, fork_id, theirs)
            except Refusal as refusal:
                if refusal.response.status in (429, 500, 503):
                    raise
                ours = Completed(time.time(), number, "fork", b"", str(refusal))
            self.session.add(ours)

        async def perform(number: int) -> Callable[[], None]:
            return partial(commit, number)

        entry = await self.operate("fork", perform)
        assert isinstance(entry, Completed)
        if entry.error is not None:
            raise EffectFailed(entry.error)
        return msgspec.msgpack.decode(entry.result, type=bool)

    async def persist(self, attempt: Callable[[], Awaitable[None] | None]) -> None:
        """Repeats an attempt until it is not refused, and so waits out a failing disk."""
        while True:
            try:
                if waiting := attempt():
                    await waiting
            except Refusal:
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                return

    def catch_up(self) -> None:
        for entry, end in self.session.entries_with_ends(self._applied):
            if self._stopped:
                break
            self._applied = end
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        self.loop.now = max(self.loop.now, entry.time)
        if isinstance(entry, Changed):
            self.on_input(entry)
        if isinstance(entry, Changed | Completed) and entry.operation is not None:
            self._complete(entry.operation, entry)
        if isinstance(entry, Changed):
            self._tails[entry.slot] = entry.tail
        self.loop.drain()

    def refuse(self, divergence: Divergence) -> None:
        """Logs that the agent's code no longer fits its journal, and stops it.

        The session's slots stay as they are, so code that fits the journal can take it up again.
        """
        _logger.error(
            '%s is left waiting: its code no longer fits its journal, at operation %d ("%s"). '
            "Either the code has changed, or it takes time or randomness outside `durably`.",
            self.session.path,
            divergence.operation,
            divergence.label,
        )
        self.stop()

    def report_failure(self, error: BaseException) -> None:
        if getattr(error, "kind", None) not in ("cancelled", "gone"):
            _logger.error("%s failed", self.session.path, exc_info=error)

    def _complete(self, number: int, entry: Changed | Completed) -> None:
        operation = self._operations.pop(number, None)
        if operation is None and number < self._started:
            return  # the agent has cancelled it
        if divergence := self._divergence(number, entry, operation):
            self.refuse(divergence)
        elif operation and not operation.outcome.done():
            operation.outcome.set_result(entry)

    def _divergence(
        self, number: int, entry: Changed | Completed, operation: Operation | None
    ) -> Divergence | None:
        label = entry.label if isinstance(entry, Completed) else f"emit {entry.slot}"
        if operation is None or operation.label != label:
            return Divergence(number, label, label, operation.label if operation else None)
        if self.is_replaying and isinstance(entry, Changed) and operation.output:
            slot = self.session.slots[entry.slot]
            journaled = journaled_output(slot, entry, self._tails[entry.slot])
            if not is_same(slot, journaled, operation.output):
                return Divergence(number, label, journaled, operation.output)
        return None

    def _start_timer(self, when: float) -> asyncio.Future[Entry]:
        async def wait(number: int) -> Callable[[], None]:
            await asyncio.sleep(when - time.time())
            return partial(self.session.add, Completed(time.time(), number, "timer", b""))

        return self.operate("timer", wait)

    def _schedule(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._outer.call_soon(self._advance, context=self._outer_context)

    def _advance(self) -> None:
        self._is_due = False
        try:
            self.catch_up()
        except Refusal as refusal:
            self.interrupt(refusal)
        self._replays_until = 0
        if self._stopped:
            return
        if self._main.done():
            self.stop()
            self._ending = self._outer.create_task(self.persist(self._finish))
            return
        for number, operation in list(self._operations.items()):
            if operation.outcome.cancelled():
                del self._operations[number]
                if operation.task:
                    operation.task.cancel()
            elif operation.task is None:
                operation.task = self._outer.create_task(self._perform(number, operation))

    async def _keep(self) -> None:
        """Unwinds the agent even if the outer loop is torn down without a `stop`."""
        try:
            await self._outer.create_future()
        except GeneratorExit:
            self._stopped = True
            self.loop.cancel_tasks()
            raise

    async def _perform(self, number: int, operation: Operation) -> None:
        current_session.set(self.session.path)
        await self.persist(self.session.store.room)
        await self.persist(await operation.perform(number))

    def _finish(self) -> None:
        """What is still open gets no clean end: a failed output, or an input that nobody reads."""
        self.session.cancel_all()
        self.session.add(Finished(time.time()))
        if self._main.cancelled():
            return
        if error := self._main.exception():
            self.report_failure(error)


async def durably(label: str, action: Callable[[], Awaitable[T]], result_type: Any = Any) -> T:
    """Runs an action outside the agent. It may run again after a crash, until it is journaled."""
    return await _current().run(label, action, result_type)


async def fork(fork_id: str) -> bool:
    """Copies the agent as it is, writers and readers included. Returns True in the copy."""
    return await _current().fork(fork_id)


def _current() -> Execution:
    execution = current_effects.get()
    if not isinstance(execution, Execution):
        raise RuntimeError("this works only inside a method of an agent")
    return execution


async def _call(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    await main()
