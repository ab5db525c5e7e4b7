"""What the two versions have in common: their settings and their registration."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

from restate import ObjectContext, ObjectSharedContext, VirtualObject

from wavetank_impl.files import Files
from wavetank_impl.objects import Objects
from wavetank_impl.offload.archive import Storage, encode_segment, segment_path
from wavetank_impl.offload.state import OBJECT_NAME, Meta, Range, View


class Writer(Protocol):
    async def put(self, path: str, data: bytes) -> None: ...


class ConversationHistory(ABC):
    """One version of the protocol. `virtual_object` is what `restate.app` serves."""

    append_preloads: ClassVar[bool | list[str]] = False
    offload_options: ClassVar[dict[str, Any]] = {}
    apply_options: ClassVar[dict[str, Any]] = {}

    def __init__(
        self, storage: Storage, *, segment_size: int = 128, keep_segments: int = 8
    ) -> None:
        if segment_size < 1 or keep_segments < 1:
            raise ValueError("segment_size and keep_segments must be at least 1")
        self.storage = storage
        self.segment_size = segment_size
        self.keep_segments = keep_segments
        self.writer = storage if isinstance(storage, Objects) else self.file_writer(storage)
        self.virtual_object = VirtualObject(OBJECT_NAME)
        handler = self.virtual_object.handler
        handler("append", state_preload=self.append_preloads)(self.append)
        # The SDK addresses a call or a send by the function that registration returns.
        self.to_offload = handler(
            "offloadPrefix", "shared", state_preload=False, **self.offload_options
        )(self.offload_prefix)
        self.to_apply = handler("applyOffload", **self.apply_options)(self.apply_offload)
        self.to_history = handler("history", "shared")(self.history)

    @staticmethod
    @abstractmethod
    def directory(key: str) -> str: ...

    @abstractmethod
    def file_writer(self, files: Files) -> Writer: ...

    @abstractmethod
    async def append(self, ctx: ObjectContext, message: str) -> None: ...

    @abstractmethod
    async def offload_prefix(self, ctx: ObjectSharedContext, wanted: Any) -> None: ...

    @abstractmethod
    async def apply_offload(self, ctx: ObjectContext, archived: Any) -> None: ...

    @abstractmethod
    async def history(self, ctx: ObjectSharedContext) -> View: ...

    def excess(self, meta: Meta) -> Range | None:
        """The sealed segments beyond those to keep."""
        last = meta.tail_segment - self.keep_segments
        if last < meta.head_segment:
            return None
        return Range(firstSegment=meta.head_segment, lastSegment=last)

    async def archive(self, ctx: ObjectSharedContext, segments: dict[int, list[str]]) -> None:
        directory = self.directory(ctx.key())

        async def put_segments() -> None:
            for index, messages in segments.items():
                await self.put_segment(segment_path(directory, index), encode_segment(messages))

        await ctx.run_typed("put-history-segments", put_segments)

    async def put_segment(self, path: str, data: bytes) -> None:
        await self.writer.put(path, data)
