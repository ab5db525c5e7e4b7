"""One simulated run: the faults, then the calm phase and its checks."""

import asyncio
import itertools
import json
from collections.abc import Coroutine
from typing import Any

from wavetank.protocols.base import (
    PATIENCE_SECONDS,
    Findings,
    Stamps,
    by_client,
    follow,
    wait_until,
)
from wavetank.protocols.offload.clients import Clients
from wavetank.protocols.offload.deployment import SimulatedDeployment
from wavetank.protocols.offload.settings import Settings
from wavetank.protocols.offload.subject import Handlers, handlers_of
from wavetank.sim.network import Network
from wavetank.sim.plan import Step
from wavetank.sim.process import Process
from wavetank.sim.world import World
from wavetank.systems.restate.frames import Call
from wavetank_impl.offload import Original
from wavetank_model.offload import invariants
from wavetank_model.offload.views import Read, check_views
from wavetank_model.verdict import Invariant, quote

# Faults go on for this long after the last step is due, unless everything has ended by then.
_FAULT_SECONDS = 900


class _Stalled(Exception):
    pass


class Run:
    def __init__(
        self,
        world: World,
        settings: Settings,
        version: Handlers,
        steps: list[Step],
        prefill: int = 0,
    ) -> None:
        self._prefill = prefill
        self._world = world
        self._settings = settings
        self._steps = steps
        self._next_version = version if settings.upgrade_from and version.is_ours else None
        first_version = handlers_of(Original) if self._next_version else version
        self._system = SimulatedDeployment(Network(world), settings, first_version)
        self._now = Stamps(self._system.now)
        self._clients = Clients(self._system, self._now)
        self._system.ingress.on_extra_copy = self._note_extra_copy
        self._notes: list[str] = []
        last = max((int(step.name[1:]) for step in steps if step.action == "append"), default=0)
        self._fresh_messages = (f"m{number}" for number in itertools.count(last + 1))

    async def main(self) -> Findings:
        try:
            await self._fault_phase()
            await self._calm_phase()
        except _Stalled:
            pass
        history = self._clients.history
        violations = [*self._system.violations, *check_views(history)]
        return Findings(history, violations, self._notes, series=self._system.series)

    async def _fault_phase(self) -> None:
        world, system = self._world, self._system
        active, world.chooser.active = world.chooser.active, False
        await self._finish(self._fill_before())
        world.chooser.active = active
        tasks = [
            Process(world, client).spawn(follow(steps, self._perform))
            for client, steps in by_client(self._steps).items()
        ]

        def all_ended() -> bool:
            return all(task.done() for task in tasks) and system.is_idle()

        due_seconds = max((step.at_ms for step in self._steps), default=0) / 1000
        await asyncio.sleep(due_seconds)
        await wait_until(world, all_ended, _FAULT_SECONDS)
        world.calm()
        await wait_until(world, lambda: True, PATIENCE_SECONDS)
        system.resume_paused()
        if not await wait_until(world, all_ended, PATIENCE_SECONDS) and self._clients.waiting:
            raise self._stall(invariants.EVENTUALLY_DELIVERED, "A call never ends.")

    async def _calm_phase(self) -> None:
        settings = self._settings
        await self._upgrade("harness")
        self._notes = [self._describe(key) for key in self._system.conversations]
        if settings.hang_archive and self._system.handlers.has_port:
            self._system.storage.hang()
            self._system.record("harness", "", "effect", "the archive hangs")
            await self._finish(
                self._fill(settings.keep_segments + 1),
                invariants.APPEND_NEVER_WAITS,
                "An append does not end while the archive hangs.",
            )
            self._system.record("harness", "", "effect", "the archive answers again")
            self._system.storage.release()
            await self._settle()
        if settings.check_backlog:
            self._check_bound(invariants.BACKLOG_DRAINS)
        for _ in range(2):
            await self._finish(self._fill(1))
            await self._settle()
        self._check_bound(invariants.HOT_STATE_BOUNDED)
        await self._finish(self._read_all())

    async def _perform(self, step: Step) -> None:
        key = self._settings.conversations[step.details.get("conversation", 0)]
        if step.action == "append":
            await self._clients.append(step.client, key, step.name, step.details.get("keyed", True))
        elif step.action == "upgrade":
            await self._upgrade(step.client)
        elif self._next_version is None:  # the views of the old version are not on trial
            await self._clients.read(step.client, key, step.name)
            if self._clients.saw_archive:
                self._world.marks.add("view-with-archive")

    async def _upgrade(self, operator: str) -> None:
        system = self._system
        if self._next_version is None:
            return
        while not system.server.process.up or system.server.process.loop.paused:
            await asyncio.sleep(0.1)
        system.record(operator, "", "effect", f"upgrades to {self._next_version.label}")
        system.upgrade(self._next_version)
        self._next_version = None
        for key, conversation in system.conversations.items():
            # What is stored now counts as seen, so no later view may lack any of it.
            stored, meta, now = conversation.stored_messages(), conversation.meta, self._now()
            name = "the state at the upgrade"
            self._clients.history.append(
                Read(name=name, start=now, end=now, outcome="ok", conversation=key, messages=stored)
            )
            reached = {
                "took-over-archive": meta.head_segment > 0,
                "took-over-miscount": len(stored) != meta.message_sequence,
                "took-over-reservation": meta.offload is not None,
                "took-over-moved-archive": meta.head_segment > 0
                and conversation.directory != Original.directory(key),
            }
            self._world.marks.update(mark for mark, holds in reached.items() if holds)

    async def _fill_before(self) -> None:
        for number in range(1, self._prefill + 1):
            await self._clients.append("harness", self._settings.conversations[0], f"p{number}")

    async def _fill(self, segments: int) -> None:
        for key in self._settings.conversations:
            for _ in range(segments * self._settings.segment_size):
                await self._clients.append("harness", key, next(self._fresh_messages))

    async def _read_all(self) -> None:
        for number, key in enumerate(self._settings.conversations):
            read = await self._clients.read("harness", key, f"last{number or ''}")
            if read.outcome == "fail":
                headline = "With no fault left, `history` still fails."
                self._system.violations.append(
                    invariants.EVENTUALLY_DELIVERED.broken(
                        read.end, headline, read.problem, read.name
                    )
                )

    async def _settle(self) -> None:
        await wait_until(self._world, self._system.is_idle, PATIENCE_SECONDS)

    async def _finish(
        self,
        calls: Coroutine[Any, Any, None],
        rule: Invariant = invariants.EVENTUALLY_DELIVERED,
        headline: str = "A call never ends.",
    ) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await calls
        except TimeoutError:
            raise self._stall(rule, headline) from None

    def _stall(self, rule: Invariant, headline: str) -> _Stalled:
        topic, client = next(iter(self._clients.waiting.items()))
        invocation = self._system.server.unfinished.get(topic)
        reason = invocation.explain() if invocation else "the server does not have it"
        evidence = f"{client} waits for {topic}: {reason}"
        self._system.violations.append(rule.broken(self._now(), headline, evidence, topic))
        return _Stalled()

    def _check_bound(self, rule: Invariant) -> None:
        system = self._system
        for key, conversation in system.conversations.items():
            for violation in conversation.check_bound(
                self._now(), self._settings.keep_segments, rule
            ):
                stuck = [each for each in system.server.unfinished.values() if each.call.key == key]
                reason = stuck[0].explain() if stuck else "no invocation is at work on it"
                system.violations.append(
                    violation._replace(evidence=f"{violation.evidence}; {reason}")
                )

    def _describe(self, key: str) -> str:
        conversation = self._system.conversations[key]
        meta, files = conversation.meta, len(self._system.archive_names(conversation.directory))
        return (
            f"{quote(key)}: {meta.message_sequence} messages, head {meta.head_segment}, "
            f"tail {meta.tail_segment}, {files} files in {conversation.directory}"
        )

    def _note_extra_copy(self, call: Call) -> None:
        if call.handler == "append":
            keyed = call.idempotency_key is not None
            self._clients.note_extra_copy(call.key, json.loads(call.body), keyed)
