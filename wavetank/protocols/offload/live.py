"""The offload workload, against any deployment of the protocol behind a real Restate."""

import math
from dataclasses import dataclass, field
from random import Random
from typing import Any, Self

from msgspec.structs import replace

from wavetank.errors import BadInput
from wavetank.protocols.live import LiveWorkload
from wavetank.protocols.offload.handlers import Handlers
from wavetank.protocols.offload.settings import Settings, generate
from wavetank.protocols.offload.workload import Offload
from wavetank.protocols.underway import HARNESS
from wavetank.protocols.workload import Series
from wavetank.sim.http import Request
from wavetank.sim.plan import Step
from wavetank.systems.live.ingress import RealArchive, RealIngress
from wavetank_model.offload.checks import Faulty
from wavetank_model.offload.views import Append, Read, check_views

_MOST_MESSAGES = 3_000
_PROBE_SECONDS = 30

# Real appends fall behind the plan, so the readers are done long before the writers. A read that
# a writer makes falls behind with them, and races the appends of the other writers.
_READS_BY_WRITERS = 0.7


class RealDeployment(RealIngress):
    """Handlers with the published names, messages and views."""

    handlers = Handlers(None)
    rebuild = None
    archive: RealArchive


@dataclass(frozen=True)
class _Conversation:
    """It lasts for many rounds, since real sizes need a thousand messages to offload at all."""

    key: str
    messages: list[str] = field(default_factory=list)  # as the round before left it

    def as_history(self) -> list[Append | Read]:
        """To this round, all of it was appended and then read before its clock began."""
        done: dict[str, Any] = {"outcome": "ok", "conversation": self.key}
        history: list[Append | Read] = [
            Append(name=f"append {each}", start=-2, end=-1, message=each, **done)
            for each in self.messages
        ]
        if self.messages:
            name = "the last round"
            history.append(Read(name=name, start=-0.5, end=-0.4, messages=self.messages, **done))
        return history


class LiveOffload(LiveWorkload, Offload):
    """It sees only what the ingress answers, and the files that a view names."""

    system: RealDeployment  # type: ignore[assignment]

    def __init__(
        self, settings: Settings, prefix: str, missing: frozenset[str] = frozenset()
    ) -> None:
        # What the next round takes over is one conversation, with each message once.
        super().__init__(replace(settings, upgrade_from="", unkeyed_share=0), prefix, missing)
        self._left: _Conversation | None = None  # for the next round
        self._go_on_with(_Conversation(prefix))

    def take_over(self, earlier: Self) -> None:
        if earlier._left and len(earlier._left.messages) <= _MOST_MESSAGES:
            self._go_on_with(earlier._left)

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
        """There is no state to watch, and the earlier rounds have filled the conversation."""

    async def finish(self) -> None:
        self._calm_from = self.world.stamp()
        await self._fill(1)
        last = await self.patiently(self.clients.read(HARNESS, self._conversation.key, "last"))
        appended = {each.message for each in self.history if isinstance(each, Append)}
        if appended <= set(last.messages):  # or else a lost one may still arrive
            self._left = _Conversation(self._conversation.key, last.messages)

    def conclude(self) -> None:
        self.judgement = check_views([*self._conversation.as_history(), *self.history])
        if self.judgement.violations:
            self._left = None
        if self._has_offloaded():
            self.world.marks.add("view-with-archive")
        # Another round may kill the server at any time, and when it has recovered is not known.
        calm_from = math.inf if self.system.had_an_outage else self._calm_from
        self.faulty = Faulty(self.world.first_fault_at, calm_from)
        self.ledger, self.acknowledged = None, {}

    def series(self) -> Series:
        return {}

    def _go_on_with(self, conversation: _Conversation) -> None:
        self._conversation = conversation
        self.settings = replace(self.settings, conversations=(conversation.key,))

    def _has_offloaded(self) -> bool:
        return self.system.archive.was_read

    def _note_repeated_request(self, request: Request) -> None:
        self.clients.note_extra_copy(self._conversation.key, request.body, keyed=True)
