"""The repaired protocol. It rests on four rules:

1. Writing the metadata commits an append. Whatever the tail holds beyond it does not count.
2. A sealed segment never changes, and leaves state only once its file is durable. So a reader that
   finds one missing, at any moment, may take it as archived.
3. Every step of an offload can be repeated, so no single invocation has to survive. A rollover
   that finds one pending has it watched, and it starts again only if it ends with no commit.
4. State that `Original` wrote is counted once before rule 1 applies to it (takeover.py).
"""

import contextlib
from typing import Any, ClassVar

import msgspec
from restate import InvocationRetryPolicy, ObjectContext, ObjectSharedContext, TerminalError

from wavetank_impl.files import Files
from wavetank_impl.offload import state, takeover
from wavetank_impl.offload.archive import Storage, SyncedFiles, safe_directory
from wavetank_impl.offload.state import Meta, View, empty_meta, read_meta, read_segment, segments_of
from wavetank_impl.offload.versions import ConversationHistory, Writer


class Receipt(msgspec.Struct, rename="camel", omit_defaults=True):
    """What `offloadPrefix` vouches for. One that `Original` sent vouches for nothing."""

    first_segment: int
    last_segment: int
    durable: bool = False
    message_count: int | None = None  # in a takeover: how many messages those segments hold
    ended: str | None = None  # from `watchOffload`: the key of an `offloadPrefix` that is over


class Hardened(ConversationHistory):
    append_preloads: ClassVar[bool | list[str]] = [state.META_KEY]  # saves a round trip
    # One that was paused would never end, and so never be started again.
    offload_options: ClassVar[dict[str, Any]] = {
        "invocation_retry_policy": InvocationRetryPolicy(on_max_attempts="kill")
    }
    apply_options: ClassVar[dict[str, Any]] = {"ingress_private": True, "state_preload": False}
    directory = staticmethod(safe_directory)

    def __init__(
        self, storage: Storage, *, segment_size: int = 128, keep_segments: int = 8
    ) -> None:
        super().__init__(storage, segment_size=segment_size, keep_segments=keep_segments)
        self.to_watch = self.virtual_object.handler(
            "watchOffload", "shared", ingress_private=True, state_preload=False
        )(self.watch_offload)

    def file_writer(self, files: Files) -> Writer:
        return SyncedFiles(files)

    async def append(self, ctx: ObjectContext, message: str) -> None:
        meta = await read_meta(ctx)
        stored = await read_segment(ctx, meta.tail_segment if meta else 0) or []
        meta = meta or Meta(len(stored), head_segment=0, tail_segment=0, offload=None, tail_start=0)
        tail = [*self.base_of_append(meta, stored), message]
        meta.message_sequence += 1
        state.write_segment(ctx, meta.tail_segment, tail)
        if len(tail) < self.segment_size:
            state.write_meta(ctx, meta)
            return
        meta.tail_segment += 1
        if meta.tail_start is not None:
            meta.tail_start = meta.message_sequence
        self.commit_and_offload(ctx, meta)

    async def offload_prefix(self, ctx: ObjectSharedContext, wanted: Any) -> None:
        """Archives the reserved range. `{}` stands for whichever that is, so anyone may call it."""
        meta = await read_meta(ctx)
        if meta is None or meta.tail_start is None:
            if counted := await takeover.count_archive(self, ctx, meta):
                receipt = Receipt(0, counted.segments - 1, message_count=counted.messages)
                await ctx.object_call(self.to_apply, ctx.key(), receipt)
        elif meta.offload and wanted in (meta.offload, {}):
            indexes = segments_of(meta.offload)
            # A `run` for each, so that a retry of a long backlog goes on from where it stopped.
            for index, messages in (await self.still_hot(ctx, indexes)).items():
                await self.archive(ctx, {index: messages})
            ctx.object_send(
                self.to_apply, ctx.key(), Receipt(indexes[0], indexes[-1], durable=True)
            )

    async def watch_offload(self, ctx: ObjectSharedContext) -> None:
        """Waits for the pending `offloadPrefix` to end, however it does, and tells `applyOffload`.

        A call with the same idempotency key joins it, or starts it if it was never sent. Its own
        receipt, if it sent one, is ahead of this one in the object's queue.
        """
        meta = await read_meta(ctx)
        if meta is None or meta.offload is None:
            return
        key, indexes = meta.offload_key, segments_of(meta.offload)
        with contextlib.suppress(TerminalError):
            await ctx.object_call(self.to_offload, ctx.key(), meta.offload, idempotency_key=key)
        ctx.object_send(self.to_apply, ctx.key(), Receipt(indexes[0], indexes[-1], ended=key))

    async def apply_offload(self, ctx: ObjectContext, archived: Receipt) -> None:
        meta = await read_meta(ctx) or empty_meta()
        indexes = range(archived.first_segment, archived.last_segment + 1)
        if meta.tail_start is None and archived.message_count is not None:
            await takeover.recount(
                ctx, meta, takeover.Counted(indexes.stop, archived.message_count)
            )
            self.commit_and_offload(ctx, meta)
        elif meta.offload and indexes == segments_of(meta.offload):
            if archived.durable:
                # Clearing first leaks nothing if this is killed: the reservation still covers them.
                for index in indexes:
                    ctx.clear(state.segment_key(index))
                meta.head_segment, meta.offload = indexes.stop, None
            elif archived.ended != meta.offload_key:
                return  # another watcher has had it started again
            meta.offload_key = None
            self.commit_and_offload(ctx, meta)

    async def history(self, ctx: ObjectSharedContext) -> View:
        meta = await read_meta(ctx)
        if meta is None and not await ctx.state_keys():
            return View(archive=None, recent=[])
        if meta is None or meta.tail_start is None:
            # Readers share one takeover. Restate would repeat its failure for a day, so a second
            # call follows, which does nothing if the first succeeded.
            with contextlib.suppress(TerminalError):
                await ctx.object_call(self.to_offload, ctx.key(), {}, idempotency_key="takeover")
            await ctx.object_call(self.to_offload, ctx.key(), None)
            # A new invocation, because this one would go on reading its old snapshot.
            view: View = await ctx.object_call(self.to_history, ctx.key(), None)
            return view
        recent = await self.recent(ctx, meta)
        return state.view_of(self.directory(ctx.key()), meta.message_sequence - len(recent), recent)

    def committed(self, meta: Meta, tail: list[str]) -> list[str]:
        return tail if meta.tail_start is None else tail[: meta.message_sequence - meta.tail_start]

    def base_of_append(self, meta: Meta, stored: list[str]) -> list[str]:
        """An append overwrites whatever a killed one left behind."""
        return self.committed(meta, stored)

    async def recent(self, ctx: ObjectSharedContext, meta: Meta) -> list[str]:
        """Newest first, down to the first gap. Each read may see a later state than `meta`."""
        recent: list[str] = []
        if meta.message_sequence != meta.tail_start:
            tail = await read_segment(ctx, meta.tail_segment)
            if tail is None:
                return []
            recent = self.committed(meta, tail)
        for index in reversed(range(meta.head_segment, meta.tail_segment)):
            segment = await read_segment(ctx, index)
            if segment is None:
                break
            recent = segment + recent
        return recent

    async def still_hot(self, ctx: ObjectSharedContext, indexes: range) -> dict[int, list[str]]:
        segments = {index: await read_segment(ctx, index) for index in indexes}
        return {index: messages for index, messages in segments.items() if messages is not None}

    def commit_and_offload(self, ctx: ObjectContext, meta: Meta) -> None:
        if meta.offload and meta.offload_key:
            state.write_meta(ctx, meta)
            ctx.object_send(self.to_watch, ctx.key(), None)
            return
        meta.offload = meta.offload or self.excess(meta)
        meta.offload_key = ctx.request().id if meta.offload else None
        state.write_meta(ctx, meta)
        if meta.offload:
            ctx.object_send(
                self.to_offload, ctx.key(), meta.offload, idempotency_key=meta.offload_key
            )
