"""The limits that a stream server sets on requests, on waiting, and on its own memory."""

import asyncio
import math
from dataclasses import dataclass

from wavetank_impl.asgi import Refusal


@dataclass(frozen=True)
class Limits:
    body_bytes: int = 16 * 1024 * 1024
    page_bytes: int = 1024 * 1024  # a page holds whole appends, and at least one
    readers: int = 1_024  # waiting on one stream
    appends_per_second: int | None = None  # to one stream
    long_poll_seconds: float = 30
    sse_seconds: float = 60
    compact_bytes: int = 64 * 1024  # less garbage than this is not worth rewriting the log for
    memory_bytes: int = 4 * 1024 * 1024  # of recent appends; older ones move to data files

    @property
    def span_bytes(self) -> int:
        """How much of a data file is read at once."""
        return min(max(self.memory_bytes // 16, 256), 256 * 1024)

    @property
    def piece_bytes(self) -> int:
        """How much of a page is sent at once, which is what a reader that stalls holds."""
        return min(max(self.memory_bytes // 128, 64), 32 * 1024)


def admit(admits_at: float, per_second: int, what: str) -> float:
    """A rate limit that allows a burst of one second's worth. Returns the next `admits_at`."""
    now = asyncio.get_running_loop().time()
    if admits_at > now:
        wait = str(math.ceil(admits_at - now))
        raise Refusal(429, f"at most {per_second:,} {what} a second", {"retry-after": wait})
    return max(admits_at, now - 1 + 1 / per_second) + 1 / per_second
