"""The offload workload, against any deployment of the protocol behind a real Restate."""

import asyncio
import dataclasses
import itertools
import math
from random import Random
from typing import Any, Self

from msgspec.structs import replace

from wavetank.errors import BadInput
from wavetank.protocols.live import LiveWorkload
from wavetank.protocols.offload.clients import decode_view
from wavetank.protocols.offload.handlers import Handlers
from wavetank.protocols.offload.live_prefill import Prefill
from wavetank.protocols.offload.settings import Settings, generate
from wavetank.protocols.offload.workload import Offload
from wavetank.protocols.underway import HARNESS
from wavetank.protocols.workload import Series
from wavetank.sim.http import Request
from wavetank.sim.plan import Step
from wavetank.systems.live.ingress import RealArchive, RealIngress
from wavetank_model.offload.checks import Faulty
from wavetank_model.offload.contract import View
from wavetank_model.offload.views import Append, Read, check_views

_MOST_MESSAGES = 3_000  # beyond the prefill, since long views are slow to read and to judge
_PROBE_SECONDS = 30
_WRITE_LANDS_SECONDS = 0.01

# Real appends fall behind the plan, so the readers are done long before the writers. A read that
# a writer makes falls behind with them, and races the appends of the other writers.
_READS_BY_WRITERS = 0.7


class RealDeployment(RealIngress):
    """Handlers with the published names, messages and views."""

    handlers = Handlers(None)
    rebuild = None
    archive: RealArchive


@dataclasses.dataclass(frozen=True)
class _Conversation:
    """A conversation that is handed from round to round.

    With real sizes, it takes a thousand messages to offload at all.
    """

    key: str
    messages: list[str] = dataclasses.field(default_factory=list)  # as the last round left it
    prefilled: int = 0

    def as_history(self) -> list[Append | Read]:
        """To this round, all of it was appended and then read before its clock began.

        But nobody has read a prefill whole, so this round's views judge it.
        """
        done: dict[str, Any] = {"outcome": "ok", "conversation": self.key}
        history: list[Append | Read] = [
            Append(name=f"append {each}", start=-2, end=-1, message=each, **done)
            for each in self.messages
        ]
        if len(self.messages) > self.prefilled:
            name = "the last round"
            history.append(Read(name=name, start=-0.5, end=-0.4, messages=self.messages, **done))
        return history


class LiveOffload(LiveWorkload, Offload):
    """Judges a real deployment by what its ingress answers, and by the files that a view names."""

    system: RealDeployment  # type: ignore[assignment]

    def __init__(
        self, settings: Settings, prefix: str, missing: frozenset[str] = frozenset()
    ) -> None:
        # What the next round takes over is one conversation, with each message once.
        super().__init__(replace(settings, upgrade_from="", unkeyed_share=0), prefix, missing)
        self._left: _Conversation | None = None  # for the next round
        self._go_on_with(_Conversation(prefix))
        self.why_no_offload = ""  # if the prefill has met none
        self._archive_sizes: set[int] = set()  # in messages, as this round's views give them
        self._look: asyncio.Task[None] | None = None
        self._look_numbers = itertools.count(1)

    def start_from(self, prefill: Prefill) -> None:
        """Called before `steps`."""
        self._go_on_with(_Conversation(prefill.key, prefill.messages, len(prefill.messages)))

    def take_over(self, earlier: Self) -> None:
        left = earlier._left
        if left and len(left.messages) <= left.prefilled + _MOST_MESSAGES:
            self._go_on_with(left)

    def lacks(self) -> dict[str, str]:
        return {}

    async def probe(self) -> frozenset[str]:
        system = self.system
        reply = await system.request("history", self.prefix, b"", None, "probe", _PROBE_SECONDS)
        if reply is None:
            raise BadInput(f"{system.url}/…/history gets no answer")
        if reply.status != 200:
            text = reply.body[:200].decode(errors="replace")
            raise BadInput(f"{system.url}/…/history answers {reply.status} {text}")
        return frozenset()

    def steps(self, random: Random) -> list[Step]:
        """The numbers of its messages go on from those that the conversation has."""
        steps, number = generate(self.settings, random), len(self._conversation.messages)
        writer = ""
        for index, step in enumerate(steps):
            if step.action == "append":
                writer, number = step.client, number + 1
                steps[index] = replace(step, name=f"m{number}")
            elif writer and random.random() < _READS_BY_WRITERS:
                steps[index] = replace(step, client=writer)
        return steps

    def bind(self, system: Any, plan: list[Step]) -> None:
        super().bind(system, plan)
        system.on_extra_copy = self._note_repeated_request

    async def prepare(self) -> None:
        """One view before the faults, so that the round's first offload shows as a change."""
        await self.patiently(self._read(HARNESS, "first"))
        self.system.claim(self._conversation.key, self._look_now)

    async def play(self, step: Step) -> None:
        if step.action == "history":
            await self._read(step.client, step.name)
        else:
            await super().play(step)

    async def finish(self) -> None:
        self._calm_from = self.world.stamp()
        if self._look:
            await self.patiently(asyncio.wait([self._look]))
        await self._fill(1)
        last = await self.patiently(self._read(HARNESS, "last"))
        appended = {each.message for each in self.history if isinstance(each, Append)}
        if appended <= set(last.messages):  # or else a lost one may still arrive
            self._left = dataclasses.replace(self._conversation, messages=last.messages)

    def conclude(self) -> None:
        self.judgement = check_views([*self._conversation.as_history(), *self.history])
        if self.judgement.violations:
            self._left = None
        if self._has_offloaded():
            self.world.marks.add("view-with-archive")
        sizes = self._archive_sizes
        if sizes and max(sizes) - min(sizes) > 1:  # a torn view is off by one, with no offload
            self.world.marks.add("offload-committed")
        elif self.why_no_offload and not self._has_offloaded():
            self.undecided.append(self.why_no_offload)
        # Another round may kill the server at any time, and when it has recovered is not known.
        calm_from = math.inf if self.system.had_an_outage else self._calm_from
        self.faulty = Faulty(self.world.first_fault_at, calm_from)
        self.ledger, self.acknowledged = None, {}

    def series(self) -> Series:
        return {}

    def _go_on_with(self, conversation: _Conversation) -> None:
        self._conversation = conversation
        self.settings = replace(self.settings, conversations=(conversation.key,))

    async def _read(self, client: str, name: str) -> Read:
        read = await self.clients.read(client, self._conversation.key, name)
        if read.outcome == "ok" and not read.problem:
            view = decode_view(self.clients.last_answer)
            if isinstance(view, View):
                self._archive_sizes.add(view.archive.message_count if view.archive else 0)
        return read

    def _look_now(self) -> None:
        """The state may be half written for a moment, which the planned reads would often miss."""

        async def look() -> None:
            await asyncio.sleep(_WRITE_LANDS_SECONDS)
            await self._read("watcher", f"w{next(self._look_numbers)}")

        if self.world.chooser.active and (self._look is None or self._look.done()):
            self._look = self.world.spawn("watcher", look())

    def _has_offloaded(self) -> bool:
        return self.system.archive.was_read

    def _note_repeated_request(self, request: Request) -> None:
        self.clients.note_extra_copy(self._conversation.key, request.body, keyed=True)
