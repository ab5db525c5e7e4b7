"""A *rehearsal*: a run of a test with some requests left out, to learn whether they matter.

The test's code cannot be cut, so a request that is left out is answered with the reply that it had
in an earlier run, after as long as it took then. No such run is ever reported or replayed.
"""

import asyncio
import copy
import random
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from wavetank.protocols.custom.systems import CLIENT
from wavetank.sim.plan import Step
from wavetank_model.history import Call
from wavetank_model.streams.history import Exchange


@dataclass(eq=False)
class Sent:
    """One request: `POST /orders #2`, or for a call to a node, `put primary #2`."""

    action: str
    target: str
    number: int
    at_ms: int
    content: Hashable  # all that it says
    operation: Exchange | Call | None = None  # once it has ended

    # In a rehearsal: how many with the same content came before, and where `random` was at its end.
    repeats: int = 0
    random_state: Any = None

    @property
    def step(self) -> Step:
        return Step(CLIENT, self.at_ms, self.action, f"{self.target} #{self.number}")

    @property
    def topic(self) -> str:
        return self.step.topic

    @property
    def key(self) -> Hashable:
        """Identifies the request in a run with other faults, where retries change its number."""
        return self.content, self.repeats

    @property
    def reply(self) -> object:
        if isinstance(self.operation, Exchange):
            return self.operation.status, self.operation.reply
        return self.operation and (self.operation.outcome, self.operation.result)

    @property
    def has_succeeded(self) -> bool:
        if self.operation is None or self.operation.outcome != "ok":
            return False
        return isinstance(self.operation, Call) or self.operation.complete


class Rehearsal:
    def __init__(self, left_out: Iterable[Sent] = ()) -> None:
        self.sent: list[Sent] = []
        self._left_out = {each.key: each for each in left_out}
        self._seen: Counter[Hashable] = Counter()

    def begin(self, sent: Sent) -> "Canned | None":
        """Returns what answers the request, if it is left out."""
        sent.repeats = self._seen[sent.content]
        self._seen[sent.content] += 1
        self.sent.append(sent)
        earlier = self._left_out.get(sent.key)
        return Canned(earlier) if earlier else None

    def end(self, sent: Sent) -> None:
        sent.random_state = random.getstate()


class Canned:
    """Stands for the system, and then for its response, in a request that succeeded before."""

    def __init__(self, earlier: Sent) -> None:
        self._operation: Any = earlier.operation
        self._random_state = earlier.random_state

    async def call(self, *_: Any, **__: Any) -> Any:
        await self._take_its_time()
        return copy.deepcopy(self._operation.result)

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> "Canned":
        await self._take_its_time()
        self.status: int = self._operation.status
        self.headers: dict[str, str] = self._operation.reply_headers
        self._body: bytes = self._operation.reply
        return self

    async def read(self) -> bytes:
        body, self._body = self._body, b""
        return body

    async def aclose(self) -> None:
        pass

    async def _take_its_time(self) -> None:
        await asyncio.sleep(self._operation.end - self._operation.start)
        random.setstate(self._random_state)  # or later replies would have other random ids
