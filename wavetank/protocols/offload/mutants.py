"""`Hardened`, with one repair undone or one new mistake. "Finding N" is in docs/findings.md."""

import asyncio
import contextlib
from typing import Any, ClassVar

from restate import ObjectContext, ObjectSharedContext, TerminalError

from wavetank.protocols.planting import planting
from wavetank_impl.files import Files
from wavetank_impl.offload import Hardened, state
from wavetank_impl.offload.archive import STAGING, SyncedFiles, published_directory
from wavetank_impl.offload.hardened import Receipt
from wavetank_impl.offload.state import Meta, Range, View, read_meta, read_segment
from wavetank_impl.offload.versions import Writer

mutant = planting("handlers")


@mutant("torn-read", "history-is-prefix", "offload/crashes", "Finding 1")
class TornRead(Hardened):
    """`history` shows the whole tail, committed or not."""

    async def recent(self, ctx: ObjectSharedContext, meta: Meta) -> list[str]:
        uncut = Meta(meta.message_sequence, meta.head_segment, meta.tail_segment, None, -(2**31))
        if await read_segment(ctx, meta.tail_segment) is None:
            uncut = meta
        return await super().recent(ctx, uncut)


@mutant("lazy-history", "history-is-prefix", "offload/large-state", "Finding 2")
class LazyHistory(Hardened):
    """`history` reads oldest first, and passes over a segment that has gone."""

    async def recent(self, ctx: ObjectSharedContext, meta: Meta) -> list[str]:
        recent: list[str] = []
        for index in range(meta.head_segment, meta.tail_segment):
            recent += await read_segment(ctx, index) or []
        return recent + self.committed(meta, await read_segment(ctx, meta.tail_segment) or [])


@mutant("killed-append-stays", "no-lost-message", "offload/operator", "Finding 3")
class KilledAppendStays(Hardened):
    """`append` builds on what a killed append left in the tail."""

    def base_of_append(self, meta: Meta, stored: list[str]) -> list[str]:
        return stored


@mutant("stuck-reservation", "hot-state-bounded", "offload/operator", "Finding 4")
class StuckReservation(Hardened):
    """An offload is started once, and never again."""

    def commit_and_offload(self, ctx: ObjectContext, meta: Meta) -> None:
        if meta.offload:
            state.write_meta(ctx, meta)
        else:
            super().commit_and_offload(ctx, meta)


@mutant("restarts-pending-offload", "archive-writes-bounded", "offload/burst")
class RestartsPendingOffload(Hardened):
    """Each rollover starts the pending offload again, even while it runs."""

    def commit_and_offload(self, ctx: ObjectContext, meta: Meta) -> None:
        meta.offload_key = None
        super().commit_and_offload(ctx, meta)


@mutant("archives-empty-segment", "archive-immutable", "offload/operator", "Finding 5")
class ArchivesEmptySegment(Hardened):
    """A segment that has already left state is archived again, as `[]`."""

    async def still_hot(self, ctx: ObjectSharedContext, indexes: range) -> dict[int, list[str]]:
        return {index: await read_segment(ctx, index) or [] for index in indexes}


class Hedged(Hardened):
    """No mistake by itself: a second writer races an offload that a rollover finds pending."""

    def commit_and_offload(self, ctx: ObjectContext, meta: Meta) -> None:
        reserved, key = meta.offload, meta.offload_key
        super().commit_and_offload(ctx, meta)
        if reserved and key:
            ctx.object_send(self.to_offload, ctx.key(), reserved, idempotency_key=f"{key} again")


class _SharedTemporary(SyncedFiles):
    async def put(self, path: str, data: bytes) -> None:
        await self.files.make_directories(path.rpartition("/")[0])
        async with contextlib.aclosing(await self.files.open(f"{path}.tmp", truncate=True)) as file:
            await file.write(0, data)
            await file.sync()
        await self.files.rename(file.path, path)
        await self.sync_parents(path)


@mutant("shared-temporary", "history-is-prefix", "offload/slow-archive", "Finding 6")
class SharedTemporary(Hedged):
    """Every writer of a file uses the same `.tmp` name beside it."""

    def file_writer(self, files: Files) -> Writer:
        return _SharedTemporary(files)


@mutant("public-apply", "archive-before-reclaim", "offload/operator", "Finding 7")
class PublicApply(Hardened):
    """Anyone may call `applyOffload`, and it believes them."""

    apply_options: ClassVar[dict[str, Any]] = {}

    async def apply_offload(self, ctx: ObjectContext, archived: Receipt) -> None:
        archived.durable = True
        await super().apply_offload(ctx, archived)


@mutant("idle-backlog", "backlog-drains", "offload/slow-archive", "Finding 8")
class IdleBacklog(Hardened):
    """Only a rollover plans an offload."""

    def commit_and_offload(self, ctx: ObjectContext, meta: Meta) -> None:
        if ctx.request().body.startswith(b"{"):
            state.write_meta(ctx, meta)
        else:
            super().commit_and_offload(ctx, meta)


@mutant("long-directory", "hot-state-bounded", "offload/upgrade", "Finding 9")
class LongDirectory(Hardened):
    """The directory's name grows with the key."""

    directory = staticmethod(published_directory)


class _UnsyncedFile(SyncedFiles):
    async def stage(self, prefix: str, data: bytes) -> str:
        async with contextlib.aclosing(await self.files.open_unique(STAGING, prefix)) as file:
            await file.write(0, data)
        return file.path


@mutant("unsynced-file", "archive-before-reclaim", "offload/power-loss", "Finding 10")
class UnsyncedFile(Hardened):
    """The file is renamed into place with no fsync."""

    def file_writer(self, files: Files) -> Writer:
        return _UnsyncedFile(files)


class _UnsyncedDirectory(SyncedFiles):
    async def sync_parents(self, path: str) -> None:
        await self.files.sync_directory(path.rpartition("/")[0])


@mutant("unsynced-directory", "archive-before-reclaim", "offload/power-loss", "Finding 10")
class UnsyncedDirectory(Hedged):
    """The file's directory is synced, but not the directories that lead to it."""

    def file_writer(self, files: Files) -> Writer:
        return _UnsyncedDirectory(files)


class _RetriedSync(SyncedFiles):
    async def stage(self, prefix: str, data: bytes) -> str:
        async with contextlib.aclosing(await self.files.open_unique(STAGING, prefix)) as file:
            await file.write(0, data)
            try:
                await file.sync()
            except OSError:
                await file.sync()
        return file.path


@mutant("archive-retries-fsync", "archive-before-reclaim", "offload/power-loss")
class ArchiveRetriesFsync(Hardened):
    """A failed fsync is repeated, and its false success believed."""

    def file_writer(self, files: Files) -> Writer:
        return _RetriedSync(files)


@mutant("timeout-as-success", "archive-before-reclaim", "offload/object-store")
class TimeoutAsSuccess(Hardened):
    """A write that timed out is taken to have landed."""

    async def put_segment(self, path: str, data: bytes) -> None:
        with contextlib.suppress(TimeoutError):
            await super().put_segment(path, data)


@mutant("reserves-the-tail", "sealed-reservation", "offload/power-loss")
class ReservesTheTail(Hardened):
    """The reservation is one segment too long."""

    def excess(self, meta: Meta) -> Range | None:
        excess = super().excess(meta)
        return excess and Range(
            firstSegment=excess["firstSegment"], lastSegment=excess["lastSegment"] + 1
        )


@mutant("append-archives", "append-never-waits-for-archive", "offload/slow-archive")
class AppendArchives(Hardened):
    """`append` waits for the offload that it starts."""

    async def append(self, ctx: ObjectContext, message: str) -> None:
        await super().append(ctx, message)
        await ctx.object_call(self.to_offload, ctx.key(), {})


@mutant("repeats-on-retry", "no-duplicate-message", "offload/crashes")
class RepeatsOnRetry(Hardened):
    """`append` takes a second attempt for a failure of the first, and writes again."""

    async def append(self, ctx: ObjectContext, message: str) -> None:
        begun = vars(self).setdefault("begun", set())
        retried = ctx.request().id in begun
        begun.add(ctx.request().id)
        await super().append(ctx, message)
        if retried:
            await super().append(ctx, message)


@mutant("unjournaled-clock", "eventually-delivered", "offload/crashes")
class UnjournaledClock(Hardened):
    """`append` stores the time without journaling it, so no replay matches."""

    async def append(self, ctx: ObjectContext, message: str) -> None:
        ctx.set("history/updated", asyncio.get_running_loop().time())
        await super().append(ctx, message)


@mutant("trusts-old-count", "history-is-prefix", "offload/upgrade")
class TrustsOldCount(Hardened):
    """`history` serves a conversation that `Original` wrote without counting it first."""

    async def history(self, ctx: ObjectSharedContext) -> View:
        meta = await read_meta(ctx)
        if meta is None or meta.tail_start is not None:
            return await super().history(ctx)
        recent: list[str] = []
        for index in range(meta.head_segment, meta.tail_segment + 1):
            recent += await read_segment(ctx, index) or []
        return state.view_of(self.directory(ctx.key()), meta.message_sequence - len(recent), recent)


@mutant("refuses-while-busy", "fails-only-for-cause", "offload/crashes")
class RefusesWhileBusy(Hardened):
    """`append` gives an error while an offload is under way."""

    async def append(self, ctx: ObjectContext, message: str) -> None:
        meta = await read_meta(ctx)
        if meta and meta.offload:
            raise TerminalError("busy", 429)
        await super().append(ctx, message)
