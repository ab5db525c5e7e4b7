"""Finding out how some handlers offload, by appending to them with no fault until they do.

The workload cannot assume the handlers' sizes. The `Profile` tells it which append sets off an
offload, how much state to expect, and what cannot be checked.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec

from wavetank.protocols.offload.clients import Clients, decode_view
from wavetank.protocols.offload.handlers import Handlers
from wavetank.protocols.offload.settings import Settings
from wavetank.protocols.offload.snapshot import Snapshot
from wavetank.protocols.offload.system import OffloadSystem
from wavetank.protocols.offload.watch import Watch
from wavetank.protocols.underway import HARNESS, Underway
from wavetank.sim.ambient import Unsupported
from wavetank.sim.faults import FAILED_FSYNC
from wavetank.sim.happenings import StateCopied, StateRead, StateWritten
from wavetank.sim.shared_work import once_for_all_workers
from wavetank.systems.node.program import Program
from wavetank.systems.restate.wire import Type
from wavetank_impl.offload.state import OBJECT_NAME
from wavetank_model.offload.checks import Bound
from wavetank_model.offload.contract import View
from wavetank_model.offload.published import is_published_layout
from wavetank_model.offload.views import Append

# How far to look for an offload: in handlers that show no sign of having one, and in the others.
FEW_MESSAGES, MOST_MESSAGES = 2_200, 5_000

[_KEY] = Settings().conversations  # the usual one, so that runs can start from its snapshots
_SNAPSHOT_EVERY = 32  # appends
_SNAPSHOTS_BEFORE_AN_OFFLOAD = 3
_IDLE_SECONDS = 10
_ENOUGH_TO_SEE_STATE = 50


@dataclass
class Profile:
    first: int = 0  # the append that sets off the first offload; 0 if none did
    page: int = 0  # the appends from one offload to the next
    bound: Bound | None = None
    append_ms: int = 0  # the longest that one took
    state_bytes: int = 0  # the most that a conversation held
    lacks: dict[str, str] = field(default_factory=dict)
    storage: dict[str, str] = field(default_factory=dict)  # see `System.probed_storage`
    doubt: str = ""  # why no run of these handlers can prove enough
    snapshots: list[Snapshot] = field(default_factory=list)  # from shortly before each offload


def profile_of(handlers: Handlers, settings: Settings) -> Profile:
    sizes = settings.segment_size, settings.keep_segments
    if not callable(handlers.code):
        return _profile(handlers, Settings(conversations=(_KEY,)))
    return _profile(handlers, Settings(*sizes, conversations=(_KEY,), archive=settings.archive))


@cache
def _profile(handlers: Handlers, settings: Settings) -> Profile:
    def probe() -> Profile:
        system = OffloadSystem(settings, handlers)
        return system.probe(lambda: _Probe(system, settings).run())

    # A thousand appends take seconds in Node. Python's functions have no text to be known by.
    program = handlers.code
    if isinstance(program, Program) and not (handlers.message or handlers.rebuild):
        return once_for_all_workers(f"{handlers!r} {settings!r} {program.bundle.code}", probe)
    return probe()


class _Probe:
    def __init__(self, system: OffloadSystem, settings: Settings) -> None:
        self._system, self._settings, self._handlers = system, settings, system.handlers
        self._ledger = Watch(system).ledger
        self._history: list[Any] = []
        self._clients = Clients(system, Underway(system.world), self._history)
        self._recent: deque[Snapshot] = deque(maxlen=_SNAPSHOTS_BEFORE_AN_OFFLOAD)
        self._profile = Profile()
        self._messages: list[str] = []
        self._offloads: list[tuple[int, Bound]] = []  # the append, and the hot state that it made
        self._is_published = self._has_view = False
        self._frame_types: set[int] = set()
        system.endpoint.on_frame = lambda topic, frame: self._frame_types.add(frame.type)

    async def run(self) -> Profile:
        try:
            await self._append_until_two_offloads()
            rebuilt = await self._read()
        except TimeoutError:
            rebuilt = None  # the runs themselves will show which call never ends
        profile = self._profile
        if self._offloads:
            first, second = self._offloads[0][0], self._offloads[-1][0]
            profile.first, profile.page = first, second - first or first
            profile.bound = max((bound for _, bound in self._offloads), key=lambda b: b.messages)
        elif self._handlers.offloads_by == 0:
            profile.lacks["offload"] = "the handlers declare that they never offload"
        elif declared := self._declared_bound():
            profile.first, profile.page = declared, self._settings.segment_size
            profile.bound = Bound(declared, 0)
        elif sign := self._sign_of_an_offload():
            profile.doubt = (
                f"nothing left hot state in {len(self._messages):,} appends, though {sign}. Say by "
                "which append it should, or 0 for never: wavetank.Handlers(it, offloads_by=…)"
            )
        else:
            profile.lacks["offload"] = f"nothing left hot state in {len(self._messages):,} appends"
        profile.lacks |= self._lacks(rebuilt)
        profile.storage = self._system.lacks_of_ordinary_storage()
        return profile

    async def _append_until_two_offloads(self) -> None:
        system, ledger = self._system, self._ledger
        await self._read()
        while len(self._offloads) < 2 and len(self._messages) < self._most_messages():
            message = f"p{len(self._messages) + 1}"
            self._messages.append(message)
            hot, files = [*ledger.hot, message], system.archive.files
            async with asyncio.timeout(system.world.patience_seconds):
                append = await self._clients.append(HARNESS, _KEY, message)
            if append.error:
                return
            took_ms = round(1000 * (append.end - append.start))
            self._profile.append_ms = max(self._profile.append_ms, took_ms)
            await system.world.wait_until(system.is_idle, _IDLE_SECONDS)
            system.archive.look()
            state = system.state_of(_KEY)
            size = sum(len(name) + len(value) for name, value in state.items())
            self._profile.state_bytes = max(self._profile.state_bytes, size)
            self._is_published = self._is_published or is_published_layout(state)
            if ledger.hot or ledger.reclaimed:
                has_offloaded = len(ledger.hot) < len(hot)
            else:  # state that hides its messages leaves only the files to go by
                has_offloaded = system.archive.files != files
            if has_offloaded:
                self._offloads.append((len(self._messages), Bound(len(hot), sum(map(len, hot)))))
                self._profile.snapshots += self._recent
                self._recent.clear()
            if len(self._messages) % _SNAPSHOT_EVERY == 0:
                self._take_a_snapshot()

    def _take_a_snapshot(self) -> None:
        appends = [each for each in self._history if isinstance(each, Append)]
        if snapshot := Snapshot.of(self._system, appends):
            self._recent.append(snapshot)

    def _most_messages(self) -> int:
        if self._offloads:
            return 3 * self._offloads[0][0] + 30
        if self._handlers.offloads_by == 0:
            return _ENOUGH_TO_SEE_STATE
        if declared := self._declared_bound():
            return declared
        is_early = len(self._messages) < FEW_MESSAGES
        return MOST_MESSAGES if is_early or self._sign_of_an_offload() else FEW_MESSAGES

    def _declared_bound(self) -> int:
        if self._handlers.offloads_by or not self._handlers.takes_sizes:
            return self._handlers.offloads_by or 0
        # Generous, since handlers may not count the open segment among those that they keep.
        return (self._settings.keep_segments + 2) * self._settings.segment_size

    def _sign_of_an_offload(self) -> str:
        handlers, system = self._handlers, self._system
        if handlers.takes_port:
            return "the handlers take a place for an archive"
        if self._ledger.archived:
            return "the handlers write messages to files"
        if self._has_view:
            return "the history's answer has a place for an archive"
        others = system.conversation.kinds.keys() - {handlers.append, handlers.history}
        return f"the object has the further handler `{min(others)}`" if others else ""

    async def _read(self) -> list[str] | None:
        async with asyncio.timeout(self._system.world.patience_seconds):
            read = await self._clients.read(HARNESS, _KEY, "probe")
        if read.error or self._system.rebuild:
            return None if read.error or read.problem else read.messages
        try:
            self._has_view = isinstance(decode_view(self._clients.last_answer), View)
        except msgspec.DecodeError:
            answer = self._clients.last_answer[:80].decode(errors="replace")
            if self._messages:  # an empty conversation may be answered with anything
                raise Unsupported(
                    f"{self._handlers.history} answers {answer}, which is no list and no view. "
                    "Say how it becomes a list: wavetank.Handlers(it, rebuild=lambda answer: …)"
                ) from None
        return None if read.problem else read.messages

    def _lacks(self, rebuilt: list[str] | None) -> dict[str, str]:
        system, ledger, port = self._system, self._ledger, self._system.archive.port
        happenings = {type(event.what) for event in system.world.events}
        writers = [e.topic for e in system.world.events if isinstance(e.what, StateWritten)]
        # If a reader gets messages that can be seen nowhere, they are hidden and not lost.
        is_hidden = bool(set(rebuilt or ()) - ledger.hot.keys() - ledger.archived.keys())
        shows_state = bool(ledger.hot or ledger.reclaimed)
        conditions = {
            "readable-state": (shows_state, "no state value shows its messages as text or gzip"),
            "readable-archive": (
                not (is_hidden and ledger.reclaimed),
                "the archive is not text or gzip, in a port or under the working directory",
            ),
            "published-layout": (self._is_published, "the state does not have the published keys"),
            "takeover": (
                self._is_published and port and system.conversation.name == OBJECT_NAME,
                "only handlers with the published name, state and a port can follow `original`",
            ),
            "slow-archive": (
                port or system.archive.is_written_in_runs,
                "no `run` writes the archive, so nothing of it can be made to hang",
            ),
            "several-writes": (len(set(writers)) < len(writers), "no handler writes state twice"),
            "eager-reads": (StateCopied in happenings, "the handlers read all state lazily"),
            "lazy-reads": (StateRead in happenings, "the handlers read no state lazily"),
            "runs": (Type.RUN in self._frame_types, "the handlers do nothing in a `run`"),
            "fsync": (not port or FAILED_FSYNC in port.offered, "the handlers never call `sync`"),
        }
        return {need: why for need, (is_met, why) in conditions.items() if not is_met}
