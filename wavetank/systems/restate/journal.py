"""The endpoint's side of one attempt: replay, the command buffer and waiting.

This stands in for the SDK's internal state machine, and so has its method names.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, NoReturn

from restate import vm
from restate.exceptions import SdkInternalException, SuspendedException, TerminalError
from restate.server_context import DisconnectedException

from wavetank.sim.ambient import Unsupported
from wavetank.sim.network import Socket
from wavetank.systems.restate.frames import (
    CANCELLED,
    JOURNAL_MISMATCH,
    Call,
    Command,
    CommandKind,
    Error,
    Failure,
    Result,
    Start,
    Suspend,
    id_handle,
)


class Journal:
    explicit_cancellation = False

    def __init__(self, socket: Socket, start: Start) -> None:
        self.results: dict[int, Any] = {}
        self.running: list[int] = []
        self._socket = socket
        self._start = start
        self._state, self._partial = start.state, start.partial
        self._position = 0
        self._replay_until = len(start.journal)
        self._buffer: list[Command | Result | Error | Suspend] = []
        self._inbox = deque(start.results)
        self._results_seen = len(start.results)
        self._waiters: list[asyncio.Future[None]] = []
        self._calls: list[int] = []
        self._suspending = False
        self._ended = False
        socket.on_frame = self._receive
        socket.on_reset = self.wake

    def __getattr__(self, name: str) -> NoReturn:
        feature = name.removeprefix("sys_").replace("_", " ")
        raise Unsupported(f"the simulated Restate context has no `{feature}`")

    def is_replaying(self) -> bool:
        return self._position < self._replay_until

    def is_completed(self, handle: int) -> bool:
        return handle in self.results

    def sys_get_state(self, name: str, entry_name: str | None = None) -> int:
        known = name in self._state or not self._partial
        return self._read(Command("get", name, None, known, self._state.get(name)))

    def sys_get_state_keys(self, entry_name: str | None = None) -> int:
        keys = sorted(self._state)  # as in the SDK, with the keys that this attempt has cleared
        return self._read(Command("keys", "", None, not self._partial, keys))

    def sys_set_state(self, name: str, value: bytes, entry_name: str | None = None) -> None:
        self._state[name] = value
        self._issue(Command("set", name, value))

    def sys_clear_state(self, name: str, entry_name: str | None = None) -> None:
        self._state[name] = None
        self._issue(Command("clear", name))

    def sys_clear_all_state(self, entry_name: str | None = None) -> None:
        self._state, self._partial = {}, False
        self._issue(Command("clear-all"))

    def sys_sleep(self, millis: int, name: str | None = None) -> int:
        return self._issue(Command("sleep", name or "", millis), compare_payload=False)

    def sys_run(self, name: str) -> vm.Run:
        handle = self._issue(Command("run", name))
        replayed = any(result.handle == handle for result in self._start.results)
        return vm.Run(replayed=replayed, handle=handle)

    def sys_call(self, service: str, handler: str, parameter: bytes, **options: Any) -> Any:
        handle = self._invoke("call", service, handler, parameter, **options)
        self._calls.append(handle)
        return SimpleNamespace(result_handle=handle, invocation_id_handle=id_handle(handle))

    def sys_send(self, service: str, handler: str, body: bytes, key: str, **options: Any) -> int:
        return id_handle(self._invoke("send", service, handler, body, key, **options))

    def sys_cancel(self, invocation_id: str) -> None:
        self._issue(Command("cancel", invocation_id))

    def sys_write_output_success(self, output: bytes) -> None:
        self._issue(Command("output", "", output))

    def sys_write_output_failure(self, output: vm.Failure) -> None:
        self._issue(Command("output", "", Failure(output.code, output.message)))

    def sys_end(self) -> None:
        self._ended = True

    def propose_run_completion_success(self, handle: int, output: bytes | Failure) -> None:
        self._send(Result(handle, output))

    def propose_run_completion_failure(self, handle: int, output: vm.Failure) -> None:
        self._send(Result(handle, Failure(output.code, output.message)))

    def propose_run_completion_transient(
        self, handle: int, failure: vm.Failure, attempt_duration_ms: int, config: vm.RunRetryConfig
    ) -> None:
        wait_ms = None
        if config != vm.RunRetryConfig():
            growth = (config.interval_factor or 2) ** min(self._start.failures_since_progress, 100)
            wait_ms = int(
                min((config.initial_interval or 50) * growth, config.max_interval or 10_000)
            )
        self._retry_run(handle, failure, wait_ms, config.max_attempts, config.max_duration)

    def propose_run_completion_transient_with_delay_override(
        self,
        handle: int,
        failure: vm.Failure,
        attempt_duration_ms: int,
        delay_override: timedelta | None,
        max_retry_attempts_override: int | None,
        max_retry_duration_override: timedelta | None,
    ) -> None:
        wait_ms, most_ms = _ms(delay_override), _ms(max_retry_duration_override)
        self._retry_run(handle, failure, wait_ms, max_retry_attempts_override, most_ms)

    def notify_error(self, error: str, stack: str, delay: timedelta | None = None) -> None:
        self._end_with(Error(Failure(500, error), _ms(delay)))

    def take(self, handle: int) -> Any:
        result = self.results[handle]
        if isinstance(result, Failure):
            raise TerminalError(result.message, result.code)
        return result

    def progress(self, handles: list[int], needed: int, launch: Callable[[int], None]) -> Any:
        """None once `needed` of the handles have results; until then, a future to wait on."""
        if self._buffer:
            self.flush()
        if self._ended:
            raise SdkInternalException
        results, inbox = self.results, self._inbox
        # One at a time, in journal order, so that a replay sees the same winner of a race.
        while len(results.keys() & handles) < needed:
            if not inbox:
                return self._block(handles, launch)
            result = inbox.popleft()
            if result.handle == CANCELLED:
                self._cancel_calls()
                raise TerminalError("cancelled", 409)
            results[result.handle] = result.value
        return None

    def flush(self) -> None:
        """Rule 3: commands leave only now, and one by one."""
        for frame in self._buffer:
            self._socket.send(frame.kind, frame)
        self._buffer.clear()

    def wake(self) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    def _block(self, handles: list[int], launch: Callable[[int], None]) -> asyncio.Future[None]:
        if not self._socket.open:
            raise DisconnectedException
        if self._position < self._replay_until:
            self._mismatch("waits for a result that the journal lacks")
        for handle in handles:
            launch(handle)
        if self._suspending and not self.running:
            self._end_with(Suspend((*handles, CANCELLED), self._results_seen))
            raise SuspendedException
        self._waiters.append(waiter := self._socket.process.loop.create_future())
        return waiter

    def _cancel_calls(self) -> None:
        ids = {result.handle: result.value for result in self._inbox} | self.results
        for handle in self._calls:
            if handle not in self.results and id_handle(handle) in ids:
                self.sys_cancel(ids[id_handle(handle)])
        self._calls.clear()

    def _read(self, command: Command) -> int:
        handle = self._issue(command)
        if handle < self._replay_until:
            command = self._start.journal[handle]  # rule 4: the old answer, not the new snapshot
        if command.eager:
            self.results[handle] = command.answer
        return handle

    def _invoke(
        self,
        kind: CommandKind,
        service: str,
        handler: str,
        body: bytes,
        key: str | None,
        idempotency_key: str | None,
        delay: int = 0,
        **_: Any,
    ) -> int:
        call = Call(service, handler, key or "", body, idempotency_key, delay)
        return self._issue(Command(kind, handler, call))

    def _issue(self, command: Command, compare_payload: bool = True) -> int:
        handle = self._position
        self._position += 1
        if handle >= self._replay_until:
            if not self._ended:
                self._buffer.append(command)
            return handle
        recorded = self._start.journal[handle]
        if (recorded.kind, recorded.name) != (command.kind, command.name):
            self._mismatch(
                f"{command.kind} {command.name} in place of {recorded.kind} {recorded.name}"
            )
        if compare_payload and recorded.payload != command.payload:
            self._mismatch(f"{command.kind} {command.name} with another value")
        return handle

    def _retry_run(
        self,
        handle: int,
        failure: vm.Failure,
        wait_ms: int | None,
        most_attempts: int | None,
        most_ms: int | None,
    ) -> None:
        start = self._start
        # The server's count is of the last journaled command, which may be older than this run.
        is_retry = self._position <= self._replay_until
        attempts = start.failures_since_progress + 1 if is_retry else 1
        spent_ms = start.ms_since_progress if is_retry else 0
        if (most_attempts and attempts >= most_attempts) or (most_ms and spent_ms >= most_ms):
            self.propose_run_completion_failure(handle, failure)
        else:
            self._end_with(Error(Failure(failure.code, failure.message), wait_ms))

    def _mismatch(self, difference: str) -> NoReturn:
        self._end_with(Error(Failure(JOURNAL_MISMATCH, f"journal mismatch: {difference}")))
        raise SdkInternalException

    def _send(self, frame: Command | Result | Error | Suspend) -> None:
        if not self._ended:
            self._buffer.append(frame)

    def _end_with(self, frame: Error | Suspend) -> None:
        self._send(frame)
        self._ended = True

    def _receive(self, frame: Result | Suspend) -> None:
        if isinstance(frame, Result):
            self._results_seen += 1
            self._inbox.append(frame)
        else:
            self._suspending = True
        self.wake()


def _ms(span: timedelta | None) -> int | None:
    return None if span is None else span // timedelta(milliseconds=1)
