"""Counting a conversation that `Original` wrote.

Its sequence number cannot be trusted: each append killed between its two writes stored a message
without counting it, and may have left a segment over size. Hot state cannot reveal whether an
archived segment is one of those, so the files are read, once. Every stored message is kept.
"""

from typing import NamedTuple

from restate import ObjectContext, ObjectSharedContext, RunOptions, TerminalError

from wavetank_impl.offload import archive
from wavetank_impl.offload.state import Meta, read_meta, read_segment
from wavetank_impl.offload.versions import ConversationHistory


class Counted(NamedTuple):
    segments: int
    messages: int


async def count_archive(
    version: ConversationHistory, ctx: ObjectSharedContext, meta: Meta | None
) -> Counted | None:
    """Counts the segments that have left state; None if there is nothing to take over."""
    if meta is None:
        return Counted(0, 0) if await ctx.state_keys() else None
    cold = meta.head_segment
    # A killed `applyOffload` clears segments without moving the head.
    while cold < meta.tail_segment and await read_segment(ctx, cold) is None:
        cold += 1
    latest = await read_meta(ctx)
    if latest and latest.tail_start is not None:
        return None
    options = RunOptions[int]()
    messages = await ctx.run_typed("adopt-archive", _adopt, options, version, ctx.key(), cold)
    return Counted(cold, messages)


async def recount(ctx: ObjectContext, meta: Meta, cold: Counted) -> None:
    meta.tail_start = cold.messages
    for index in range(cold.segments, meta.tail_segment):
        meta.tail_start += len(await read_segment(ctx, index) or [])
    meta.message_sequence = meta.tail_start + len(await read_segment(ctx, meta.tail_segment) or [])


async def _adopt(version: ConversationHistory, key: str, segments: int) -> int:
    """Writes each file again: durably this time, and into the new directory if the key has one."""
    source, target = archive.published_directory(key), version.directory(key)
    count = 0
    for index in range(segments):
        try:
            messages = await archive.load_segment(version.storage, source, index)
        except archive.DamagedArchive as error:
            raise TerminalError(
                f"{error}: restore it, or write [] there to accept the loss"
            ) from None
        path = archive.segment_path(target, index)
        await version.writer.put(path, archive.encode_segment(messages))
        count += len(messages)
    return count
