"""The simulated system: a Restate server, an endpoint and an archive, watched by the model."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from wavetank.protocols.base import Series
from wavetank.protocols.offload.settings import Settings
from wavetank.protocols.offload.subject import Handlers
from wavetank.sim import faults
from wavetank.sim.ambient import Unsupported
from wavetank.sim.clock import SECOND
from wavetank.sim.disk import Disk
from wavetank.sim.faults import Fault, FaultKind
from wavetank.sim.network import Network
from wavetank.sim.object_store import ObjectStore
from wavetank.sim.scratch import LocalArchive
from wavetank.sim.trace import EventKind
from wavetank.sim.world import World
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.frames import Call
from wavetank.systems.restate.ingress import Ingress, Reply
from wavetank.systems.restate.server import Server
from wavetank_model.offload.steps import META_KEY, Conversation
from wavetank_model.verdict import Violation, quote

RESEND = FaultKind("resend", "An operator sends `offloadPrefix` again for the current reservation")
STRAY_APPLY = FaultKind(
    "stray-apply",
    "`applyOffload` is called from the ingress: with the reservation if N is 0, else `{}`",
    0,
    1,
)


class SimulatedDeployment:
    def __init__(self, network: Network, settings: Settings, handlers: Handlers) -> None:
        self.world: World = network.world
        self.violations: list[Violation] = []
        self.metas: list[tuple[float, str, Any]] = []
        kind = handlers.archive_kind(settings.archive)
        self.storage = ObjectStore(self.world) if kind == "objects" else Disk(self.world)
        self.server = Server(network, settings.eager_state_bytes)
        self.ingress = Ingress(self.server)
        self.conversations = {
            key: Conversation(handlers.directory(key), self.storage.peek)
            for key in (settings.conversations if handlers.is_ours else ())
        }
        self._archive = self.storage if handlers.has_port else LocalArchive()
        self.archive_file = self._archive.peek
        self._network = network
        self._settings = settings
        self._deploy(handlers)
        self.server.describe = self._describe
        if handlers.is_ours:
            self.server.on_state = self._state_changed
        self.storage.on_change = self._archive_changed
        self._allow_disruptions()

    def call(
        self,
        handler: str,
        key: str,
        body: bytes,
        idempotency_key: str | None,
        topic: str,
        timeout: float,
    ) -> Awaitable[Reply | None]:
        return self.ingress.call(
            Call(self.handlers.name, handler, key, body, idempotency_key), topic, timeout
        )

    def archive_names(self, directory: str) -> list[str]:
        if not self.handlers.has_port and not Path(directory).resolve().is_relative_to(Path.cwd()):
            raise Unsupported(f"the archive {directory} is not under the run's working directory")
        return self._archive.peek_names(directory)

    @property
    def rebuild(self) -> Callable[[Any], list[str]] | None:
        return self.handlers.rebuild

    def record(self, client: str, topic: str, kind: EventKind, text: str) -> None:
        self.world.processes[client].record(topic, kind, text)

    def now(self) -> float:
        return self.world.clock.now_us / SECOND

    def series(self) -> Series:
        size = self._settings.segment_size
        boundary = [
            {
                "seconds": time,
                "conversation": key,
                "messages": meta.message_sequence,
                "cold": meta.head_segment * size,
                "bound": self._settings.keep_segments * size,
            }
            for time, key, meta in self.metas
        ]
        return {"boundary": boundary}

    def is_idle(self) -> bool:
        return all(each.status == "paused" for each in self.server.unfinished.values())

    def resume_paused(self) -> None:
        for invocation in list(self.server.unfinished.values()):
            if invocation.status == "paused":
                self.server.resume(invocation)

    def upgrade(self, handlers: Handlers) -> None:
        """The documented steps: stop the old endpoint, register the new one, kill what is left."""
        old = self.endpoint
        old.process.stop()
        self._deploy(handlers)
        for invocation in list(self.server.unfinished.values()):
            if invocation.endpoint is old:
                self.server.kill(invocation)
        for key, conversation in self.conversations.items():
            conversation.directory = handlers.directory(key)

    def _deploy(self, handlers: Handlers) -> None:
        sizes = self._settings.segment_size, self._settings.keep_segments
        self.handlers = handlers
        self.endpoint = Endpoint(self.world, partial(handlers.services, self.storage, *sizes))
        self.server.register(self.endpoint)

    def _allow_disruptions(self) -> None:
        allow, server = self.world.allow, self.server
        # Through lambdas, because an upgrade replaces the endpoint.
        allow(faults.ENDPOINT_CRASH, lambda *at: self.endpoint.process.crash(*at))
        allow(faults.ENDPOINT_PAUSE, lambda *at: self.endpoint.process.pause(*at))
        allow(faults.CLOCK_SKEW, lambda *at: self.endpoint.process.skew_clock(*at))
        allow(faults.SERVER_CRASH, server.process.crash)
        allow(faults.SERVER_PAUSE, server.process.pause)
        allow(faults.PARTITION, self._partition)
        allow(faults.DISCONNECT, server.disconnect_as_fault)
        allow(faults.CANCEL, server.cancel_as_fault)
        allow(faults.KILL, server.kill_as_fault)
        if self.handlers.is_ours:
            allow(RESEND, partial(self._call_by_hand, "offloadPrefix"))
            allow(STRAY_APPLY, partial(self._call_by_hand, "applyOffload"))
        if self.handlers.has_port and isinstance(disk := self.storage, Disk):
            allow(faults.POWER_LOSS, lambda *at: disk.lose_power(self.endpoint.process, *at))

    def _partition(self, fault: Fault, topic: str) -> None:
        self._network.partition(self.server.process, self.endpoint.process, fault, topic)

    def _call_by_hand(self, handler: str, fault: Fault, topic: str) -> None:
        busy = self.server.unfinished.get(topic)
        key = busy.call.key if busy else self._settings.conversations[0]
        reserved = self.conversations[key].meta.offload
        if self.server.process.up and (reserved or fault.amount):
            body = b"{}" if fault.amount else msgspec.json.encode(reserved)
            call = Call(self.handlers.name, handler, key, body)
            self.world.inject(fault, "operator", "", f"calls {self._describe(call)} at the ingress")
            self.server.process.deliver(
                self.ingress.accept, call, self._describe(call), lambda _: None
            )

    def _describe(self, call: Call) -> str:
        argument = json.loads(call.body) if call.body.startswith(b"{") else None
        if not isinstance(argument, dict):
            text = call.handler
        elif argument.keys() >= {"firstSegment", "lastSegment"}:
            span = f"{argument['firstSegment']}..{argument['lastSegment']}"
            text = f"{call.handler} {'takeover' if 'messageCount' in argument else span}"
        else:
            text = f"{call.handler} {quote(argument)}"
        return (
            text if len(self._settings.conversations) == 1 else f"{text} of {quote(call.key[:12])}"
        )

    def _state_changed(self, key: str, name: str, value: bytes | None) -> None:
        conversation = self.conversations[key]
        before = conversation.meta
        self.violations += conversation.state_changed(self.now(), name, value)
        if name == META_KEY:
            self.metas.append((self.now(), key, conversation.meta))
        if name == META_KEY and (reserved := before.offload):
            if conversation.meta.head_segment == before.head_segment:
                self.world.marks.add("append-during-offload")
            elif reserved.last_segment > reserved.first_segment:
                self.world.marks.update(("offload-committed", "backlog-committed"))
            else:
                self.world.marks.add("offload-committed")

    def _archive_changed(self) -> None:
        for conversation in self.conversations.values():
            self.violations += conversation.archive_changed(self.now())
