"""What all rounds against one target share: the proxies, and the processes that wavetank owns."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from wavetank.errors import BadInput
from wavetank.systems.live.admin import Deployment
from wavetank.systems.live.frames import FrameProxy
from wavetank.systems.live.proxy import Proxy
from wavetank.systems.live.server import OwnedServer


@dataclass
class Rig:
    url: str
    prefix: str  # of every name that a round makes on the server
    proxy: Proxy
    server: OwnedServer | None = None
    endpoint: OwnedServer | None = None
    frames: FrameProxy | None = None
    deployment: Deployment | None = None

    @property
    def owned(self) -> list[OwnedServer]:
        return [each for each in (self.server, self.endpoint) if each]

    @property
    def is_steady(self) -> bool:
        return all(each.is_steady for each in self.owned)

    @contextlib.asynccontextmanager
    async def running(self, ends_at: float, grace_seconds: float) -> AsyncIterator[None]:
        """Starts the proxies and the processes for a block.

        However the block ends, the deployment is put back. The processes run on until `close`.
        """
        async with self.proxy, self.frames or contextlib.nullcontext():
            if not self.server and not await self.proxy.upstream.answers():
                raise BadInput(f"nothing answers at {self.url}")
            for each in self.owned:
                each.needed_at = ends_at
                await each.first_start(ends_at + grace_seconds - time.monotonic())
            try:
                if self.deployment:
                    await self.deployment.find()
                yield
            finally:
                restoring = asyncio.create_task(self._restore())
                try:
                    await asyncio.shield(restoring)
                except asyncio.CancelledError:  # a Ctrl-C just now must not leave it half done
                    await restoring
                    raise

    async def divert(self) -> None:
        """From now on, the server reaches the endpoint through the frame proxy."""
        if self.deployment and self.frames:
            await self.deployment.divert(self.frames.url)

    def close(self) -> None:
        for each in self.owned:
            each.close()

    async def _restore(self) -> None:
        if self.deployment and self.deployment.is_changed:
            for each in self.owned:  # the server takes back only an address that answers
                await each.revive()
            await self.deployment.restore(self.prefix)
