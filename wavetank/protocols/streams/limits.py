"""Finding out which of the `limits` that a server is given it really heeds.

A scenario cannot require a 413, say, of a server that ignores the limit on a body.
"""

import asyncio
from urllib.parse import quote

from wavetank.protocols.streams.detection import FIRST, Questions
from wavetank.protocols.streams.settings import Settings

TIGHT = Settings(
    page_bytes=40, body_bytes=2_000, live_readers=2, appends_per_second=4, long_poll_ms=1_000
)

# By need: the field of `wavetank_impl.streams.Limits`.
_FIELDS = {
    "paging": "page_bytes",
    "body-limit": "body_bytes",
    "rate-limit": "appends_per_second",
    "reader-limit": "readers",
    "poll-timeout": "long_poll_seconds",
    "compaction": "compact_bytes",
}
REFUSING = frozenset({"body-limit", "rate-limit", "reader-limit"})  # these give 413 or 429
REASONS = {need: f"the server was not seen to heed `limits.{_FIELDS[need]}`" for need in _FIELDS}


class LimitQuestions(Questions):
    """Asks a server that was given the limits `TIGHT` whether it heeds each of them."""

    async def unheeded(self, missing: frozenset[str]) -> set[str]:
        live = "sse" if "long-poll" in missing else "long-poll"
        heeds = {
            "paging": await self._pages(),
            "body-limit": await self._limits_a_body(),
            "rate-limit": await self._limits_appends(),
            "reader-limit": await self._limits_readers(live),
            "poll-timeout": await self._ends_a_poll(),
        }
        return {need for need, is_heeded in heeds.items() if not is_heeded}

    async def make_garbage(self) -> None:
        """Enough for a server to rewrite its log, if it ever does."""
        for _ in range(3):
            stream, _ = await self.create()
            await self.append(stream, _body_of(TIGHT.body_bytes // 2))
            await self.ask("DELETE", stream)
        await self.filled()

    async def _pages(self) -> bool:
        stream, _ = await self.create()
        for _ in range(3):
            await self.append(stream, _body_of(TIGHT.page_bytes))
        return "stream-up-to-date" not in (await self.read(stream)).reply_headers

    async def _limits_a_body(self) -> bool:
        stream, _ = await self.create()
        return (await self.append(stream, _body_of(2 * TIGHT.body_bytes))).status == 413

    async def _limits_appends(self) -> bool:
        stream, _ = await self.create()
        for _ in range(3 * TIGHT.appends_per_second):
            if (await self.ask_once("POST", stream, "", FIRST)).status == 429:
                return True
        return False

    async def _limits_readers(self, live: str) -> bool:
        stream, query = await self._at_the_tail(live)
        readers = [self.ask_once("GET", stream, query) for _ in range(TIGHT.live_readers + 1)]
        return any(answer.status == 429 for answer in await asyncio.gather(*readers))

    async def _ends_a_poll(self) -> bool:
        return (await self.ask("GET", *await self._at_the_tail("long-poll"))).status == 204

    async def _at_the_tail(self, live: str) -> tuple[str, str]:
        stream, _, tail = await self.filled()
        return stream, f"live={live}&offset={quote(tail, safe='')}"


def _body_of(size: int) -> bytes:
    return b'["%s"]' % (b"x" * size)
