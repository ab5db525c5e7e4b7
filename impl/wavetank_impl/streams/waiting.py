"""Lets a task, such as a live read, wait until something changes."""

import asyncio


class Waiters:
    """Unlike an `asyncio.Event`, it has no state: a wake reaches those who wait at that moment."""

    def __init__(self) -> None:
        self._futures: dict[asyncio.Future[None], None] = {}

    def wake(self) -> None:
        for future in self._futures:
            if not future.done():
                future.set_result(None)

    async def wait(self, seconds: float | None = None) -> None:
        """Returns at the next wake, or after this long."""
        future = asyncio.get_running_loop().create_future()
        self._futures[future] = None
        try:
            await asyncio.wait((future,), timeout=seconds)
        finally:
            del self._futures[future]
