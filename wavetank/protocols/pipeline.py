"""Both protocols, joined as an application would join them.

A model's reply streams into a session's slot. A durable agent on another host reads the session's
output and appends each message to a conversation on Restate, which offloads.
"""

import asyncio
from collections.abc import Mapping
from functools import partial
from random import Random
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from wavetank.protocols.base import PATIENCE_SECONDS, Findings, Workload, wait_until
from wavetank.protocols.offload import Offload
from wavetank.protocols.offload import settings as offload
from wavetank.protocols.offload.run import Run
from wavetank.protocols.offload.subject import handlers_of
from wavetank.protocols.sessions import check_runtime
from wavetank.protocols.streams import HTTP_FAULTS
from wavetank.sim import faults
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.disk import Disk
from wavetank.sim.http import Http
from wavetank.sim.network import Network
from wavetank.sim.plan import Step
from wavetank.sim.scratch import private_directory
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World
from wavetank_impl.sessions import Agent, SessionLimits, SessionServer, Stream, durably
from wavetank_impl.sessions.example import pipe
from wavetank_impl.streams import JsonReader, JsonWriter, Retry
from wavetank_impl.streams.client.effects import current_effects
from wavetank_model.offload.invariants import INVARIANTS
from wavetank_model.sessions.invariants import HISTORY_EQUALS_STREAM
from wavetank_model.verdict import excerpt, first_difference

_SLOTS = "https://sessions.test/pipes/model/uppercase/invocations/reply/streams"
_RELAY = "https://relay.test/relays/relay/invocations/one/streams/$result"
_PATIENT = Retry(retries=200, timeout=3)

relays = Agent("/relays")


@relays.method("/relay")
async def relay() -> Stream[str]:
    ingress: Any = current_effects.get().transport  # the run, which also reaches Restate
    async with JsonReader(str, f"{_SLOTS}/outbox", live="sse", retry=_PATIENT) as reader:
        async for message in reader:
            await durably("append", partial(ingress.append, message), None)
            yield message


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    messages: Annotated[int, Meta(ge=1, le=2_000, description="Messages in the reply")] = 10
    reads: Annotated[int, Meta(ge=0, le=2_000, description="`history` calls meanwhile")] = 4
    segment_size: Annotated[int, Meta(ge=1, le=1_024, description="Messages in a segment")] = 2
    keep_segments: Annotated[int, Meta(ge=1, le=64, description="Segments kept in state")] = 1

    def as_offload(self) -> offload.Settings:
        sizes = self.segment_size, self.keep_segments
        return offload.Settings(*sizes, writers=1, appends=self.messages, reads=self.reads)


class PipelineRun(Run):
    def __init__(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> None:
        super().__init__(world, settings.as_offload(), handlers_of(subjects["handlers"]), steps)
        self._http = http = Http(Network(world))
        self._key = self._settings.conversations[0]
        self._writer = JsonWriter(str, f"{_SLOTS}/inbox", retry=_PATIENT, transport=http)
        limits = SessionLimits(long_poll_seconds=20, sse_seconds=20)

        def host(name: str, agent: Agent, runtime: Any, crash: faults.FaultKind) -> None:
            build = partial(runtime, [agent], Disk(world), limits, transport=self)
            http.serve(f"{name}.test", server := AsgiServer(world, name, build))
            world.allow(crash, server.process.crash)

        host("sessions", pipe, SessionServer, faults.PEER_CRASH)
        host("relay", relays, subjects["runtime"], faults.AGENT_CRASH)

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Any:
        """The transport of the relay."""
        current_topic.set("relay")
        return await self._http.send(method, url, headers, body)

    async def append(self, message: str) -> None:
        await self._clients.append("relay", self._key, message)

    async def _fault_phase(self) -> None:
        world = self._world
        active, world.chooser.active = world.chooser.active, False
        await wait_until(world, lambda: all(s.app for s in self._http.servers.values()), 1)
        for url in f"{_SLOTS}/inbox", _RELAY:
            await (await self._http.send("PUT", url, {}, b"")).aclose()
        world.chooser.active = active
        await super()._fault_phase()

    async def _perform(self, step: Step) -> None:
        if step.action != "say":
            return await super()._perform(step)
        current_topic.set(step.topic)
        self._system.record(step.client, step.topic, "start", "started")
        await self._writer.append([step.name])
        return self._system.record(step.client, step.topic, "end", "ok")

    async def _calm_phase(self) -> None:
        stream: list[str] = []
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._writer.close()
                stream = await self._read(f"{_SLOTS}/outbox")
                await self._read(_RELAY)
            problem = ""
        except Exception as error:
            problem = f"; the relay did not finish: {error or 'it still waits'}"
        read = await self._clients.read("harness", self._key, "whole")
        said = [step.name.upper() for step in self._steps if step.action == "say"]
        for name, seen in ("the stream", stream), ("the history", read.messages):
            if seen != said or problem:
                at = first_difference(said, seen)
                evidence = f"the model said {excerpt(said, at)}, and {name} is {excerpt(seen, at)}"
                headline = "The conversation is not the reply that was streamed."
                self._system.violations.append(
                    HISTORY_EQUALS_STREAM.broken(read.end, headline, evidence + problem, read.name)
                )
        await super()._calm_phase()

    async def _read(self, url: str) -> list[str]:
        return [each async for each in JsonReader(str, url, retry=_PATIENT, transport=self._http)]


class Pipeline(Workload[Settings]):
    name = "pipeline"
    settings = Settings
    invariants = (*INVARIANTS, HISTORY_EQUALS_STREAM)
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **Offload.subjects,
        "runtime": {"reference": SessionServer},
    }
    faults = (
        *HTTP_FAULTS,
        faults.PEER_CRASH,
        faults.AGENT_CRASH,
        faults.SERVER_CRASH,
        faults.ENDPOINT_CRASH,
        faults.POWER_LOSS,
        faults.TORN_WRITE,
    )
    marks = Offload.marks

    def check_subject(self, role: str, subject: Any) -> str | None:
        return (
            check_runtime(subject) if role == "runtime" else Offload().check_subject(role, subject)
        )

    def generate(self, settings: Settings, random: Random) -> list[Step]:
        return [
            Step("model", step.at_ms, "say", step.name)
            if step.action == "append"
            else msgspec.structs.replace(step, at_ms=step.at_ms + random.randrange(60))
            for step in offload.generate(settings.as_offload(), random)
        ]

    def simulate(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> Findings:
        with private_directory(not handlers_of(subjects["handlers"]).is_ours):
            return world.run(PipelineRun(world, settings, subjects, steps).main())

    def not_checked(self, settings: Settings, subjects: Mapping[str, Any]) -> list[str]:
        return Offload().not_checked(settings.as_offload(), subjects)
