"""The offload workload: what the clients of a conversation do, and the checks afterwards.

A conversation is a list of messages in a Restate virtual object. To offload is to move its older
messages out of Restate's state ("hot") into an archive ("cold"). Writers append and readers rebuild
the list, while faults strike.
"""

import asyncio
import itertools
import math
from collections.abc import Coroutine, Mapping, Sequence
from functools import cache, cached_property
from random import Random
from typing import Any, ClassVar, TypeVar

from wavetank.protocols.offload import prefill
from wavetank.protocols.offload.clients import Clients
from wavetank.protocols.offload.handlers import Handlers, handlers_of
from wavetank.protocols.offload.marks import MARKS
from wavetank.protocols.offload.profile import Profile, profile_of
from wavetank.protocols.offload.settings import Settings, conversation_of, generate
from wavetank.protocols.offload.system import OffloadSystem
from wavetank.protocols.offload.watch import Watch
from wavetank.protocols.underway import HARNESS
from wavetank.protocols.workload import Series, Stalled, Workload
from wavetank.sim.clock import SECOND
from wavetank.sim.faults import RUN_FAILS_LATE
from wavetank.sim.happenings import Changed, Struck
from wavetank.sim.object_store import ObjectStore
from wavetank.sim.plan import Step
from wavetank.systems.restate import waits
from wavetank.systems.restate.invocation import Call
from wavetank.systems.system import System
from wavetank_impl.offload import Hardened, Original
from wavetank_model.check import Check
from wavetank_model.general import Stall
from wavetank_model.offload.checks import CHECKS, Faulty, Hang, Rest
from wavetank_model.offload.invariants import ARCHIVE_WRITES_BOUNDED
from wavetank_model.offload.ledger import messages_in
from wavetank_model.offload.views import Append, Read, check_views
from wavetank_model.offload.writes import Writes
from wavetank_model.verdict import Contrast

T = TypeVar("T")

# Filling two pages may cost a run this many appends on average. With larger pages, only some do.
_CALM_APPENDS = 60
# With fewer, no queue forms at the lock, and a count of writes would tell only of lucky timing.
_WRITERS_IN_A_BURST = 10


class Offload(Workload):
    talks_to: ClassVar[type[System]] = OffloadSystem
    defaults: ClassVar[Any] = Settings()
    checks: ClassVar[tuple[Check, ...]] = CHECKS
    general_checks = ()
    marks = MARKS
    exposes: ClassVar[tuple[str, ...]] = (
        *("judgement", "ledger", "acknowledged", "faulty"),
        *("hang", "after_faults", "after_two_pages", "writes", "fault_times"),
    )
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "handlers": {"hardened": Hardened, "original": Original}
    }
    fault_seconds = 900

    settings: Settings
    system: OffloadSystem
    hang: Hang | None = None
    after_faults: Rest | None = None
    after_two_pages: Rest | None = None
    writes: Writes | None = None
    fault_times: Sequence[float] = ()

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return handlers_of(subject).check()

    @cached_property
    def profile(self) -> Profile:
        return profile_of(handlers_of(self.code["handlers"]), self.settings)

    def lacks(self) -> dict[str, str]:
        lacking, settings = dict(self.profile.lacks), self.settings
        for switch in "check_backlog", "hang_archive":
            if not getattr(settings, switch):
                lacking[switch] = f"the scenario does not set `{switch}`"
        if settings.writers < _WRITERS_IN_A_BURST:
            lacking["burst"] = f"the scenario has fewer than {_WRITERS_IN_A_BURST} `writers`"
        if not self.profile.state_bytes:
            lacking["state"] = "the handlers keep no state"
        if self.profile.state_bytes <= settings.eager_state_bytes:
            lacking["large-state"] = "the state stays below the setting `eager_state_bytes`"
        return lacking

    def steps(self, random: Random) -> list[Step]:
        steps = generate(self.settings, random, self.profile.append_ms)
        return self.opening(steps, random) + steps

    def opening(self, steps: list[Step], random: Random) -> list[Step]:
        appends = sum(step.action == "append" for step in steps)
        is_sized_to_fit = handlers_of(self.code["handlers"]).takes_sizes
        if not self.profile.first or (is_sized_to_fit and self.profile.first <= appends):
            return []
        return prefill.draw(self.profile, self.settings, appends, random)

    def bind(self, system: OffloadSystem, plan: list[Step]) -> None:
        super().bind(system, [step for step in plan if step.action != prefill.ACTION])
        system.probed_storage = self.profile.storage
        self.clients = Clients(system, self.underway, self.history)
        self._next_version: Handlers | None = None
        if self.settings.upgrade_from and "takeover" not in self.profile.lacks:
            self._next_version, system.handlers = system.handlers, self._old_version()
        self.prefilled = prefill.messages_of(plan, self.settings)
        self._snapshot = prefill.snapshot_of(system.handlers, self.settings, self.prefilled)
        names = [step.name[1:] for step in plan if step.action == "append"]
        last = max((int(name) for name in names if name.isdecimal()), default=0)
        self._fresh_messages = (f"m{number}" for number in itertools.count(last + 1))
        self._calm_from = self._upgraded_at = math.inf

    async def prepare(self) -> None:
        is_published = "published-layout" not in self.profile.lacks
        self._watch = Watch(self.system, self.settings.conversations if is_published else ())
        self.system.ingress.on_extra_copy = self._note_extra_copy
        if self._snapshot:
            self._snapshot.restore(self.system)
            ledger = self._watch.ledger
            ledger.reclaimed |= ledger.archived.keys() - ledger.hot.keys()
            self._tell(HARNESS, f"has appended p1..p{len(self.prefilled)}")
        else:
            for key, message in self.prefilled:
                await self.patiently(self.clients.append(HARNESS, key, message))
        if self.lacks().keys().isdisjoint(ARCHIVE_WRITES_BOUNDED.needs):
            is_object_store = isinstance(self.system.archive.port, ObjectStore)
            self.writes = self._watch.writes = Writes(is_object_store)

    async def play(self, step: Step) -> None:
        key = conversation_of(step, self.settings)
        if step.action == "append":
            await self.clients.append(step.client, key, step.name, step.details.get("keyed", True))
        elif step.action == "upgrade":
            await self._upgrade(step.client)
        elif self._next_version is None:  # the views of the old version are not on trial
            read = await self.clients.read(step.client, key, step.name)
            if read.messages and self._has_offloaded():
                self.world.marks.add("view-with-archive")

    async def finish(self) -> None:
        settings, page = self.settings, self.profile.page or self.settings.segment_size
        self._calm_from = self.world.stamp()
        await self._upgrade(HARNESS)
        self.notes = [self._watch.describe(key) for key in self._watch.conversations]
        if self._has_offloaded():
            self.world.marks.add("offload-committed")
        one_run_in = 1 + 2 * page // _CALM_APPENDS
        fills_pages = self.world.seed % one_run_in == 0
        if fills_pages and one_run_in > 1:
            # Large pages are costly, so they are left to the runs that have not failed already.
            fills_pages = not (self.is_hurried or check_views(self._operations()).violations)
        if settings.hang_archive and fills_pages and "slow-archive" not in self.profile.lacks:
            await self._append_while_hanging(min(self.profile.first + page, 3 * page))
        if settings.check_backlog:
            self.after_faults = self._rest()
        for _ in range(2):
            await self._fill(page if fills_pages else 1)
            await self.world.wait_until(self.system.is_idle)
        if fills_pages:
            self.after_two_pages = self._rest()
        for number, key in enumerate(settings.conversations):
            await self.patiently(self.clients.read(HARNESS, key, f"last{number or ''}"))

    def conclude(self) -> None:
        self.system.archive.look()
        operations = self._operations()
        self.judgement = check_views(operations)
        self.judgement.violations += self._watch.judgement.violations
        self.judgement.judged += self._watch.judgement.judged
        self.ledger = None if "readable-archive" in self.profile.lacks else self._watch.ledger
        self.faulty = Faulty(min(self.world.first_fault_at, self._upgraded_at), self._calm_from)
        if self.writes:
            self.fault_times = self._fault_times()
        appends = (each for each in operations if isinstance(each, Append))
        self.acknowledged = {a.message: a.conversation for a in appends if a.outcome == "ok"}
        if self.profile.doubt:
            self.undecided.append(self.profile.doubt)

    def series(self) -> Series:
        keys, bound = self.settings.conversations, self.profile.bound
        if not bound:
            return {"boundary": []}
        rows = [
            {
                "seconds": time,
                "conversation": ", ".join(keys),
                "messages": hot + cold,
                "cold": cold,
                "bound": bound.messages * len(keys),
            }
            for time, hot, cold in self._watch.levels
        ]
        return {"boundary": rows}

    def _operations(self) -> list[Any]:
        earlier = self._snapshot.appends if self._snapshot else ()
        return [*earlier, *self.history]

    def _fault_times(self) -> list[float]:
        """A `run` that fails five times in a row counts as five faults, and the upgrade as one."""
        times = [self._upgraded_at]
        struck = (event for event in self.world.events if isinstance(event.what, Struck))
        for fault, event in zip(self.world.fired, struck, strict=True):
            failures = fault.amount if fault.kind == RUN_FAILS_LATE.name else 1
            times += [event.time_us / SECOND] * failures
        return sorted(times)

    def _old_version(self) -> Handlers:
        """Returns the handlers to upgrade from, with the new ones' sizes: an upgrade keeps them."""
        profile = self.profile
        if handlers_of(self.code["handlers"]).takes_sizes or not profile.page:
            return handlers_of(Original)
        return _original_with(profile.page, max(1, profile.first // profile.page))

    async def _upgrade(self, operator: str) -> None:
        server = self.system.server.process
        if self._next_version is None:
            return
        while not server.up or server.loop.paused:
            await asyncio.sleep(0.1)
        self._tell(operator, f"upgrades to {self._next_version.name}")
        self._upgraded_at = self.world.stamp()  # it kills calls, as a fault would
        self.system.upgrade(self._next_version)
        self._next_version = None
        for key, conversation in self._watch.conversations.items():
            # What is stored now counts as seen, so no later view may lack any of it.
            stored, meta, now = (
                conversation.stored_messages(),
                conversation.meta,
                self.world.stamp(),
            )
            name = "the state at the upgrade"
            self.history.append(
                Read(name=name, start=now, end=now, outcome="ok", conversation=key, messages=stored)
            )
            reached = {
                "took-over-archive": meta.head_segment > 0,
                "took-over-miscount": len(stored) != meta.message_sequence,
                "took-over-reservation": meta.offload is not None,
                "took-over-moved-archive": meta.head_segment > 0 and not key,
            }
            self.world.marks.update(mark for mark, holds in reached.items() if holds)

    async def _append_while_hanging(self, appends: int) -> None:
        is_opaque = "readable-archive" in self.profile.lacks
        self.system.archive.hang(lambda content: is_opaque or bool(messages_in(content)))
        self._tell(HARNESS, "the archive hangs")
        stall, before = None, len(self.history)
        try:
            await self._fill(appends)
        except Stalled as stalled:
            headline = "An append does not end while the archive hangs."
            expected = f"{stalled.topic} to end without the archive"
            contrast = Contrast(expected, stalled.evidence.got, self.system.explain(stalled.topic))
            stall = Stall(self.world.stamp(), headline, contrast, stalled.topic)
        tried = {each.name for each in self.history[before:]}
        self.hang = Hang(len(tried), "storage-hung" in self.world.marks, stall)
        self._tell(HARNESS, "the archive answers again")
        self.system.archive.release()
        await self.world.wait_until(self.system.is_idle)

    async def _fill(self, appends: int) -> None:
        for key in self.settings.conversations:
            for _ in range(appends):
                await self.patiently(self.clients.append(HARNESS, key, next(self._fresh_messages)))

    async def patiently(self, call: Coroutine[Any, Any, T]) -> T:
        try:
            async with asyncio.timeout(self.world.patience_seconds):
                return await call
        except TimeoutError:
            raise Stalled.in_step(list(self.underway.steps.values())[-1]) from None

    def _rest(self) -> Rest | None:
        if self.profile.bound is None or "readable-state" in self.profile.lacks:
            return None
        invocations = self.system.server.unfinished.values()
        unfinished = {
            each.call.key: (each.topic, waits.explain(each, invocations))
            for each in reversed(invocations)
        }
        hot = frozenset(self._watch.ledger.hot)
        return Rest(self.world.stamp(), hot, self.profile.bound, unfinished)

    def _has_offloaded(self) -> bool:
        ledger = self._watch.ledger
        if self.profile.lacks.keys() & {"readable-state", "readable-archive"}:
            return bool(self.system.archive.files or ledger.reclaimed)
        return not ledger.reclaimed.isdisjoint(ledger.archived)

    def _tell(self, client: str, text: str) -> None:
        self.world.record(client, "", Changed(text))

    def _note_extra_copy(self, call: Call) -> None:
        if call.handler == self.system.handlers.append:
            self.clients.note_extra_copy(call.key, call.body, call.idempotency_key is not None)


@cache
def _original_with(segment_size: int, keep_segments: int) -> Handlers:
    return Handlers(
        lambda storage: Original(storage, segment_size=segment_size, keep_segments=keep_segments)
    )
