"""How the workload reaches the client library under test.

It goes through an adapter, which makes the library's writers and readers for a `Target`.
`ReferenceClient` is the adapter for our own client.
"""

from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import httpx
import msgspec

from wavetank.protocols.streams.typescript import TypeScriptClient
from wavetank.sim.httpx_bridge import httpx_client
from wavetank.systems.node.program import Program
from wavetank_impl.http import Transport
from wavetank_impl.streams import (
    ByteReader,
    ByteWriter,
    DurableStreamError,
    JsonReader,
    JsonWriter,
    Retry,
    Secret,
    StreamHandle,
)


@dataclass(frozen=True)
class Target:
    """One stream, and the way to it."""

    url: str
    content_type: str
    transport: Transport
    retries: int
    timeout: float
    variant: int = 0  # for an adapter to choose among its library's ways to do one thing

    # These are set only for an adapter that has `follows_golem`.
    token: str | None = None
    cursor: str | None = None
    deadline: float | None = None
    max_bytes: int | None = None

    @property
    def is_json(self) -> bool:
        return self.content_type == "application/json"

    def httpx(self, **options: Any) -> httpx.AsyncClient:
        return httpx_client(self.transport, **options)


class ReferenceClient:
    """The adapter for wavetank's own client."""

    follows_golem = True

    json_writer: Any = JsonWriter
    byte_writer: Any = ByteWriter
    json_reader: Any = JsonReader
    byte_reader: Any = ByteReader

    def writer(self, target: Target, producer_id: str, epoch: int) -> Any:
        options = _options(target) | {"producer_id": producer_id, "epoch": epoch}
        if target.max_bytes:
            options["max_bytes"] = target.max_bytes
        if target.is_json:
            writer = self.json_writer(Any, target.url, **options)
        else:
            writer = self.byte_writer(target.url, content_type=target.content_type, **options)
        return SimpleNamespace(
            append=writer.append,
            retry_pending=writer.retry_pending,
            close_stream=writer.close,
            dispose=writer.dispose,
        )

    def reader(self, target: Target, offset: str, live: str) -> Any:
        return self._reader(target, offset=offset, live=live)

    def catch_up(self, target: Target, offset: str) -> Any:
        return self._reader(target, offset=offset, catch_up=True)

    def handle(self, target: Target) -> Any:
        return ReferenceHandle(target)

    def _reader(self, target: Target, **options: Any) -> Any:
        options |= _options(target) | {"cursor": target.cursor, "deadline": target.deadline}
        if target.is_json:
            return self.json_reader(Any, target.url, **options)
        return self.byte_reader(target.url, **options)


class ReferenceHandle:
    def __init__(self, target: Target) -> None:
        self.target, self.handle = target, StreamHandle(target.url, **_options(target))

    async def create(self, values: list[Any] | bytes, ttl_seconds: int | None) -> None:
        content = values if isinstance(values, bytes) else msgspec.json.encode(values)
        await self.handle.create(self.target.content_type, content, ttl_seconds=ttl_seconds)

    async def head(self) -> dict[str, Any] | None:
        try:
            metadata = await self.handle.head()
        except DurableStreamError as error:
            if error.kind != "not-found":
                raise
            return None
        return {"offset": metadata.offset, "closed": metadata.closed}

    async def delete(self) -> None:
        await self.handle.delete()


_retry = lru_cache(maxsize=64)(Retry)  # it is frozen, and checks its values as it is made


def _options(target: Target) -> dict[str, Any]:
    return {
        "transport": target.transport,
        "retry": _retry(target.retries, target.timeout),
        "auth": Secret(target.token) if target.token else None,
    }


def library_of(subject: Any) -> Any:
    """A new adapter, for one run."""
    return TypeScriptClient(subject) if isinstance(subject, Program) else subject()


def check_client(subject: Any) -> str | None:
    if isinstance(subject, Program):
        return None  # until it has started, nothing is known of it
    parts = "reader", "writer", "catch_up", "handle"
    if isinstance(subject, type) and any(hasattr(subject, part) for part in parts):
        return None
    return "it is not a class with a `reader`, a `writer`, a `catch_up` or a `handle` method"
