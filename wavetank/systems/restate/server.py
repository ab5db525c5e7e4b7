"""The life of invocations: arrival, the lock, completion, and what an operator can do to them."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from wavetank.sim.clock import MS
from wavetank.sim.faults import Fault
from wavetank.sim.happenings import Ended, Noted
from wavetank.sim.network import Network
from wavetank.sim.process import Process
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.frames import CANCELLED, Call, Failure, Result
from wavetank.systems.restate.invocation import Invocation, KeyedObject, Outcome, Slot
from wavetank.systems.restate.invoker import Attempt
from wavetank.systems.restate.options import EAGER_STATE_BYTES, Options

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
        self.handlers: dict[tuple[str, str], tuple[Endpoint, Options]] = {}
        self.unfinished: dict[str, Invocation] = {}  # by topic
        self.label: Callable[[Call], str] = lambda call: ""  # "0..1" in "offloadPrefix 0..1"
        self.on_state: StateWatcher = lambda slot, value: None
        self._objects: dict[tuple[str, str], KeyedObject] = {}
        self._by_idempotency_key: dict[tuple[str, str, str, str], Invocation] = {}
        self._topics: Counter[str] = Counter()
        self._invocations = 0
        self._due_at_restart: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        self.process.on_crash.append(self._lose_attempts)
        self.process.on_restart.append(self._recover)

    def register(self, endpoint: Endpoint) -> None:
        """New invocations go to this deployment. Started ones stay with theirs."""
        for name, (service, handler) in endpoint.handlers.items():
            self.handlers[name] = endpoint, Options(service, handler)

    def object(self, service: str, key: str) -> KeyedObject:
        found = self._objects.get((service, key))
        return found or self._objects.setdefault((service, key), KeyedObject())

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

    def create(self, call: Call, topic: str) -> tuple[Invocation, bool]:
        """The invocation for a call, and whether it is new rather than a repeat (rule 11)."""
        scope = _scope(call)
        known = self._by_idempotency_key.get(scope)
        if known and (
            known.outcome is None
            or self.world.clock.now_us < known.completed_at_us + known.options.retention_us
        ):
            self.world.marks.add(
                "retry-joined-call" if known.outcome is None else "retry-met-result"
            )
            return known, False
        self._invocations += 1
        repeats = self._topics[topic] = self._topics.get(topic, 0) + 1
        invocation = Invocation(
            f"inv_{self._invocations}",
            topic if repeats == 1 else f"{topic} #{repeats}",
            call,
            self.handlers[call.service, call.handler][1],
            self.object(call.service, call.key),
        )
        self.unfinished[invocation.topic] = invocation
        if call.idempotency_key:
            self._by_idempotency_key[scope] = invocation
        return invocation, True

    def admit(self, invocation: Invocation) -> None:
        if invocation.status != "sent":
            return
        keyed = invocation.object
        if invocation.options.exclusive and keyed.holder:
            invocation.status = "queued"
            keyed.queue.append(invocation)
            self.process.record(invocation.topic, Noted("waits for the lock"))
            self.world.moment(invocation.topic, "queued")
            return
        if invocation.options.exclusive:
            keyed.holder = invocation
        self.start(invocation)

    def start(self, invocation: Invocation) -> None:
        invocation.status = "running"
        if self.process.up:
            Attempt(self, invocation)

    def notify(self, invocation: Invocation, result: Result) -> None:
        """Journals a result, and tells or wakes the handler."""
        if invocation.status == "completed":
            return
        invocation.results.append(result)
        if invocation.attempt:
            invocation.attempt.forward(result)
        elif invocation.status == "suspended" and result.handle in invocation.wake_on:
            self.start(invocation)

    def complete(self, invocation: Invocation, outcome: Outcome) -> None:
        keyed = invocation.object
        if invocation.status == "queued":
            keyed.queue.remove(invocation)
            self._by_idempotency_key.pop(_scope(invocation.call), None)  # so a retry runs
        invocation.status, invocation.outcome = "completed", outcome
        invocation.completed_at_us = self.world.clock.now_us
        del self.unfinished[invocation.topic]
        ending = f"{outcome.code} {outcome.message}" if isinstance(outcome, Failure) else "ok"
        ended = Ended(invocation.call.handler, invocation.label, ending)
        self.process.record(invocation.topic, ended if invocation.internal else Noted(ending))
        waiters, invocation.waiters, invocation.journal, invocation.results = (
            invocation.waiters,
            [],
            [],
            [],
        )
        for waiter in waiters:
            waiter(outcome)
        if keyed.holder is invocation:
            keyed.holder = keyed.queue.popleft() if keyed.queue else None
            if keyed.holder:
                self.start(keyed.holder)

    def cancel(self, invocation: Invocation) -> None:
        """Rule 12: the handler meets the signal at its next wait, if it has one."""
        if invocation.status in ("sent", "queued"):
            self.complete(invocation, Failure(409, "canceled"))
        elif invocation.status != "completed":
            self.notify(invocation, Result(CANCELLED, None))
            if invocation.status in ("backing-off", "paused"):
                self.resume(invocation)

    def kill(self, invocation: Invocation) -> None:
        """Rule 12: immediate, with nothing rolled back, and fatal to its unfinished sends too."""
        if invocation.status == "completed":
            return
        if invocation.has_written:
            self.world.marks.add("killed-after-a-write")
        if invocation.attempt:
            invocation.attempt.abort()
        for child in invocation.children:
            self.kill(child)
        self.complete(invocation, Failure(409, "killed"))

    def resume(self, invocation: Invocation) -> None:
        if invocation.status in ("backing-off", "suspended", "paused"):
            invocation.failures = 0
            self.start(invocation)

    def later(self, delay_us: int, function: Callable[..., None], *arguments: Any) -> None:
        """A durable timer: one that falls due while the server is down fires at its restart."""
        self.world.clock.after(delay_us, self._fire, function, arguments)

    def cancel_as_fault(self, fault: Fault, topic: str) -> None:
        if invocation := self._target(fault, topic, "operator", "cancels it"):
            self.cancel(invocation)

    def kill_as_fault(self, fault: Fault, topic: str) -> None:
        if invocation := self._target(fault, topic, "operator", "kills it"):
            self.kill(invocation)

    def disconnect_as_fault(self, fault: Fault, topic: str) -> None:
        invocation = self.unfinished.get(topic)
        if invocation and (attempt := invocation.attempt):
            self._target(fault, topic, "network", "breaks the connection to the endpoint")
            attempt.fail(Failure(500, "connection lost"), notice_us=fault.amount * MS)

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
        # Assumed, not measured: a restart retries at once, with a fresh budget.
        for invocation in list(self.unfinished.values()):
            if invocation.status in ("running", "backing-off"):
                self.world.marks.add("server-recovered-call")
                invocation.failures = 0
                self.start(invocation)
        due, self._due_at_restart = self._due_at_restart, []
        for function, arguments in due:
            self._fire(function, arguments)


def _scope(call: Call) -> tuple[str, str, str, str]:
    return call.service, call.handler, call.key, call.idempotency_key or ""
