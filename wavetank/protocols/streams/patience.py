"""Long-polls that wait long enough to show a real server that is slow to answer one.

The other live reads of a real round give up too soon for that. These wait only for what the
protocol wants at once, so a correct server loses almost no time.
"""

import asyncio
import math
from collections.abc import Sequence
from urllib.parse import quote

from wavetank.protocols.streams import payloads
from wavetank.protocols.streams.clients import Clients
from wavetank.protocols.streams.closing import Closing
from wavetank.protocols.streams.detection import offset_of
from wavetank.protocols.streams.features import kinds_left
from wavetank.protocols.streams.recorder import describe
from wavetank.protocols.underway import HARNESS
from wavetank.sim.plan import Step
from wavetank_model.streams.history import Exchange, Outage

_PARKING_SECONDS = 0.1  # for a long-poll to reach the server before what should wake it


class PatientPolls:
    def __init__(self, clients: Clients, missing: frozenset[str], prompt_seconds: float) -> None:
        self._clients, self._missing = clients, missing
        # A poll and the write that wakes it may each be late.
        self._patience = 2 * prompt_seconds + 1
        self._kind = kinds_left(missing)[0]
        self.stream = f"{self._kind}-patient"
        self._created: Exchange | None = None

    async def play(self) -> None:
        """A poll is woken by an append, another by a close, and a third meets the closed stream."""
        closing, stream = Closing(self._clients, [], 0), self.stream
        typed = {"content-type": payloads.CONTENT_TYPES[self._kind]}
        self._created = await closing.ask("create", "PUT", stream, headers=typed)
        body = payloads.body(stream, "patient", {})
        poll, appended = await self._wake(offset_of(self._created), "append", typed, body)
        if "close" not in self._missing and poll.left is None and appended.status in (200, 204):
            tail = offset_of(appended)
            await self._wake(tail, "close", {"stream-closed": "true"}, b"")
            await self._poll("closed", tail)
        await closing.read_all(stream)

    def note_undisturbed(self, history: Sequence[object]) -> None:
        """The server was up when it made the stream, so only a later outage can delay a poll."""
        if self._created is None:
            return
        outages = (each.start for each in history if isinstance(each, Outage))
        troubled_from = min((at for at in outages if at > self._created.start), default=math.inf)
        for each in history:
            if isinstance(each, Exchange) and each.start > self._created.end:
                each.undisturbed = each.last_heard < troubled_from

    async def _wake(
        self, offset: str, action: str, headers: dict[str, str], body: bytes
    ) -> tuple[Exchange, Exchange]:
        async with asyncio.TaskGroup() as group:
            poll = group.create_task(self._poll(f"before-{action}", offset))
            await asyncio.sleep(_PARKING_SECONDS)
            write = await self._send(
                Step(HARNESS, 0, action, self.stream), "POST", "", headers, body
            )
        return poll.result(), write

    async def _poll(self, name: str, offset: str) -> Exchange:
        query = f"live=long-poll&offset={quote(offset, safe='')}"
        return await self._send(Step("patient-poller", 0, "poll", name), "GET", query, {}, b"")

    async def _send(
        self, step: Step, method: str, query: str, headers: dict[str, str], body: bytes
    ) -> Exchange:
        """Once only, since a second try of an append would land twice."""
        clients = self._clients
        clients.begin(step)
        answer = await clients.requests.send(
            step.client, method, self.stream, query, headers, body, self._patience
        )
        clients.end(step, describe(answer))
        return answer
