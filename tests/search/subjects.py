"""Handlers that matter for what they do as a process, rather than as a protocol."""

import os
import time
from datetime import timedelta

import restate

from wavetank_impl.offload import Hardened


class Nondeterministic(Hardened):
    async def append(self, ctx, message):
        ctx.set(f"noise/{time.process_time_ns()}", 1)
        await super().append(ctx, message)


class Parallel(Hardened):
    """Sound, and uses all that the SDK's core would order or time by itself."""

    async def archive(self, ctx, segments):
        async def note(number):
            await self.put_segment(f"notes/{number}", b"")

        runs = [ctx.run_typed("note", note, number=number) for number in range(5)]
        await restate.gather(ctx.sleep(timedelta(milliseconds=30)), *runs)
        await super().archive(ctx, segments)
        ctx.object_send(self.to_history, ctx.key(), None, timedelta(milliseconds=70))


class Exits(Hardened):
    async def append(self, ctx, message):
        if message == "m3" and ctx.request().id == "inv_3":
            os._exit(7)
        await super().append(ctx, message)


class Scoped(Hardened):
    async def append(self, ctx, message):
        ctx.generic_send("ConversationHistoryExample", "history", b"", ctx.key(), scope="tenant")
