"""How the workload reaches the client library under test."""

from dataclasses import dataclass
from typing import Any

import httpx

from wavetank.protocols.streams.typescript import TypeScriptClient
from wavetank.sim.httpx_bridge import httpx_client
from wavetank.systems.node.program import Program
from wavetank_impl.http import Transport
from wavetank_impl.streams import ByteReader, ByteWriter, JsonReader, JsonWriter, Retry


@dataclass(frozen=True)
class Target:
    """One stream, and the way to it."""

    url: str
    content_type: str
    transport: Transport
    retries: int
    timeout: float

    @property
    def is_json(self) -> bool:
        return self.content_type == "application/json"

    def httpx(self, **options: Any) -> httpx.AsyncClient:
        return httpx_client(self.transport, **options)


class ReferenceClient:
    """The adapter for wavetank's own writer and reader."""

    json_writer: Any = JsonWriter
    byte_writer: Any = ByteWriter
    json_reader: Any = JsonReader
    byte_reader: Any = ByteReader

    def writer(self, target: Target, producer_id: str, epoch: int) -> Any:
        options = _options(target) | {"producer_id": producer_id, "epoch": epoch}
        if target.is_json:
            return self.json_writer(Any, target.url, **options)
        return self.byte_writer(target.url, content_type=target.content_type, **options)

    def reader(self, target: Target, offset: str, live: str) -> Any:
        return self._reader(target, offset=offset, live=live)

    def catch_up(self, target: Target, offset: str) -> Any:
        return self._reader(target, offset=offset, catch_up=True)

    def _reader(self, target: Target, **options: Any) -> Any:
        options |= _options(target)
        if target.is_json:
            return self.json_reader(Any, target.url, **options)
        return self.byte_reader(target.url, **options)


def _options(target: Target) -> dict[str, Any]:
    return {"transport": target.transport, "retry": Retry(target.retries, target.timeout)}


def library_of(subject: Any) -> Any:
    """A new adapter, for one run."""
    return TypeScriptClient(subject) if isinstance(subject, Program) else subject()


def check_client(subject: Any) -> str | None:
    if isinstance(subject, Program):
        return None  # until it has started, nothing is known of it
    parts = "reader", "writer", "catch_up"
    if isinstance(subject, type) and any(hasattr(subject, part) for part in parts):
        return None
    return "it is not a class with a `reader`, a `writer` or a `catch_up` method"
