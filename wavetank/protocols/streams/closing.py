"""What the workload does once the faults have stopped, in the simulator or for real.

It reads every stream back, so that the checks know what was kept, and waits for each reader to
reach the tail. A wait that does not end raises `Stalled`.
"""

import asyncio
from collections.abc import Callable, Sequence
from urllib.parse import quote

from wavetank.protocols.streams.clients import Clients, Follower, is_final, pause
from wavetank.protocols.streams.recorder import describe
from wavetank.protocols.streams.requests import stream_of
from wavetank.protocols.underway import HARNESS
from wavetank.protocols.workload import Stalled
from wavetank.sim.plan import Step
from wavetank_model.streams.history import Exchange
from wavetank_model.verdict import Contrast

EXTREME_STREAM = "bytes-0"

_MOST_TRIES, _MOST_PAGES = 12, 1_000_000


class Closing:
    def __init__(
        self,
        clients: Clients,
        steps: Sequence[Step],
        patience: float,
        missing: frozenset[str] = frozenset(),
    ) -> None:
        """`missing` names the features that must not be used, since they are lacking."""
        self._clients = clients
        self._patience = patience
        self._missing = missing
        self._read_back: set[str] = set()
        self._streams = list(dict.fromkeys(map(stream_of, steps)))
        # A reader of a stream that was replaced may hold an offset that means nothing any more.
        self._replaceable = {
            stream_of(step) for step in steps if step.action == "delete" or "expiry" in step.details
        }

    async def read_everything(self) -> None:
        """Reads each stream back. Then each reader must reach the tail, and end at a close."""
        tails = {stream: await self.read_all(stream) for stream in self._streams}
        followers = self._clients.followers
        for follower in list(followers.values()):
            stream = stream_of(follower.step)
            if stream in self._replaceable and tails[stream] is not None:
                await _stop(follower)

        def lags(follower: Follower) -> bool:
            tail = tails[stream_of(follower.step)]
            return tail is not None and _is_before(getattr(follower.reader, "offset", tail), tail)

        await self._wait_for_none(
            lags,
            "A reader never reaches the tail.",
            lambda stream: f"to reach the end of {stream}, at offset {tails[stream]}",
        )
        for stream in dict.fromkeys(stream_of(each.step) for each in followers.values()):
            if not await self._closes(stream) and tails[stream] is not None:
                for follower in list(followers.values()):
                    if stream_of(follower.step) == stream:
                        await _stop(follower)
        await self._wait_for_none(
            lambda _: True,
            "A reader outlasts its stream.",
            lambda stream: f"to end, as {stream} is closed or gone",
        )

    async def delete_forks(self, linger: float) -> None:
        """A deleted stream that forks hold must go when they do."""
        if "delete" in self._missing:
            return
        if any([(await self._look_at(each)).status == 410 for each in self._streams]):
            await self.delete_everything()
            for wait in 0, linger:
                await asyncio.sleep(wait)
                for stream in self._streams:
                    await self._look_at(stream)

    async def try_extremes(self) -> None:
        """Any answer will do, but there must be one."""
        if not self._missing.isdisjoint({"ttl", "binary"}):
            return
        self._streams.append(EXTREME_STREAM)
        await self.ask("create", "PUT", EXTREME_STREAM, headers={"stream-ttl": str(2**64 - 1)})

    async def delete_everything(self) -> None:
        """An append that nobody has read by then could never be judged."""
        for stream in self._streams:
            if stream not in self._read_back:
                await self.read_all(stream)
        for stream in reversed(self._streams):
            await self.ask("delete", "DELETE", stream)

    async def await_end(self, stream: str) -> None:
        for tries in range(_MOST_TRIES + 4):
            answer = await self.ask("head", "HEAD", stream)
            if answer.status != 200 or answer.reply_headers.get("stream-closed") == "true":
                return
            await pause(tries)
        contrast = Contrast(f"{stream} to close, as its input has ended", "it is still open")
        raise Stalled("An agent never finishes.", contrast, answer.name)

    async def read_all(self, stream: str) -> str | None:
        self._read_back.add(stream)
        offset = "-1"
        for _ in range(_MOST_PAGES):
            answer = await self.ask("read", "GET", stream, f"offset={quote(offset, safe='')}")
            headers = answer.reply_headers
            if answer.status != 200:
                return None
            before, offset = offset, headers.get("stream-next-offset", offset)
            if "stream-up-to-date" in headers or offset == before:
                break
        return offset

    async def ask(
        self,
        action: str,
        method: str,
        stream: str,
        query: str = "",
        headers: dict[str, str] | None = None,
    ) -> Exchange:
        clients, step = self._clients, Step(HARNESS, 0, action, stream)
        clients.begin(step)
        for tries in range(_MOST_TRIES):
            answer = await clients.requests.send(HARNESS, method, stream, query, headers)
            if is_final(answer) and answer.complete:
                clients.end(step, describe(answer))
                return answer
            await pause(tries)
        raise unanswered(answer, _MOST_TRIES)

    async def _closes(self, stream: str) -> bool:
        """False if the server will not close the stream, so that nothing can end its readers."""
        if "close" in self._missing:
            return False
        answer = await self.ask("close", "POST", stream, headers={"stream-closed": "true"})
        return answer.is_served

    async def _look_at(self, stream: str) -> Exchange:
        if "head" in self._missing:
            return await self.ask("read", "GET", stream, "offset=-1")
        return await self.ask("head", "HEAD", stream)

    async def _wait_for_none(
        self, is_late: Callable[[Follower], bool], headline: str, due: Callable[[str], str]
    ) -> None:
        """`due` says what the reader of a stream had to do."""
        loop, wait = asyncio.get_running_loop(), 0.005
        deadline = loop.time() + self._patience
        while late := [each for each in self._clients.followers.values() if is_late(each)]:
            if loop.time() > deadline:
                step, offset = late[0].step, getattr(late[0].reader, "offset", "an unknown place")
                got = f"{step.client} still waits in {step.topic}, at offset {offset}"
                contrast = Contrast(f"{step.topic} {due(stream_of(step))}", got)
                raise Stalled(headline, contrast, step.topic)
            wait = min(2 * wait, self._patience / 10)
            await asyncio.sleep(wait)


def unanswered(last: Exchange, tries: int) -> Stalled:
    """Returns the stall to raise for a request that had no final answer in `tries` tries."""
    headline = "With no fault left, the server does not answer."
    if last.status:
        headline = f"With no fault left, every try of a {last.method} gets {last.status}."
    expected = f"an answer to {last.method} {last.path} once the faults had stopped"
    got = f"after {tries} tries, {last.name} still ends with: {describe(last)}"
    return Stalled(headline, Contrast(expected, got), last.name)


def _is_before(offset: object, tail: str) -> bool:
    """A reader may be past the tail, since an append that had no answer can land after a read."""
    return offset != tail and (
        offset in ("-1", "now") or not isinstance(offset, str) or offset < tail
    )


async def _stop(follower: Follower) -> None:
    if follower.task:
        follower.task.cancel()
        await asyncio.wait([follower.task])
