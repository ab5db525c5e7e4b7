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

from wavetank.protocols.offload import settings as offload
from wavetank.protocols.offload.system import OffloadSystem
from wavetank.protocols.offload.workload import Offload
from wavetank.protocols.sessions.system import check_runtime
from wavetank.protocols.underway import HARNESS
from wavetank.sim import faults as kinds
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.disk import Disk
from wavetank.sim.faults import FaultKind
from wavetank.sim.http import Http
from wavetank.sim.network import Network
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank_impl.http import Transport
from wavetank_impl.sessions import Agent, SessionLimits, SessionServer, Stream, durably
from wavetank_impl.sessions.example import pipe
from wavetank_impl.streams import JsonReader, JsonWriter, Retry
from wavetank_impl.streams.client.effects import current_effects
from wavetank_model.pipeline import HistoryEqualsStream, Relayed

_SLOTS = "https://sessions.test/pipes/model/uppercase/invocations/reply/streams"
_RELAY = "https://relay.test/relays/relay/invocations/one/streams/$result"
_PATIENT = Retry(retries=200, timeout=3)

relays = Agent("/relays")


@relays.method("/relay")
async def relay() -> Stream[str]:
    ingress: Any = current_effects.get().transport  # the workload, which also reaches Restate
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


class PipelineSystem(OffloadSystem):
    faults = (
        *kinds.HTTP_FAULTS,
        kinds.PEER_CRASH,
        kinds.AGENT_CRASH,
        kinds.SERVER_CRASH,
        kinds.ENDPOINT_CRASH,
        kinds.POWER_LOSS,
        kinds.TORN_WRITE,
    )
    agents_transport: Transport  # the workload sets it

    def __init__(self, settings: Settings, handlers: Any, runtime: type[SessionServer]) -> None:
        super().__init__(settings.as_offload(), handlers)
        self._runtime = runtime

    def start(self) -> None:
        super().start()
        self.http = Http(Network(self.world))
        self._host("sessions", pipe, SessionServer, kinds.PEER_CRASH)
        self._host("relay", relays, self._runtime, kinds.AGENT_CRASH)

    def why_not_ready(self) -> str:
        down = [host for host, server in self.http.servers.items() if server.app is None]
        return f"{down[0]} does not start" if down else super().why_not_ready()

    def _host(self, name: str, agent: Agent, runtime: Any, crash: FaultKind) -> None:
        limits = SessionLimits(long_poll_seconds=20, sse_seconds=20)
        build = partial(runtime, [agent], Disk(self.world), limits, transport=self.agents_transport)
        server = AsgiServer(self.world, name, build)
        self.http.serve(f"{name}.test", server)
        self.world.allow(crash, server.process.crash)


class Pipeline(Offload):
    talks_to = PipelineSystem
    defaults = Settings()
    checks = (*Offload.checks, HistoryEqualsStream())
    exposes = (*Offload.exposes, "relayed")
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        **Offload.subjects,
        "runtime": {"reference": SessionServer},
    }

    system: PipelineSystem
    relayed: Relayed | None = None

    def __init__(self, settings: Settings, subjects: Mapping[str, Any]) -> None:
        super().__init__(settings.as_offload(), subjects)
        [self._key] = self.settings.conversations

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return check_runtime(subject) if role == "runtime" else super().check_subject(role, subject)

    def steps(self, random: Random) -> list[Step]:
        steps = offload.generate(self.settings, random, self.profile.append_ms)
        relayed = []
        for step in steps:
            if step.action == "append":  # the relay will append what the model says
                relayed.append(Step("model", step.at_ms, "say", step.name))
            else:
                at_ms = step.at_ms + random.randrange(60)
                relayed.append(msgspec.structs.replace(step, at_ms=at_ms))
        return self.opening(steps, random) + relayed

    def bind(self, system: Any, plan: list[Step]) -> None:
        super().bind(system, plan)
        system.agents_transport = self

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Any:
        """The transport of the relay."""
        current_topic.set("relay")
        return await self.system.http.send(method, url, headers, body)

    async def append(self, message: str) -> None:
        await self.clients.append("relay", self._key, message)

    async def prepare(self) -> None:
        await super().prepare()
        http = self.system.http
        self._writer = JsonWriter(str, f"{_SLOTS}/inbox", retry=_PATIENT, transport=http)
        for url in f"{_SLOTS}/inbox", _RELAY:
            await (await http.send("PUT", url, {}, b"")).aclose()

    async def play(self, step: Step) -> None:
        if step.action != "say":
            return await super().play(step)
        current_topic.set(step.topic)
        self.underway.begin(step)
        await self._writer.append([step.name])
        return self.underway.end(step, "ok")

    async def finish(self) -> None:
        stream: list[str] = []
        problem = ""
        try:
            async with asyncio.timeout(self.world.patience_seconds):
                await self._writer.close()
                stream = await self._read(f"{_SLOTS}/outbox")
                await self._read(_RELAY)
        except Exception as error:
            problem = f"the relay did not finish: {error or 'it still waits'}"
        read = await self.patiently(self.clients.read(HARNESS, self._key, "whole"))
        said = [step.name.upper() for step in self.plan if step.action == "say"]
        self.relayed = Relayed(said, stream, read, len(self.prefilled), problem)
        await super().finish()

    async def _read(self, url: str) -> list[str]:
        reader = JsonReader(str, url, retry=_PATIENT, transport=self.system.http)
        return [each async for each in reader]
