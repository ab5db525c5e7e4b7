"""The server's side of one attempt: it applies each command as it arrives (rule 2)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from wavetank.sim.clock import MS
from wavetank.sim.faults import DELAY
from wavetank.sim.happenings import Changed, Invoked, Noted, StateCopied, StateRead, StateWritten
from wavetank.sim.network import LATENCY_US, Socket
from wavetank.sim.trace import duration
from wavetank.systems.restate.frames import (
    Call,
    Command,
    Error,
    Failure,
    Result,
    Start,
    Suspend,
    id_handle,
)
from wavetank.systems.restate.invocation import Invocation, Slot
from wavetank.systems.restate.options import MOST_JITTER

if TYPE_CHECKING:
    from wavetank.systems.restate.server import Server

# After each of these, a handler has done part of what belongs together.
_WINDOWS = ("set", "clear", "send", "run")


class Attempt:
    def __init__(self, server: Server, invocation: Invocation) -> None:
        self._server = server
        self._world = server.world
        self._invocation = invocation
        self._socket: Socket | None = None
        self._suspending = False
        self._active_at_us = self._world.clock.now_us
        call = invocation.call
        endpoint = invocation.endpoint
        if endpoint is None:
            endpoint, invocation.options = server.handlers[call.service, call.handler]
        invocation.attempt = self
        invocation.attempts += 1
        if not endpoint.process.up:
            server.later(LATENCY_US, self.fail, Failure(500, "connection refused"))
            return
        invocation.endpoint = endpoint
        self._socket, far = server.network.connect(
            server.process, endpoint.process, invocation.topic
        )
        self._socket.on_frame = self._receive
        self._socket.on_reset = self._lose_connection
        endpoint.accept(far, invocation.topic)
        self._socket.send("the invocation", self._start_frame())
        server.later(invocation.options.inactivity_us, self._watch_inactivity)

    def forward(self, result: Result) -> None:
        if self._socket and not self._suspending:
            self._active_at_us = self._world.clock.now_us
            self._socket.send("a result", result)

    def abort(self, notice_us: int = LATENCY_US) -> None:
        self._invocation.attempt = None
        if self._invocation.has_written:
            self._world.marks.add("attempt-lost-after-a-write")
        if self._socket:
            self._socket.abort(notice_us)

    def fail(
        self, failure: Failure, retry_after_ms: int | None = None, notice_us: int = LATENCY_US
    ) -> None:
        """Rule 9: back off and retry; when the attempts are used up, pause or kill."""
        server, invocation = self._server, self._invocation
        if invocation.attempt is not self:
            return
        self.abort(notice_us)
        invocation.failures += 1
        invocation.failures_since_progress += 1
        invocation.last_failure = failure
        policy = invocation.options.retries
        if invocation.failures < policy.attempts:
            invocation.status = "backing-off"
            server.process.record(invocation.topic, Noted(f"will retry: {failure.message}"))
            wait_us = self._backoff_us() if retry_after_ms is None else retry_after_ms * MS
            server.later(wait_us, self._retry, invocation.attempts)
        elif policy.then_kill:
            server.complete(invocation, failure)  # unlike an operator's kill, it spares the sends
        else:
            invocation.status = "paused"
            self._world.marks.add("invocation-paused")
            server.process.record(invocation.topic, Changed(f"paused: {failure.message}"))

    def _start_frame(self) -> Start:
        invocation = self._invocation
        state, partial = self._snapshot()
        if invocation.journal:
            self._world.marks.add("journal-replayed")
        else:
            invocation.progress_at_us = self._active_at_us
        begins = StateCopied() if invocation.options.preload is True else Noted("attempt begins")
        self._server.process.record(invocation.topic, begins)
        return Start(
            invocation.id,
            invocation.call,
            invocation.journal.copy(),
            invocation.results.copy(),
            state,
            partial,
            invocation.failures_since_progress,
            (self._active_at_us - invocation.progress_at_us) // MS,
        )

    def _snapshot(self) -> tuple[dict[str, bytes | None], bool]:
        """Rules 4 and 5: as much state as the handler asks for and the size limit lets through."""
        stored, preload = self._invocation.object.state, self._invocation.options.preload
        if preload is False:
            return {}, True
        if not self._invocation.options.exclusive:
            self._mark_if_torn()
        snapshot: dict[str, bytes | None] = {}
        room = self._server.eager_state_bytes
        wanted = stored if preload is True else stored.keys() & preload
        for name in sorted(wanted, key=_storage_order):
            room -= len(name) + len(stored[name])
            if room < 0:
                self._world.marks.add("lazy-fallback")
                return snapshot, True
            snapshot[name] = stored[name]
        return snapshot, preload is not True

    def _mark_if_torn(self) -> None:
        holder = self._invocation.object.holder
        if holder and holder.has_written and holder is not self._invocation:
            self._world.marks.add("read-between-writes")

    def _receive(self, frame: Command | Result | Error | Suspend) -> None:
        invocation = self._invocation
        self._active_at_us = self._world.clock.now_us
        if isinstance(frame, Command):
            invocation.journal.append(frame)
            invocation.failures_since_progress = 0
            invocation.progress_at_us = self._active_at_us
            if frame.eager:  # a retry from here reads the rest from a newer snapshot
                self._world.moment(invocation.topic, "eager get", not invocation.options.exclusive)
            else:
                self._apply(frame, len(invocation.journal) - 1)
        elif isinstance(frame, Result):
            self._server.process.record(invocation.topic, Noted("run result journaled"))
            self._server.notify(invocation, frame)
            self._world.moment(invocation.topic, "run result", is_window=True)
        elif isinstance(frame, Error):
            self.fail(frame.failure, frame.retry_after_ms)
        else:
            self._suspend(frame)

    def _apply(self, command: Command, handle: int) -> None:
        server, invocation, kind = self._server, self._invocation, command.kind
        state = invocation.object.state
        if kind == "set" or kind == "clear":
            self._write(command.name, command.payload)
        elif kind == "get":
            self._mark_if_torn()
            value = state.get(command.name)
            server.process.record(invocation.topic, StateRead(command.name, value is not None))
            server.notify(invocation, Result(handle, value))
        elif kind == "output":
            self._detach()
            server.complete(invocation, command.payload)
        elif kind == "send" or kind == "call":
            self._send(command.payload, handle, awaited=kind == "call")
        elif kind == "keys":
            server.notify(invocation, Result(handle, sorted(state)))
        elif kind == "clear-all":
            for name in sorted(state):
                self._write(name, None)
        elif kind == "sleep":
            server.later(command.payload * MS, server.notify, invocation, Result(handle, None))
        elif kind == "cancel":
            for target in [each for each in server.unfinished.values() if each.id == command.name]:
                server.cancel(target)
        is_racing_reader = kind == "get" and not invocation.options.exclusive
        self._world.moment(invocation.topic, kind, kind in _WINDOWS or is_racing_reader)

    def _write(self, name: str, value: bytes | None) -> None:
        invocation = self._invocation
        invocation.has_written = True
        if value is None:
            invocation.object.state.pop(name, None)
        else:
            invocation.object.state[name] = value
        self._server.process.record(invocation.topic, StateWritten(name, value is None))
        self._server.on_state(Slot(invocation.call.service, invocation.call.key, name), value)

    def _send(self, call: Call, handle: int, awaited: bool) -> None:
        """Rule 8: it leaves now, in order with the sender's other sends."""
        server, sender = self._server, self._invocation

        def answer(outcome: Any) -> None:
            server.notify(sender, Result(handle, outcome))

        if (call.service, call.handler) not in server.handlers:
            sender.journal.pop()
            self.fail(Failure(404, f"no handler {call.service}/{call.handler} is registered"))
            return
        child, is_new = server.create(call, server.describe(call))
        server.process.record(sender.topic, Invoked(child.topic, awaited))
        server.notify(sender, Result(id_handle(handle), child.id))
        if awaited and child.outcome is not None:
            answer(child.outcome)
        elif awaited:
            child.waiters.append(answer)
        if is_new:
            child.internal, child.label = True, server.label(call)
            sender.children.append(child)
            now_us = self._world.clock.now_us
            leaves_us = max(now_us, sender.outbox_free_at_us) + self._lateness_us("outbox")
            sender.outbox_free_at_us = leaves_us
            server.later(leaves_us - now_us + LATENCY_US + call.delay_ms * MS, server.admit, child)

    def _backoff_us(self) -> int:
        interval_us = self._invocation.options.retries.interval_us(self._invocation.failures)
        return interval_us + self._lateness_us("retry", int(interval_us * MOST_JITTER))

    def _lateness_us(self, what: str, most_us: int = DELAY.most * MS) -> int:
        topic = self._invocation.topic
        fault = self._world.chooser.choose((DELAY,), f"{topic}: {what}")
        if fault is None:
            return 0
        late_us = min(fault.amount * MS, most_us)
        self._world.inject(fault, "restate", topic, f"{what} is {duration(late_us // MS)} late")
        return late_us

    def _retry(self, attempts: int) -> None:
        if self._invocation.status == "backing-off" and self._invocation.attempts == attempts:
            self._server.start(self._invocation)

    def _lose_connection(self) -> None:
        self.fail(Failure(500, "connection lost"))

    def _watch_inactivity(self) -> None:
        """Rule 10: ask an idle handler to suspend, and abort it if it does not."""
        if self._invocation.attempt is not self or self._socket is None:
            return
        options = self._invocation.options
        left_us = self._active_at_us + options.inactivity_us - self._world.clock.now_us
        if left_us > 0:
            self._server.later(left_us, self._watch_inactivity)
            return
        self._suspending = True
        self._socket.send("the request to suspend", Suspend())
        self._server.later(options.abort_us, self.fail, Failure(500, "abort timeout"))

    def _suspend(self, frame: Suspend) -> None:
        invocation = self._invocation
        self._detach()
        invocation.status, invocation.wake_on, invocation.failures = "suspended", frame.handles, 0
        self._world.marks.add("invocation-suspended")
        self._server.process.record(invocation.topic, Noted("suspended"))
        unseen = invocation.results[frame.results_seen :]
        if any(result.handle in frame.handles for result in unseen):
            self._server.start(invocation)

    def _detach(self) -> None:
        self._invocation.attempt = None
        if self._socket:
            self._socket.hang_up()
            self._socket = None


def _storage_order(name: str) -> tuple[int, str]:
    return len(name.encode()), name
