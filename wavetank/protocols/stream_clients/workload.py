"""The workload that tests a stream client library alone, against a server of our own.

Each step gives one reader, writer or handle a stream of its own. The checks judge its dialogue: the
requests that it made, the answers that it got, and how each call ended.
"""

import asyncio
import contextlib
from collections.abc import Mapping
from functools import partial
from random import Random
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from wavetank.protocols.stream_clients.abilities import abilities_of
from wavetank.protocols.stream_clients.calling import Caller
from wavetank.protocols.stream_clients.drills import DRILLS
from wavetank.protocols.stream_clients.generate import Generator
from wavetank.protocols.stream_clients.quirks import QUIRKS
from wavetank.protocols.stream_clients.script import Script
from wavetank.protocols.stream_clients.stream import Stream
from wavetank.protocols.stream_clients.system import QuirkySystem
from wavetank.protocols.stream_clients.witness import Witness
from wavetank.protocols.streams.library import ReferenceClient, Target, check_client, library_of
from wavetank.protocols.streams.payloads import CONTENT_TYPES
from wavetank.protocols.workload import Workload
from wavetank.sim.happenings import Answered
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank.systems.system import System
from wavetank_model.check import Part
from wavetank_model.history import Call
from wavetank_model.streams import conduct
from wavetank_model.streams.dialogue import Dialogue, Heard, Terms, Use
from wavetank_model.streams.invariants import EVENTUALLY_DELIVERED

_PATIENCE_SECONDS = 20 * 60  # far longer than the faults, and than any usual timeout


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    steps: Annotated[int, Meta(ge=1, le=200_000, description="Client steps in a run")] = 8


class StreamClients(Workload):
    talks_to: ClassVar[type[System]] = QuirkySystem
    defaults: ClassVar[Any] = Settings()
    checks = tuple(map(Part, conduct.INVARIANTS))
    general_checks = ()
    exposes = ("judgement",)
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {"client": {"reference": ReferenceClient}}

    system: QuirkySystem

    def __init__(self, settings: Settings, subjects: Mapping[str, Any]) -> None:
        super().__init__(settings, subjects)
        self.dialogues: dict[str, Dialogue] = {}  # by topic

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return check_client(subject)

    def lacks(self) -> dict[str, str]:
        return abilities_of(self.code["client"]).lacks()

    def steps(self, random: Random) -> list[Step]:
        return Generator(abilities_of(self.code["client"]), random).steps(self.settings.steps)

    async def prepare(self) -> None:
        self._library = library_of(self.code["client"])

    async def play(self, step: Step) -> None:
        current_topic.set(step.topic)
        self.underway.begin(step)
        call = Call(name=step.topic, start=self.world.stamp(), client=step.client)
        self.history.append(call)
        script = msgspec.convert(step.details, Script)
        uses = await self._converse(step, script)
        call.end = self.world.stamp()
        if any(use.has_returned or use.items for use in uses):
            call.outcome = "ok"
        self.underway.end(step, _endings(uses) + _circumstances(script))

    def conclude(self) -> None:
        for fault in self.world.fired:
            dialogue = self.dialogues.get(fault.at.partition(":")[0])
            if dialogue and fault.kind != "rechunk":
                dialogue.met_fault = True
        self.judgement = conduct.judge(self.dialogues.values())
        if self.stall:  # a call has ignored its cancellation
            self.judgement.violations.append(self.stall.breaks(EVENTUALLY_DELIVERED))

    async def _converse(self, step: Step, script: Script) -> list[Use]:
        system, stream = self.system, Stream(script, self.world.stamp)
        system.server.app.streams[f"/{step.name}"] = stream
        piece_bytes = script.size if "small-pieces" in script.quirks else 0
        on_answer = partial(self._tell, step)
        witness = Witness(
            system.transport, system.url, step.topic, self.world.stamp, piece_bytes, on_answer
        )
        target = self._target(step, script, witness)
        dialogue = Dialogue(
            content_type=stream.content_type,
            quirks={name: QUIRKS[name] for name in script.quirks},
            requests=witness.requests,
            positions=stream.positions,
        )
        if step.action != "manage" and getattr(self._library, "follows_golem", False):
            dialogue.terms = Terms(*(getattr(target, name) for name in Terms.__struct_fields__))
        caller = Caller(step.topic, self._library, target, stream, dialogue)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS) as patience:
                witness.on_excess = partial(_run_out, patience)
                if step.action in ("follow", "catch-up"):
                    await caller.read("reader" if step.action == "follow" else "catch_up")
                else:
                    await (caller.write() if step.action == "write" else caller.manage())
        witness.on_excess = lambda: None
        dialogue.content = stream.content()
        dialogue.has_trouble = script.trouble is not None and stream.requests > script.trouble.after
        if script.drill and dialogue.uses:
            dialogue.uses[-1].due = DRILLS[script.drill].due
        self.dialogues[step.topic] = dialogue
        return dialogue.uses

    def _target(self, step: Step, script: Script, witness: Witness) -> Target:
        query = "?tenant=a%26b" if script.token else ""
        return Target(
            f"{script.url or self.system.url}/{step.name}{query}",
            CONTENT_TYPES[script.told_kind or script.kind],
            witness,
            script.retries,
            self.system.timeout_seconds,
            script.variant,
            script.token,
            script.cursor,
            script.deadline,
            script.max_bytes,
        )

    def _tell(self, step: Step, heard: Heard) -> None:
        seq = heard.headers.get("producer-seq")
        asked = heard.parameter("live") or (f"seq {seq}" if seq else heard.method)
        self.world.record(step.client, step.topic, Answered(f"{asked}: {heard.status}"))


def _run_out(patience: asyncio.Timeout) -> None:
    if not patience.expired():
        patience.reschedule(asyncio.get_running_loop().time())


def _circumstances(script: Script) -> str:
    notes = [script.kind, script.drill, script.url, script.misuse]
    if script.trouble:
        notes.append(f"trouble: {script.trouble.name}")
    if script.idle_ms:
        notes.append(f"first used after {script.idle_ms} ms")
    if script.variant:
        notes.append(f"variant {script.variant}")
    return f" ({', '.join(filter(None, notes))})"


def _endings(uses: list[Use]) -> str:
    words = []
    for use in uses:
        if use.kind is not None:
            words.append(f"{use.method} raises {use.kind or use.error[:60]}")
        elif use.has_ended:
            words.append(f"{use.method} {'ends' if use.method == 'reader' else 'returns'}")
        else:
            words.append(f"{use.method} {'never ends' if use.is_stuck else 'is abandoned'}")
    return ", ".join(dict.fromkeys(words)) or "declined"
