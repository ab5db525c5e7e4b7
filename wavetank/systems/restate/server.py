"""The simulated Restate server, which keeps invocations from their arrival to their end.

It holds each object's state and lock, and lets an operator cancel, kill, pause and resume.
`invoker.py` runs each attempt, and `commands.py` does what a handler asks.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from wavetank.sim.clock import MS
from wavetank.sim.faults import DELAY, Fault
from wavetank.sim.happenings import Changed, Ended, Noted
from wavetank.sim.network import Network
from wavetank.sim.process import Process
from wavetank.sim.trace import duration
from wavetank.systems.restate import commands, futures, wire
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.invocation import (
    Call,
    Failure,
    Invocation,
    KeyedObject,
    Outcome,
    Setback,
    Slot,
    Subject,
    Waiter,
    fields_of,
)
from wavetank.systems.restate.invoker import Attempt
from wavetank.systems.restate.manifest import EAGER_STATE_BYTES, Handler

StateWatcher = Callable[[Slot, bytes | None], None]


class Saved(NamedTuple):
    """All that an idle server holds, but for its idempotency keys."""

    state: dict[Slot, bytes]
    topics: Counter[str]
    invocations: int


class Server:
    def __init__(self, network: Network, eager_state_bytes: int = EAGER_STATE_BYTES) -> None:
        self.network = network
        self.world = network.world
        self.process = Process(self.world, "restate")
        self.eager_state_bytes = eager_state_bytes
        self.handlers: dict[tuple[str, str], tuple[Endpoint, Handler]] = {}
        self.unfinished: dict[str, Invocation] = {}  # by topic
        self.label: Callable[[Call], str] = lambda call: ""  # "0..1" in "offloadPrefix 0..1"
        self.on_state: StateWatcher = lambda slot, value: None
        self.on_setback: Callable[[Invocation, Setback], None] = lambda invocation, setback: None
        self.invocations: dict[str, Invocation] = {}  # by id, the completed ones too
        self._objects: dict[tuple[str, str], KeyedObject] = {}
        self._by_scope: dict[tuple[str, str, str, str], Invocation] = {}
        self._topics: Counter[str] = Counter()
        self._invocations = 0
        self._due_at_restart: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self.process.on_crash.append(self._lose_attempts)
        self.process.on_restart.append(self._recover)

    def register(self, endpoint: Endpoint) -> None:
        """New invocations go to this deployment. Started ones stay with theirs."""
        for handler in endpoint.handlers:
            self.handlers[handler.service, handler.name] = endpoint, handler

    def object(self, service: str, key: str) -> KeyedObject:
        found = self._objects.get((service, key))
        return found or self._objects.setdefault((service, key), KeyedObject(f"{service}/{key}"))

    def describe(self, call: Call) -> str:
        """The topic of a call that no client made."""
        return f"{call.handler} {self.label(call)}".rstrip()

    def save(self) -> Saved:
        state = {
            Slot(service, key, name): value
            for (service, key), keyed in self._objects.items()
            for name, value in keyed.state.items()
        }
        return Saved(state, self._topics.copy(), self._invocations)

    def restore(self, saved: Saved) -> None:
        self._topics, self._invocations = saved.topics.copy(), saved.invocations
        for slot, value in saved.state.items():
            self.object(slot.service, slot.key).state[slot.name] = value
            self.on_state(slot, value)

    def find(self, invocation_id: str) -> Invocation | None:
        invocation = self._unless_expired(self.invocations.get(invocation_id))
        return invocation if invocation and invocation.has_arrived else None

    def find_call(self, call: Call) -> Invocation | None:
        """The invocation that this call would repeat."""
        scope = self._scope(call)
        return self._unless_expired(self._by_scope.get(scope)) if scope else None

    def find_workflow(self, service: str, key: str) -> Invocation | None:
        return self._unless_expired(self._by_scope.get((service, "", key, "")))

    def create(self, call: Call, topic: str) -> tuple[Invocation, bool]:
        """The invocation for a call, and whether it is new rather than a repeat (rule 11)."""
        if known := self.find_call(call):
            is_running = known.outcome is None
            self.world.marks.add("retry-joined-call" if is_running else "retry-met-result")
            return known, False
        self._invocations += 1
        repeats = self._topics[topic] = self._topics.get(topic, 0) + 1
        scope = self._scope(call)
        earlier = self._by_scope.get(scope) if scope else None  # the real id is a hash of the scope
        invocation = Invocation(
            earlier.id if earlier else f"inv_{self._invocations}",
            topic if repeats == 1 else f"{topic} #{repeats}",
            call,
            self.handlers[call.service, call.handler][1],
            self.object(call.service, call.key),
        )
        self.unfinished[invocation.topic] = self.invocations[invocation.id] = invocation
        if scope:
            self._by_scope[scope] = invocation
        return invocation, True

    def refusal_to_join(self, invocation: Invocation, is_new: bool) -> Failure | None:
        """A workflow runs once for a key, and a second call of it does not get its outcome."""
        if invocation.handler.kind == "main" and not is_new:
            return Failure(409, "the workflow method was already invoked")
        return None

    def attach(self, invocation: Invocation, waiter: Waiter) -> None:
        if invocation.outcome is None:
            invocation.waiters.append(waiter)
        else:
            waiter(invocation.outcome)

    def admit(self, invocation: Invocation) -> None:
        if invocation.status != "sent":
            return
        keyed = invocation.object
        if invocation.handler.exclusive and keyed.holder:
            invocation.status = "queued"
            keyed.queue.append(invocation)
            self.process.record(invocation.topic, Noted("waits for the lock"))
            self.world.moment(invocation.topic, "queued")
            return
        if invocation.handler.exclusive:
            keyed.holder = invocation
        self.start(invocation)

    def start(self, invocation: Invocation) -> None:
        invocation.status = "running"
        if self.process.up:
            Attempt(self, invocation)

    def retry_later(self, invocation: Invocation, wait_us: int) -> None:
        invocation.status = "backing-off"
        self.later(wait_us, self._retry, invocation, invocation.attempts)

    def notify(self, invocation: Invocation, kind: int, subject: Subject, **result: Any) -> None:
        """Journals a notification, and tells or wakes the handler."""
        if invocation.status in ("sent", "queued", "completed"):  # it has no open journal
            return
        invocation.progress_at_us = self.world.clock.now_us
        notification = wire.encode(kind, **{subject[0]: subject[1]}, **result)
        invocation.journal.append(notification)
        if invocation.attempt and invocation.attempt.forward(notification):
            return
        invocation.unseen[subject] = "failure" in result
        is_suspended = invocation.status == "suspended"
        if is_suspended and futures.is_resolved(invocation.wakes_on, invocation.unseen):
            self.start(invocation)

    def deliver(
        self, invocation: Invocation, kind: int, subject: Subject, outcome: Outcome | None
    ) -> None:
        self.notify(invocation, kind, subject, **fields_of(outcome))

    def signal(self, invocation_id: str, subject: Subject, outcome: Outcome | None) -> None:
        if invocation := self.find(invocation_id):
            self.deliver(invocation, wire.Type.SIGNAL, subject, outcome)

    def complete(self, invocation: Invocation, outcome: Outcome) -> None:
        keyed, handler = invocation.object, invocation.handler
        if invocation.status == "queued":
            keyed.queue.remove(invocation)
        kept_us = _retention_us(invocation)
        invocation.status, invocation.outcome = "completed", outcome
        invocation.expires_at_us = self.world.clock.now_us + kept_us
        if handler.kind == "main" and kept_us:
            self.later(kept_us, self._forget_workflow, invocation)
        del self.unfinished[invocation.topic]
        ending = f"{outcome.code} {outcome.message}" if isinstance(outcome, Failure) else "ok"
        ended = Ended(invocation.call.handler, invocation.label, ending)
        self.process.record(invocation.topic, ended if invocation.parent else Noted(ending))
        while invocation.waiters:
            invocation.waiters.pop(0)(outcome)
        if keyed.holder is invocation:
            keyed.holder = keyed.queue.popleft() if keyed.queue else None
            if keyed.holder:
                self.start(keyed.holder)

    def cancel(self, invocation: Invocation) -> None:
        """Rule 12: the handler meets the signal at its next wait, if it has one."""
        if invocation.status in ("sent", "queued"):
            self.complete(invocation, Failure(409, "canceled"))
            return
        self.signal(invocation.id, ("signal_index", wire.CANCEL_SIGNAL), None)
        if invocation.status == "paused":
            self.resume(invocation)

    def kill(self, invocation: Invocation) -> None:
        """Rule 12: immediate, with nothing rolled back, and fatal to its unfinished sends too."""
        if invocation.status == "completed":
            return
        if invocation.has_written:
            self.world.marks.add("killed-after-a-write")
        if invocation.attempt:
            invocation.attempt.abort()
        for child_id in invocation.children:
            self.later(commands.outbox_us(self, invocation), self._kill_if_known, child_id)
        self.complete(invocation, Failure(409, "killed"))

    def pause(self, invocation: Invocation) -> None:
        if invocation.status in ("running", "backing-off", "suspended"):
            if invocation.attempt:
                invocation.attempt.abort()
            invocation.status = "paused"
            self.process.record(invocation.topic, Changed("paused"))

    def resume(self, invocation: Invocation) -> None:
        """Rule 24: it cuts a long backoff short, unless a pause came in between."""
        left_us = invocation.stored_retry_at_us - self.world.clock.now_us
        if invocation.status == "backing-off" and left_us > 0:
            self.start(invocation)
        elif invocation.status in ("suspended", "paused"):
            invocation.forget_failures()
            if left_us > 0:
                self.retry_later(invocation, left_us)
            else:
                self.start(invocation)

    def later(self, delay_us: int, function: Callable[..., None], *arguments: Any) -> None:
        """A durable timer: one that falls due while the server is down fires at its restart."""
        self.world.clock.after(delay_us, self._fire, function, arguments)

    def lateness_us(self, invocation: Invocation, what: str, most_us: int = DELAY.most * MS) -> int:
        fault = self.world.chooser.choose((DELAY,), f"{invocation.topic}: {what}")
        if fault is None:
            return 0
        late_us = min(fault.amount * MS, most_us)
        text = f"{what} is {duration(late_us // MS)} late"
        self.world.inject(fault, "restate", invocation.topic, text)
        return late_us

    def mark_if_torn(self, reader: Invocation) -> None:
        holder = reader.object.holder
        if holder and holder.has_written and holder is not reader:
            self.world.marks.add("read-between-writes")

    def suspend_as_fault(self, fault: Fault, topic: str) -> None:
        invocation = self.unfinished.get(topic)
        if invocation and invocation.attempt and invocation.attempt.ask_to_suspend():
            self.world.inject(fault, "restate", topic, "asks it to suspend")

    def cancel_as_fault(self, fault: Fault, topic: str) -> None:
        if invocation := self._target(fault, topic, "operator", "cancels it"):
            self.cancel(invocation)

    def kill_as_fault(self, fault: Fault, topic: str) -> None:
        if invocation := self._target(fault, topic, "operator", "kills it"):
            self.kill(invocation)

    def disconnect_as_fault(self, fault: Fault, topic: str) -> None:
        invocation = self.unfinished.get(topic)
        attempt = invocation.attempt if invocation else None
        if attempt:
            self._target(fault, topic, "network", "breaks the connection to the endpoint")
            attempt.lose_connection(notice_us=fault.amount * MS)

    def _retry(self, invocation: Invocation, attempts: int) -> None:
        if invocation.status == "backing-off" and invocation.attempts == attempts:
            self.start(invocation)

    def _kill_if_known(self, invocation_id: str) -> None:
        if invocation := self.find(invocation_id):
            self.kill(invocation)

    def _forget_workflow(self, main: Invocation) -> None:
        """Rule 20: its state and its promises go with its outcome."""
        call, keyed = main.call, main.object
        for name in sorted(keyed.state):
            del keyed.state[name]
            self.on_state(Slot(call.service, call.key, name), None)
        keyed.promises.clear()

    def _scope(self, call: Call) -> tuple[str, str, str, str] | None:
        """What makes two calls one: a workflow's key, or an idempotency key."""
        _, handler = self.handlers.get((call.service, call.handler), (None, None))
        if handler and handler.kind == "main":
            return call.service, "", call.key, ""
        if call.idempotency_key is not None:
            return call.service, call.handler, call.key, call.idempotency_key
        return None

    def _unless_expired(self, invocation: Invocation | None) -> Invocation | None:
        if invocation is None or invocation.outcome is None:
            return invocation
        return invocation if self.world.clock.now_us < invocation.expires_at_us else None

    def _target(self, fault: Fault, topic: str, node: str, text: str) -> Invocation | None:
        if not self.process.up or topic not in self.unfinished:
            return None
        self.world.inject(fault, node, topic, text)
        return self.unfinished[topic]

    def _fire(self, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        if not self.process.up:
            self._due_at_restart.append((function, arguments))
        elif self.process.loop.paused:
            self.world.clock.after(self.process.resumes_in_us(), self._fire, function, arguments)
        else:
            function(*arguments)

    def _lose_attempts(self) -> None:
        for invocation in self.unfinished.values():
            if invocation.attempt:
                invocation.attempt.abort()

    def _recover(self) -> None:
        """Rule 25: what ran, or was in a short backoff, is retried at once."""
        for invocation in list(self.unfinished.values()):
            is_stored = invocation.stored_retry_at_us > self.world.clock.now_us
            if invocation.status in ("running", "backing-off") and not is_stored:
                self.world.marks.add("server-recovered-call")
                invocation.forget_failures()
                self.start(invocation)
        due, self._due_at_restart = self._due_at_restart, []
        for function, arguments in due:
            self._fire(function, arguments)


def _retention_us(invocation: Invocation) -> int:
    """Rule 17: how long its outcome is kept, if it ends now."""
    if invocation.status in ("sent", "queued"):
        return 0
    if invocation.idempotency_key:
        return invocation.handler.retention_us
    return invocation.handler.unkeyed_retention_us
