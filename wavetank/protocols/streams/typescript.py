"""A client library in TypeScript, behind the face of a Python adapter.

One Node program makes all the readers and writers of a run. See node/js/child/adapter.ts.
"""

from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

from wavetank.systems.node.app import new_life
from wavetank.systems.node.fetch import chosen_transport
from wavetank.systems.node.life import Life
from wavetank.systems.node.program import Program
from wavetank_impl.http import Transport

if TYPE_CHECKING:
    from wavetank.protocols.streams.library import Target

_PARTS = "reader", "writer", "catchUp", "handle"


class TypeScriptClient:
    keeps_big_numbers = False

    def __init__(self, program: Program) -> None:
        self._life = life = new_life(program, None)
        life.start()
        if not life.is_loaded:
            life.refuse("waits for something as it loads, which an adapter must not", "")
        self._parts = life.call_now("adapterParts", program.export, _PARTS)
        if not self._parts:
            where = f" in `{program.export}`" if program.export else ""
            life.refuse(f"exports no `reader`, `writer` or `catchUp`, and no `handle`{where}", "")

    def reader(self, target: "Target", offset: str, live: str) -> "_Part | None":
        return self._open(_Reader, "reader", target, offset, live)

    def catch_up(self, target: "Target", offset: str) -> "_Part | None":
        return self._open(_Reader, "catchUp", target, offset)

    def writer(self, target: "Target", producer_id: str, epoch: int) -> "_Part | None":
        return self._open(_Writer, "writer", target, producer_id, epoch)

    def handle(self, target: "Target") -> "_Part | None":
        return self._open(_Handle, "handle", target)

    def _open(
        self, kind: type["_Part"], part: str, target: "Target", *arguments: Any
    ) -> "_Part | None":
        if part not in self._parts:
            return None
        described = {"url": target.url, "contentType": target.content_type}
        chosen_transport.set(target.transport)
        part_id = self._life.call_now(
            "open",
            self._life.program.export,
            part,
            described | {"isJson": target.is_json, "variant": target.variant},
            arguments,
        )
        return None if part_id is None else kind(self._life, part_id, target)


class _Part:
    optional: ClassVar[Mapping[str, str]] = {}  # methods, with their names in TypeScript

    def __init__(self, life: Life, part_id: int, target: "Target") -> None:
        self._life, self._id, self._is_json = life, part_id, target.is_json
        self._transport: Transport = target.transport

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        if name not in self.optional:
            raise AttributeError(name)
        self._require(self.optional[name])
        return partial(self._invoke, self.optional[name])

    def _invoke(self, method: str, *arguments: Any) -> Awaitable[Any]:
        return self._call("invoke", method, *arguments)

    def _call(self, command: str, *arguments: Any) -> Awaitable[Any]:
        chosen_transport.set(self._transport)
        return self._life.call(command, self._id, *arguments)

    def _require(self, member: str) -> None:
        """The workload asks with `hasattr` what a reader or a writer can do."""
        if not self._life.call_now("has", self._id, member):
            raise AttributeError(member)


class _Reader(_Part):
    @property
    def offset(self) -> str | None:
        self._require("offset")
        offset: str | None = self._life.call_now("offsetOf", self._id)
        return offset

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        item = await self._call("nextItem")
        if not item:
            raise StopAsyncIteration
        if self._is_json == ("bytes" in item):
            wanted = "values for a JSON stream" if self._is_json else "a Uint8Array for this stream"
            self._life.refuse(f"has a reader that must yield {wanted}", "")
        return item["value"] if self._is_json else b64decode(item["bytes"])

    async def aclose(self) -> None:
        self._life.tell("closeReader", self._id)


class _Writer(_Part):
    optional: ClassVar[Mapping[str, str]] = {
        "retry_pending": "retryPending",
        "close_stream": "closeStream",
        "dispose": "dispose",
        "restart": "restart",
    }

    async def append(self, values: list[Any] | bytes, close: bool) -> None:
        await self._invoke("append", values, close)


class _Handle(_Part):
    optional: ClassVar[Mapping[str, str]] = {name: name for name in ("create", "head", "delete")}
