"""The protocol as it was published, faults included (docs/findings.md). Do not deploy it."""

from typing import Any

from restate import ObjectContext, ObjectSharedContext

from wavetank_impl.files import Files
from wavetank_impl.offload import state
from wavetank_impl.offload.archive import RenamedFiles, published_directory
from wavetank_impl.offload.state import View, empty_meta, read_meta, read_segment, segments_of
from wavetank_impl.offload.versions import ConversationHistory, Writer


class Original(ConversationHistory):
    directory = staticmethod(published_directory)

    def file_writer(self, files: Files) -> Writer:
        return RenamedFiles(files)

    async def append(self, ctx: ObjectContext, message: str) -> None:
        meta = await read_meta(ctx) or empty_meta()
        tail = [*(await read_segment(ctx, meta.tail_segment) or []), message]
        meta.message_sequence += 1
        state.write_segment(ctx, meta.tail_segment, tail)
        planned = None
        if len(tail) >= self.segment_size:
            meta.tail_segment += 1
            if meta.offload is None:
                planned = meta.offload = self.excess(meta)
        state.write_meta(ctx, meta)
        if planned:
            ctx.object_send(self.to_offload, ctx.key(), planned)

    async def offload_prefix(self, ctx: ObjectSharedContext, wanted: Any) -> None:
        meta = await read_meta(ctx) or empty_meta()
        if _is_reserved(meta.offload, wanted):
            indexes = segments_of(wanted)
            await self.archive(ctx, {i: await read_segment(ctx, i) or [] for i in indexes})
            await ctx.object_send(self.to_apply, ctx.key(), wanted).invocation_id()

    async def apply_offload(self, ctx: ObjectContext, archived: Any) -> None:
        meta = await read_meta(ctx) or empty_meta()
        if _is_reserved(meta.offload, archived):
            for index in segments_of(archived):
                ctx.clear(state.segment_key(index))
            meta.head_segment, meta.offload = archived["lastSegment"] + 1, None
            state.write_meta(ctx, meta)

    async def history(self, ctx: ObjectSharedContext) -> View:
        meta = await read_meta(ctx) or empty_meta()
        recent: list[str] = []
        for index in range(meta.head_segment, meta.tail_segment + 1):
            recent += await read_segment(ctx, index) or []
        return state.view_of(self.directory(ctx.key()), meta.message_sequence - len(recent), recent)


def _is_reserved(reserved: Any, candidate: Any) -> bool:
    # As published, this throws on `{}` when nothing is reserved: two missing fields are equal.
    if (reserved or {}).get("firstSegment") != candidate.get("firstSegment"):
        return False
    return bool(reserved["lastSegment"] == candidate.get("lastSegment"))
