"""The server's side of one attempt: one two-way stream to the endpoint.

An attempt is one try at running an invocation. If it fails or suspends, a later attempt replays the
journal and goes on from there.
"""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any

from wavetank.sim.ambient import Unsupported
from wavetank.sim.clock import MS
from wavetank.sim.happenings import Changed, Confirmed, Noted, Retried, StateCopied
from wavetank.sim.network import LATENCY_US, Socket
from wavetank.systems.restate import commands, futures, wire
from wavetank.systems.restate.invocation import (
    Failure,
    Invocation,
    Setback,
    as_messages,
    outcome_in,
)
from wavetank.systems.restate.manifest import LONG_BACKOFF_US, MESSAGE_BYTES, MOST_JITTER
from wavetank.systems.restate.wire import Frame, Type

if TYPE_CHECKING:
    from wavetank.systems.restate.server import Server

END_OF_INPUT = b""  # the server's request to suspend

# After each of these, a handler has done part of what belongs together.
_WINDOWS = {Type.SET, Type.CLEAR, Type.SEND, Type.RUN}
_EAGER_READS = {Type.GET_EAGER, Type.KEYS_EAGER}


class Attempt:
    def __init__(self, server: Server, invocation: Invocation) -> None:
        self._server = server
        self._world = server.world
        self._invocation = invocation
        self._socket: Socket | None = None
        self._is_input_open = True
        self._ack: Frame | None = None
        self._failing_code = ""
        self._active_at_us = self._world.clock.now_us
        call = invocation.call
        endpoint = invocation.endpoint
        if endpoint is None:
            endpoint, invocation.handler = server.handlers[call.service, call.handler]
        invocation.attempt = self
        invocation.attempts += 1
        invocation.stored_retry_at_us = 0
        invocation.unseen.clear()
        if not endpoint.is_up:
            server.later(LATENCY_US, self.fail, Setback(Failure(500, "connection refused")))
            return
        invocation.endpoint = endpoint
        self._socket, far = server.network.connect(
            server.process, endpoint.process, invocation.topic
        )
        self._socket.on_frame = self._receive
        self._socket.on_reset = self.lose_connection
        endpoint.accept(far, invocation)
        self._socket.send("the invocation", self._opening())
        if invocation.handler.is_duplex:
            server.later(invocation.handler.inactivity_us, self._watch_inactivity)
        else:
            self._close_input()

    def forward(self, notification: Frame) -> bool:
        """Whether the handler will get it during this attempt."""
        if not (self._socket and self._is_input_open):
            return False
        self._active_at_us = self._world.clock.now_us
        self._socket.send("a result", (self._ack or notification).data)
        return True

    def ask_to_suspend(self) -> bool:
        """Asks the handler to suspend when it next waits with no `run` under way.

        Returns False if it was asked before, or if there is no connection.
        """
        if not (self._socket and self._is_input_open):
            return False
        self._is_input_open = False
        self._socket.send("the request to suspend", END_OF_INPUT)
        return True

    def abort(self, notice_us: int = LATENCY_US) -> None:
        self._invocation.attempt = None
        if self._invocation.has_written:
            self._world.marks.add("attempt-lost-after-a-write")
        if self._socket:
            self._socket.abort(notice_us)

    def lose_connection(self, notice_us: int = LATENCY_US) -> None:
        self.fail(Setback(Failure(500, "connection lost")), notice_us=notice_us)

    def fail(
        self, setback: Setback, retry_after_ms: int | None = None, notice_us: int = LATENCY_US
    ) -> None:
        """Rule 9: back off and retry; when the attempts are used up, pause or kill."""
        invocation = self._invocation
        if invocation.attempt is not self:
            return
        self._end_with(setback, notice_us)
        policy = invocation.handler.retries
        if retry_after_ms is not None:  # a retry that the handler asks for is not counted
            self._back_off(setback, retry_after_ms * MS)
            return
        invocation.failures += 1
        if invocation.failures >= policy.attempts:
            self._give_up(setback, policy.then_kill)
            return
        interval_us = policy.interval_us(invocation.failures)
        jitter_us = self._server.lateness_us(invocation, "retry", int(interval_us * MOST_JITTER))
        self._back_off(setback, interval_us + jitter_us)

    def _end_with(self, setback: Setback, notice_us: int = LATENCY_US) -> None:
        self.abort(notice_us)
        self._invocation.failures_since_progress += 1
        self._invocation.setback = setback
        self._server.on_setback(self._invocation, setback)

    def _back_off(self, setback: Setback, wait_us: int) -> None:
        invocation = self._invocation
        self._server.process.record(invocation.topic, Retried(_gist(setback)))
        self._explain_failure()
        if wait_us >= LONG_BACKOFF_US:
            invocation.stored_failures = invocation.failures
            invocation.stored_retry_at_us = self._world.clock.now_us + wait_us
        self._server.retry_later(invocation, wait_us)

    def _give_up(self, setback: Setback, is_final: bool) -> None:
        invocation = self._invocation
        if is_final:  # unlike an operator's kill, it spares the sends
            self._server.complete(invocation, setback.failure)
            return
        invocation.status = "paused"
        self._world.marks.add("invocation-paused")
        self._server.process.record(invocation.topic, Changed(f"paused: {_gist(setback)}"))
        self._explain_failure()

    def _explain_failure(self) -> None:
        if self._failing_code:
            self._world.explain(self._failing_code)

    def _opening(self) -> bytes:
        invocation = self._invocation
        state, is_partial = self._snapshot()
        if invocation.journal:
            self._world.marks.add("journal-replayed")
        else:
            invocation.progress_at_us = self._active_at_us
        is_copied = invocation.handler.preload is True and invocation.handler.is_keyed
        begins = StateCopied(invocation.object.name) if is_copied else Noted("attempt begins")
        self._server.process.record(invocation.topic, begins)
        return opening(
            invocation,
            self._world.seed,
            state=[{"key": name.encode(), "value": value} for name, value in state.items()],
            is_partial=is_partial,
            retries=invocation.failures_since_progress,
            ms_since_progress=(self._active_at_us - invocation.progress_at_us) // MS,
        )

    def _snapshot(self) -> tuple[dict[str, bytes], bool]:
        """Rules 4 and 5: as much state as the handler asks for and the size limit lets through."""
        stored, handler = self._invocation.object.state, self._invocation.handler
        if handler.preload is False or not handler.is_keyed:
            return {}, True
        if not handler.exclusive:
            self._server.mark_if_torn(self._invocation)
        snapshot: dict[str, bytes] = {}
        room = self._server.eager_state_bytes
        wanted = stored if handler.preload is True else stored.keys() & handler.preload
        for name in sorted(wanted, key=commands.storage_order):
            room -= len(name.encode()) + len(stored[name])
            if room < 0:
                self._world.marks.add("lazy-fallback")
                return snapshot, True
            snapshot[name] = stored[name]
        return snapshot, handler.preload is not True

    def _receive(self, frame: Frame) -> None:
        self._active_at_us = self._world.clock.now_us
        if len(frame.data) >= MESSAGE_BYTES:
            text = f"{len(frame.data):,} bytes are over the message size limit"
            self.fail(Setback(Failure(500, text), frame.place))
        elif frame.type in commands.WORDS:
            self._journal(frame)
        elif frame.type == Type.RUN_PROPOSAL:
            self._journal_run_result(frame)
        elif frame.type == Type.ERROR:
            self._failing_code = frame.code
            self._meet_error(frame.decode(), frame.place)
        elif frame.type == Type.SUSPENSION:
            self._suspend(frame.decode().future)
        elif frame.type == Type.GET_OUTPUT:
            raise Unsupported("the simulated Restate has no command GetInvocationOutput")
        else:
            raise Unsupported(f"the SDK sent a message of the unknown type {frame.type:#06x}")

    def _journal(self, command: Frame) -> None:
        server, invocation, kind = self._server, self._invocation, command.type
        if refusal := commands.refusal(server, invocation, command):
            self.fail(Setback(refusal, command.place))
            return
        invocation.journal.append(command)
        invocation.failures_since_progress, invocation.setback = 0, None
        invocation.progress_at_us = self._active_at_us
        is_shared = not invocation.handler.exclusive
        if kind in _EAGER_READS:  # a retry from here reads the rest from a newer snapshot
            self._world.moment(invocation.topic, "eager get", is_shared)
            return
        if kind == Type.OUTPUT:
            self._detach()
            server.complete(invocation, outcome_in(command.decode()))
        else:
            commands.apply(server, invocation, command)
        is_window = kind in _WINDOWS or (kind == Type.GET_LAZY and is_shared)
        self._world.moment(invocation.topic, commands.WORDS[kind], is_window)

    def _journal_run_result(self, frame: Frame) -> None:
        """The journal gets the result, and the handler only an acknowledgement."""
        server, invocation, proposal = self._server, self._invocation, frame.decode()
        outcome = outcome_in(proposal) if proposal.HasField("failure") else proposal.content
        server.process.record(invocation.topic, Confirmed("run result journaled"))
        invocation.setback = None
        if frame.flags & wire.WANTS_ACK:
            self._ack = wire.encode(Type.RUN_ACK, completion_id=proposal.completion_id)
        subject = proposal.completion_id
        server.deliver(invocation, wire.result_type(Type.RUN), ("completion_id", subject), outcome)
        self._ack = None
        self._world.moment(invocation.topic, "run result", is_window=True)

    def _meet_error(self, error: Any, place: str) -> None:
        index = error.command_index if error.HasField("command_index") else None
        setback = Setback(Failure(error.code, error.message), place, index)
        if error.behaviour in (wire.PAUSE, wire.FAIL):
            self._end_with(setback)
            self._give_up(setback, is_final=error.behaviour == wire.FAIL)
        else:
            self.fail(setback, error.retry_after_ms if error.HasField("retry_after_ms") else None)

    def _watch_inactivity(self) -> None:
        """Rule 10: ask an idle handler to suspend, and abort it if it does not."""
        if self._invocation.attempt is not self:
            return
        handler = self._invocation.handler
        left_us = self._active_at_us + handler.inactivity_us - self._world.clock.now_us
        if left_us > 0:
            self._server.later(left_us, self._watch_inactivity)
            return
        self._close_input()

    def _close_input(self) -> None:
        self.ask_to_suspend()
        self._active_at_us = self._world.clock.now_us
        self._server.later(self._invocation.handler.abort_us, self._watch_abort)

    def _watch_abort(self) -> None:
        """Each message from the handler starts the abort timeout again."""
        if self._invocation.attempt is not self:
            return
        left_us = self._active_at_us + self._invocation.handler.abort_us - self._world.clock.now_us
        if left_us > 0:
            self._server.later(left_us, self._watch_abort)
        else:
            self.fail(Setback(Failure(500, "abort timeout")))

    def _suspend(self, future: Any) -> None:
        invocation = self._invocation
        self._detach()
        invocation.status, invocation.wakes_on = "suspended", future
        invocation.forget_failures()
        invocation.setback = None
        self._world.marks.add("invocation-suspended")
        self._server.process.record(invocation.topic, Noted("suspended"))
        if futures.is_resolved(future, invocation.unseen):
            self._server.start(invocation)

    def _detach(self) -> None:
        self._invocation.attempt = None
        if self._socket:
            self._socket.hang_up()
            self._socket = None


def opening(invocation: Invocation, seed: int, **attempt: Any) -> bytes:
    """What the server sends first: the start message, the input, and the rest of the journal."""
    call = invocation.call
    # From the topic, which stays the same when other steps are taken out of a plan.
    random_seed = hashlib.blake2b(ascii((seed, invocation.topic)).encode(), digest_size=8).digest()
    start = wire.encode(
        Type.START,
        id=invocation.id.encode(),
        debug_id=invocation.id,
        known_entries=1 + len(invocation.journal),
        key=call.key,
        random_seed=int.from_bytes(random_seed),
        idempotency_key=invocation.idempotency_key,
        **attempt,
    )
    given = wire.encode(Type.INPUT, headers=as_messages(call.headers), value={"content": call.body})
    return b"".join([frame.data for frame in (start, given, *invocation.journal)])


def _gist(setback: Setback) -> str:
    """The SDK's account of a mismatch is long, and its order can differ from run to run."""
    failure = setback.failure
    return "journal mismatch" if failure.code == wire.JOURNAL_MISMATCH else failure.message
