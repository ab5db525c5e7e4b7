"""Handlers that misbehave as a process, rather than as a protocol."""

import itertools
import os

from wavetank_impl.offload import Hardened

_calls = itertools.count()


class Nondeterministic(Hardened):
    async def append(self, ctx, message):
        ctx.set(f"noise/{next(_calls)}", 1)
        await super().append(ctx, message)


class Exits(Hardened):
    async def append(self, ctx, message):
        if message == "m3" and ctx.request().id == "inv_3":
            os._exit(7)
        await super().append(ctx, message)


class Awakeable(Hardened):
    async def append(self, ctx, message):
        ctx.awakeable()
