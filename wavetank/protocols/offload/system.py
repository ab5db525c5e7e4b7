"""Offload handlers on the simulated Restate, and what an operator can do to them."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import msgspec

from wavetank.protocols.offload.handlers import Handlers, handlers_of
from wavetank.protocols.offload.settings import Settings
from wavetank.sim.blame import Unsupported
from wavetank.sim.faults import Fault, FaultKind
from wavetank.systems.node.program import Program
from wavetank.systems.restate.ingress import Reply
from wavetank.systems.restate.invocation import Call
from wavetank.systems.restate.manifest import Handler
from wavetank.systems.restate.system import RestateSystem
from wavetank_model.offload.published import META_KEY
from wavetank_model.verdict import quote

RESEND = FaultKind(
    "resend",
    "An operator sends `offloadPrefix` again for the current reservation",
    needs=("published-layout", "published-handlers"),
)
STRAY_APPLY = FaultKind(
    "stray-apply",
    "`applyOffload` is called from the ingress: with the reservation if N is 0, else `{}`",
    most=1,
    needs=RESEND.needs,
)


class OffloadSystem(RestateSystem):
    faults: tuple[FaultKind, ...] = (*RestateSystem.faults, RESEND, STRAY_APPLY)

    def __init__(self, settings: Settings, handlers: Any) -> None:
        self.handlers = handlers_of(handlers)
        self._settings = settings
        self._own_rebuild: Callable[[Any], list[Any]] | None = None
        super().__init__(self.handlers.port(settings.archive), settings.eager_state_bytes)

    def start(self) -> None:
        super().start()
        self.server.label = self._label

    @property
    def code(self) -> Any:
        return self.handlers.code

    def services(self, code: Any) -> Any:
        if isinstance(code, Program):
            return self.typescript(code)
        sizes = self._settings.segment_size, self._settings.keep_segments
        services = replace(self.handlers, code=code).services(self.archive.port, *sizes)
        self._own_rebuild = getattr(self.handlers.conversation_in(services), "rebuild", None)
        return services

    def note_discovery(self, discovered: Sequence[Handler]) -> None:
        conversation = self.handlers.conversation_among(discovered)
        if conversation is None:
            problem = self.handlers.why_none_among(discovered)
            raise Unsupported(f"the handlers cannot be tested: {problem}")
        self.conversation = conversation

    def allow_faults(self) -> None:
        super().allow_faults()
        if self._has_published_handlers:
            self.world.allow(RESEND, partial(self._call_by_hand, "offloadPrefix"))
            self.world.allow(STRAY_APPLY, partial(self._call_by_hand, "applyOffload"))

    def lacks(self) -> dict[str, str]:
        lacking = super().lacks()
        if not self._has_published_handlers:
            lacking["published-handlers"] = "the object has no `offloadPrefix` and `applyOffload`"
        if self.conversation.kinds[self.handlers.history] != "shared":
            lacking["shared-reader"] = "the history's handler is exclusive, so it meets no writer"
        return lacking

    def request(
        self,
        handler: str,
        key: str,
        body: bytes,
        idempotency_key: str | None,
        topic: str,
        timeout: float,
    ) -> Awaitable[Reply | None]:
        call = Call(self.conversation.name, handler, key, body, idempotency_key)
        return self.ingress.call(call, topic, timeout)

    @property
    def rebuild(self) -> Callable[[Any], list[Any]] | None:
        return self.handlers.rebuild or self._own_rebuild

    def upgrade(self, handlers: Handlers) -> None:
        """The documented steps: stop the old endpoint, register the new one, kill what is left."""
        old, self.handlers = self.endpoint, handlers
        old.process.stop()

        def kill_what_is_left() -> None:
            for invocation in list(self.server.unfinished.values()):
                if invocation.endpoint is old:
                    self.server.kill(invocation)

        self.deploy(kill_what_is_left)

    def state_of(self, key: str) -> dict[str, bytes]:
        return self.server.object(self.conversation.name, key).state

    @property
    def _has_published_handlers(self) -> bool:
        return bool(self.conversation.kinds.keys() >= {"offloadPrefix", "applyOffload"})

    def _call_by_hand(self, handler: str, fault: Fault, topic: str) -> None:
        busy = self.server.unfinished.get(topic)
        key = busy.call.key if busy else self._settings.conversations[0]
        meta = self.state_of(key).get(META_KEY)
        reserved = meta and json.loads(meta).get("offload")
        if self.server.process.up and (reserved or fault.amount):
            body = b"{}" if fault.amount else msgspec.json.encode(reserved)
            call = Call(self.conversation.name, handler, key, body)
            topic = self.server.describe(call)
            self.world.inject(fault, "operator", "", f"calls {topic} at the ingress")
            self.server.process.deliver(self.ingress.accept, call, topic, lambda reply: None)

    def _label(self, call: Call) -> str:
        label = _in_brief(call.body)
        if len(self._settings.conversations) > 1:
            return f"{label} of {quote(call.key[:12])}".lstrip()
        return label


@lru_cache(maxsize=256)
def _in_brief(body: bytes) -> str:
    if not body.startswith(b"{"):
        return ""
    argument = json.loads(body)
    if not argument.keys() >= {"firstSegment", "lastSegment"}:
        return quote(argument)
    if "messageCount" in argument:
        return "takeover"
    return f"{argument['firstSegment']}..{argument['lastSegment']}"
