"""Filling real conversations with no fault, so that the rounds meet an offload.

Nothing outside tells when handlers offload. So a *scout* conversation is filled until a view of it
names the archive, and on to just short of its next offload. A second one can then be filled to
just short of the first.
"""

import asyncio
import math
import time
from typing import Any

import msgspec

from wavetank.protocols.offload.clients import decode_view
from wavetank.systems.live.ingress import RealIngress
from wavetank_model.offload.contract import View

_WRITERS = 8  # enough that the object's queue is never empty
_APPENDS_BETWEEN_VIEWS = 12

# An offload's commit waits behind the queued appends, and is seen at the next view. So the append
# that set it off lies up to this many back, which is less than a round appends.
_LEAD = 32

_LAST_OFFLOAD_SECONDS = 1  # for an offload that the last append has set off
_TOP_UP_SHARE = 0.7  # of the time; after it, what is left is better spent on rounds

_TURN_OFF = "--prefill 0 tests the handlers without an offload"


class NoOffload(Exception):
    """The text says why, and what to change."""


class Prefill:
    """Fills one conversation on a real deployment, and watches its views for offloads."""

    def __init__(self, ingress: RealIngress, key: str) -> None:
        self.key = key
        self.messages: list[str] = []  # each was acknowledged
        self._ingress = ingress
        self._sent = 0
        self._cold = 0  # the messages in the archive, at the last offload that a view showed
        self._length_then = 0

    async def past_first_offload(self, most: int, seconds: float) -> int:
        """Stops just short of the second. Returns a length that is just short of the first."""
        tops_up_until = time.monotonic() + _TOP_UP_SHARE * seconds
        try:
            async with asyncio.timeout(seconds):
                await self._look()
                await self.up_to(most)
                if not self._cold:
                    await asyncio.sleep(_LAST_OFFLOAD_SECONDS)
                    await self._look()
                short_of_first = self._length_then - _LEAD
                # The next is due when as many messages have come as that one took away.
                await self.up_to(min(most, short_of_first + self._cold), tops_up_until)
        except TimeoutError:
            raise NoOffload(
                f"the time allowed only {len(self.messages):,} appends, too few to prefill up "
                "to an offload; give more --time, or make the handlers offload sooner"
            ) from None
        if not self._cold:
            raise NoOffload(
                f"no view showed an offload in {most:,} appends; raise --prefill, or make the "
                f"handlers offload sooner; {_TURN_OFF}"
            )
        return max(0, short_of_first)

    async def up_to(self, length: int, until: float = math.inf) -> None:
        """Appends until the conversation has `length` messages.

        It stops sooner if a view shows an offload, or at `until` on the monotonic clock.
        """
        cold = self._cold

        async def write() -> None:
            while self._sent < length and self._cold == cold and time.monotonic() < until:
                self._sent += 1
                message = f"m{self._sent}"
                await self._call("append", message)
                self.messages.append(message)
                if len(self.messages) % _APPENDS_BETWEEN_VIEWS == 0:
                    await self._look()

        try:
            async with asyncio.TaskGroup() as writers:
                for _ in range(_WRITERS):
                    writers.create_task(write())
        except* NoOffload as failures:
            raise failures.exceptions[0] from None

    async def _look(self) -> None:
        try:
            view: View | list[Any] = decode_view(await self._call("history"))
        except msgspec.DecodeError as error:
            raise NoOffload(f"in the prefill, history answers with no view: {error}") from None
        if isinstance(view, list):
            raise NoOffload(f"history answers with a list, which shows no offload; {_TURN_OFF}")
        # One message more may be no offload, but the end of a torn view.
        if view.archive and view.archive.message_count > self._cold + 1:
            self._cold = view.archive.message_count
            self._length_then = self._cold + len(view.recent)

    async def _call(self, handler: str, message: str | None = None) -> bytes:
        """Returns the body of the handler's answer, or raises `NoOffload` if that is an error.

        It tries until it has an answer, so its caller must bound the time.
        """
        body = msgspec.json.encode(message) if message else b""
        while not (reply := await self._ingress.request_directly(handler, self.key, body, message)):
            await asyncio.sleep(0.1)
        if reply.status != 200:
            text = reply.body[:200].decode(errors="replace")
            raise NoOffload(f"in the prefill, {handler} answers {reply.status} {text}")
        return reply.body
