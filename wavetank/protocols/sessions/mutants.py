"""The host of agents, with one bug."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.sessions import Agent, SessionServer, forks
from wavetank_impl.sessions.declare import shape
from wavetank_impl.sessions.execution import Execution, Perform, current_session
from wavetank_impl.sessions.invocation import Invocation
from wavetank_impl.sessions.journal import Changed, Completed, Entry, Provenance
from wavetank_impl.sessions.registry import Registry
from wavetank_impl.sessions.replay import Output
from wavetank_impl.sessions.session import Address, Session, SlotState
from wavetank_impl.sessions.slots import SlotReads, SlotWrites
from wavetank_impl.streams.client.errors import Failure
from wavetank_impl.streams.records import Appended, Deleted, Expiry
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes
from wavetank_model.sessions import rules

T = TypeVar("T")


def _runtime_with(part: Any) -> Any:
    slots = {Execution: "execution_type", Invocation: "invocation_type", Session: "session_type"}
    if changed := {name: part for base, name in slots.items() if issubclass(part, base)}:
        part = type(part.__name__, (Registry,), changed)
    return server_with(part, SessionServer)


mutant = planting("runtime", _runtime_with)


@mutant("cancel-looks-closed", "true-eof", "sessions/cancel")
class CancelLooksClosed(SlotReads):
    """A cancelled slot answers like a closed one."""

    def outcome(self, slot: SlotState) -> Headers:
        return {}


@mutant("cancel-spares-inputs", "cancel-is-final", "sessions/cancel")
class CancelSparesInputs(Session):
    """A cancel ends only the outputs."""

    def cancel(self, slot: SlotState, operation: int | None = None) -> None:
        if not slot.spec.is_input:
            super().cancel(slot, operation)


@mutant("cancel-rewrites-outcome", "cancel-is-final", "sessions/cancel")
class CancelRewritesOutcome(Session):
    """A cancel also marks the slots that had ended."""

    def cancel_all(self) -> None:
        is_by_client = any(slot.is_open for slot in self.slots.values()) or self.finished
        for slot in self.slots.values():
            if is_by_client and not slot.deleted:
                self.cancel(slot)


@mutant("tombstone-lifts", "delete-is-final", "sessions/cancel")
class TombstoneLifts(Session):
    """A tombstone is kept in memory alone, so a restart lifts it."""

    def tombstone(self, slot: SlotState) -> None:
        slot.deleted = True
        slot.stream.changes.wake()
        self.cancel_all()


@mutant("post-revives-session", rules.ONLY_PUT_REVIVES, "sessions/cancel")
class PostRevivesSession(Registry):
    """A POST creates an expired session again."""

    def has_expired(self, address: Address) -> bool:
        return address.slot is None and super().has_expired(address)


@mutant("slot-reads-stream-seq", rules.STREAM_SEQ_IS_IGNORED, "sessions/pipe")
class SlotReadsStreamSeq(SlotWrites):
    """A slot enforces Stream-Seq, as a plain stream does."""

    def append(self, stream: Stream, request: Request) -> Response:
        return Writes.append(self, stream, request)


@mutant("manifest-does-not-refresh", rules.MANIFEST_REFRESHES, "sessions/expiry")
class ManifestDoesNotRefresh(SessionServer):
    """A GET of the manifest leaves the TTL running."""

    def on_session(self, session: Session, request: Request) -> Response:
        if request.method == "GET":
            return Response(200, {}, msgspec.json.encode(session.manifest()))
        return super().on_session(session, request)


@mutant("refresh-skipped-too-often", rules.USE_REFRESHES, "sessions/expiry")
class RefreshSkippedTooOften(Session):
    """A refresh is skipped until half of the TTL has run."""

    least_refresh = 0.5


@mutant("head-refreshes-session", rules.IDLE_EXPIRES, "sessions/expiry")
class HeadRefreshesSession(SessionServer):
    """A HEAD starts the TTL again."""

    async def route(self, request: Request) -> Response:
        session = self.store.session(self.store.address(request.path))
        if session and request.method == "HEAD":
            session.refresh()
        return await super().route(request)


@mutant("ttl-halved", rules.LASTS_ITS_TIME, "sessions/expiry")
class TtlHalved(Registry):
    """A session expires once half of its TTL has run."""

    def session(self, address: Address) -> Session | None:
        session = super().session(address)
        ttl = session and session.log.created.expiry.ttl
        if session and ttl and (session.log.seconds_left() or 0) < ttl / 2:
            self.commit(Deleted(session.log.id))
        return super().session(address)


@mutant("slot-put-ignores-expiry", rules.ONE_EXPIRY, "sessions/expiry")
class SlotPutIgnoresExpiry(SessionServer):
    """The PUT of a slot is taken whatever expiry it states."""

    def check_repeat(self, session: Session, request: Request) -> None:
        pass


@mutant("expired-items-return", "delete-is-final", "sessions/expiry")
class ExpiredItemsReturn(Registry):
    """A session that is created again starts with an item of the one that expired."""

    def begin(self, address: Address, arguments: bytes, expiry: Expiry) -> Session:
        session = super().begin(address, arguments, expiry)
        for name, slot in session.slots.items():
            if left := self._left.get(session.path, {}).get(name):
                session.write(slot, Appended(slot.stream.id, left[0]))
        chunks = {name: s.stream.chunks for name, s in session.slots.items() if s.spec.is_input}
        self._left = {**self._left, session.path: chunks}
        return session

    _left: Mapping[str, Mapping[str, list[bytes]]] = {}


@mutant("rate-too-low", rules.LIMITS_AS_DECLARED, "sessions/limits")
class RateTooLow(SessionServer):
    """Each append counts twice against the limit."""

    def admit_append(self, slot: SlotState) -> None:
        super().admit_append(slot)
        super().admit_append(slot)


@mutant("session-fork-inherits-producers", "idempotent-producer", "sessions/forks")
class SessionForkInheritsProducers(Registry):
    """A fork's slots start with their sources' producer tables."""

    def fork(self, source: Session, target: Address, cut: forks.Cut, asked: Provenance) -> Session:
        session = super().fork(source, target, cut, asked)
        for name, slot in session.slots.items():
            slot.stream.producers = dict(source.slots[name].stream.producers)
        return session


@mutant("fork-ignores-cut", "fork-isolation", "sessions/forks")
class ForkIgnoresCut(Registry):
    """A fork copies the whole journal."""

    def fork(self, source: Session, target: Address, cut: forks.Cut, asked: Provenance) -> Session:
        return super().fork(source, target, forks.whole(source), asked)


@mutant("output-writable", "route-rules", "sessions/pipe")
class OutputWritable(SessionServer):
    """An output takes a POST."""

    def allowed(self, address: Address) -> list[str]:
        allowed = super().allowed(address)
        return [*allowed, "POST"] if address.slot else allowed


@mutant("rate-unlimited", "route-rules", "sessions/limits")
class RateUnlimited(SessionServer):
    """The limit on appends is not enforced."""

    def admit_append(self, slot: SlotState) -> None:
        pass


@mutant("replay-loses-buffer", "output-follows-input", "sessions/pipe")
class ReplayLosesBuffer(Execution):
    """Recovery restores the place in the input, but not the items that were still buffered."""

    def apply(self, entry: Entry) -> None:
        if self.is_replaying and isinstance(entry, Changed) and entry.operation is None:
            later = self.session.entries(self._applied)
            if not any(isinstance(each, Changed) and each.operation is not None for each in later):
                entry = Changed(entry.time, entry.slot, 0, entry.ending, entry.deleted)
        super().apply(entry)


@mutant("replay-emits-again", "output-follows-input", "sessions/pipe")
class ReplayEmitsAgain(Execution):
    """Recovery does not match outputs against the journal, so it emits them again."""

    def apply(self, entry: Entry) -> None:
        if not (self.is_replaying and isinstance(entry, Changed) and entry.operation is not None):
            super().apply(entry)


@mutant("read-error-ends-agent", "eventually-delivered", "sessions/forks")
class ReadErrorEndsAgent(Execution):
    """An agent whose journal or input cannot be read is stopped, and never started again."""

    def interrupt(self, refusal: Refusal) -> None:
        self.stop()


@mutant("replay-unchecked", rules.DIVERGED_REPLAY_STOPS, "sessions/routes")
class ReplayUnchecked(Execution):
    """A replay is held to the order of its operations, and not to the items that it gives."""

    def operate(
        self, label: str, perform: Perform, output: Output | None = None
    ) -> asyncio.Future[Entry]:
        return super().operate(label, perform)


@mutant("switch-ignored", rules.STATUS_AS_LISTED, "sessions/routes")
class SwitchIgnored(SessionServer):
    """A method that forbids a DELETE takes one."""

    async def route(self, request: Request) -> Response:
        address = self.store.address(request.path)
        if request.method == "DELETE" and address.id and not address.slot:
            return self.on_session(self._session(address), request)
        return await super().route(request)


@mutant("manifest-hides-fork", rules.REPLY_AS_LISTED, "sessions/routes")
class ManifestHidesFork(Session):
    """The manifest of a fork does not say where it came from."""

    def manifest(self) -> dict[str, Any]:
        return super().manifest() | {"fork": None}


@mutant("one-path-twice", rules.DECLARATIONS_ARE_CHECKED, "sessions/routes")
class OnePathTwice(SessionServer):
    """Of two agents at one path, the second is dropped without a word."""

    def __init__(self, agents: Sequence[Agent], *others: Any, **options: Any) -> None:
        by_mount = {shape(agent.mount): agent for agent in reversed(agents)}
        super().__init__(list(by_mount.values()), *others, **options)


@mutant("ack-before-journal-sync", "no-lost-message", "sessions/app")
class AckBeforeJournalSync(Registry):
    """Nothing waits for the disk."""

    async def synced(self, stream: Stream | None = None) -> None:
        self._syncing = asyncio.ensure_future(super().synced(stream))


@mutant("replay-resends", "replay-repeats-nothing", "sessions/copy")
class ReplayResends(Execution):
    """Recovery performs each journaled request again, and then takes the journaled result."""

    async def run(self, label: str, action: Callable[[], Awaitable[T]], result_type: Any) -> T:
        async def again() -> None:
            current_session.set(self.session.path)
            await action()

        if self.is_replaying and label.startswith("append"):
            self._again = self._outer.create_task(again())
        return await super().run(label, action, result_type)


@mutant("replay-resets-budget", "replay-repeats-nothing", "sessions/copy")
class ReplayResetsBudget(Execution):
    """Recovery passes over journaled failures without counting them."""

    async def run(self, label: str, action: Callable[[], Awaitable[T]], result_type: Any) -> T:
        result = await super().run(label, action, result_type)
        while self.is_replaying and isinstance(result, Failure) and result.status == 503:
            await asyncio.sleep(0.1)
            result = await super().run(label, action, result_type)
        return result


@mutant("request-before-sync", "pending-append-unchanged", "sessions/copy")
class RequestBeforeSync(Execution):
    """A request goes out before the entries that led to it are synced."""

    async def persist(self, attempt: Callable[[], Awaitable[None] | None]) -> None:
        if getattr(attempt, "func", None) != self.session.store.synced:
            await super().persist(attempt)


@mutant("producer-id-of-session", "producer-diverged", "sessions/agent-fork-cured")
class ProducerIdOfSession(Execution):
    """A new producer id comes from the session's id, which a fork shares."""

    async def run(self, label: str, action: Callable[[], Awaitable[T]], result_type: Any) -> T:
        result = await super().run(label, action, result_type)
        return self.session.address.id if label == "producer id" else result  # type: ignore[return-value]


@mutant("journaled-before-done", "history-equals-stream", "pipeline/conversation")
class JournaledBeforeDone(Execution):
    """An action with no result is journaled as done when it starts."""

    async def perform_effect(
        self, label: str, action: Callable[[], Awaitable[object]], number: int
    ) -> Callable[[], None]:
        if label != "append":
            return await super().perform_effect(label, action, number)
        before = self._running

        async def in_turn() -> None:
            with contextlib.suppress(TypeError):
                await before  # type: ignore[misc]
            await action()

        self._running = self._outer.create_task(in_turn())
        return lambda: self.session.add(Completed(self.loop.now, number, label, b"\xc0"))

    _running: "asyncio.Task[None] | None" = None
