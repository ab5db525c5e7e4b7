"""What every run has, simulated or real: a clock, a chooser, a trace, and clients.

`World` is the simulated stage. A workload that uses only `Stage` can also run against a real
server.
"""

import asyncio
import contextlib
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from wavetank.sim.choices import Chooser
from wavetank.sim.clock import SECOND
from wavetank.sim.escapes import Escapes
from wavetank.sim.explaining import names_in, short_value
from wavetank.sim.faults import Fault
from wavetank.sim.happenings import AnyHappening, Struck
from wavetank.sim.trace import Trace

T = TypeVar("T")


class Stage(ABC):
    # How long to wait for what should end. In the simulator, this is longer than any fault
    # lasts, and than several of the longest retry intervals after it.
    patience_seconds: float = 1_800
    longest_poll_seconds: float = 60
    explains: bool = False  # whether events get their code and values; see `explaining`

    def __init__(self, chooser: Chooser, seed: int) -> None:
        self.seed = seed
        self.chooser = chooser
        self.trace = Trace()
        self.events = self.trace.events
        self.fired: list[Fault] = []
        self.first_fault_at = math.inf  # in seconds
        self.marks: set[str] = set()
        self.quiet_at_us = 0  # when the last fault injected so far wears off
        self.escapes: Escapes | None = None  # if the run is judged by its assertions
        self._last_stamp = -math.inf

    @property
    @abstractmethod
    def now_us(self) -> int: ...

    @abstractmethod
    def spawn(self, client: str, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a client."""

    def stamp(self) -> float:
        """The time for a history, in seconds. No two are equal, so "before" is never in doubt."""
        now = self.now_us / SECOND
        self._last_stamp = now if now > self._last_stamp else self._last_stamp + 1e-9
        if self.explains and self.events:
            self.events[-1].seen_at = self._last_stamp
        return self._last_stamp

    def record(self, node: str, topic: str, what: AnyHappening) -> None:
        self.trace.add(self.now_us, node, topic, what)

    def explain(self, code: str, written: bytes = b"", value: str = "") -> None:
        """Adds to the latest event what only a story needs."""
        event = self.events[-1]
        event.code, event.holds = code, names_in(written)
        event.value = value or short_value(written)

    def explain_arrival(self, request: object) -> None:
        self.events[-1].request = zlib.crc32(ascii(request).encode())

    def inject(
        self, fault: Fault, node: str, topic: str, text: str, stops_node: bool = False
    ) -> None:
        """Records that a chosen fault took effect, which makes it part of the plan."""
        self.fired.append(fault)
        self.first_fault_at = min(self.first_fault_at, self.now_us / SECOND)
        self.trace.add(self.now_us, node, topic, Struck(text, fault.kind, stops_node))

    def calm(self) -> None:
        self.chooser.active = False

    @contextlib.contextmanager
    def no_faults(self) -> Iterator[None]:
        was_active, self.chooser.active = self.chooser.active, False
        try:
            yield
        finally:
            self.chooser.active = was_active

    async def wait_until(self, condition: Callable[[], bool], seconds: float | None = None) -> bool:
        """Polls until every fault has worn off and the condition holds. False if time ran out."""
        deadline_us = self.now_us + (self.patience_seconds if seconds is None else seconds) * SECOND
        pause = 0.02
        while self.now_us < self.quiet_at_us or not condition():
            if self.now_us >= deadline_us:
                return False
            until_quiet = (min(self.quiet_at_us, deadline_us) - self.now_us) / SECOND
            await asyncio.sleep(max(pause, until_quiet))
            pause = min(2 * pause, self.longest_poll_seconds)
        return True
