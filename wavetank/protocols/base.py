"""What the search needs to know about a protocol."""

import asyncio
import inspect
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, ClassVar, Generic, TypeVar

from wavetank.sim.clock import SECOND
from wavetank.sim.faults import FaultKind
from wavetank.sim.plan import Step
from wavetank.sim.world import World
from wavetank_model.history import Operation
from wavetank_model.verdict import Invariant, Violation

S = TypeVar("S")

Series = dict[str, list[dict[str, Any]]]  # tables, by name

# Longer than any fault lasts, and than several of the longest retry intervals after it.
PATIENCE_SECONDS = 1_800


@dataclass
class Findings:
    history: Sequence[Operation]
    violations: list[Violation]
    notes: list[str] = field(default_factory=list)
    undecided: list[str] = field(default_factory=list)
    series: Callable[[], Series] = dict  # for the reports, and computed for few runs


class Workload(ABC, Generic[S]):
    name: ClassVar[str]
    settings: type[S]
    faults: ClassVar[tuple[FaultKind, ...]]
    marks: ClassVar[Mapping[str, str]]
    invariants: ClassVar[tuple[Invariant, ...]]
    # By role ("handlers"): the built-in code under test. The first of each is the default.
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]]

    @abstractmethod
    def check_subject(self, role: str, subject: Any) -> str | None:
        """What is wrong with this as the code under test, if anything."""

    @abstractmethod
    def generate(self, settings: S, random: Random) -> list[Step]: ...

    @abstractmethod
    def simulate(
        self, world: World, settings: S, subjects: Mapping[str, Any], steps: list[Step]
    ) -> Findings: ...

    def not_checked(self, settings: S, subjects: Mapping[str, Any]) -> list[str]:
        """The invariants, marks and faults that cannot apply."""
        return []


class Stamps:
    """Times for a history. No two are equal, so that "before" is never in doubt."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._last = -math.inf

    def __call__(self) -> float:
        now = self._clock()
        self._last = now if now > self._last else self._last + 1e-9
        return self._last


def by_client(steps: Iterable[Step]) -> dict[str, list[Step]]:
    scripts: defaultdict[str, list[Step]] = defaultdict(list)
    for step in steps:
        scripts[step.client].append(step)
    return scripts


async def follow(steps: Iterable[Step], perform: Callable[[Step], Awaitable[object]]) -> None:
    loop = asyncio.get_running_loop()
    began = loop.time()
    for step in steps:
        if (early := began + step.at_ms / 1000 - loop.time()) > 1e-7:
            await asyncio.sleep(early)
        await perform(step)


def check_arguments(factory: Callable[..., Any], offered: Iterable[str]) -> str | None:
    """What is wrong with calling a user's factory with those of the offers that it names."""
    signature = inspect.signature(factory)
    try:
        signature.bind(**dict.fromkeys(signature.parameters.keys() & offered))
    except TypeError as error:
        return f"{error}; it can be given only {', '.join(sorted(offered))}"
    return None


async def wait_until(world: World, condition: Callable[[], bool], seconds: float) -> bool:
    """Polls in simulated time until every fault has worn off and the condition holds."""
    clock = world.clock
    deadline_us, pause = clock.now_us + seconds * SECOND, 0.02
    while clock.now_us < world.quiet_at_us or not condition():
        if clock.now_us >= deadline_us:
            return False
        await asyncio.sleep(
            max(pause, (min(world.quiet_at_us, deadline_us) - clock.now_us) / SECOND)
        )
        pause = min(2 * pause, 60)
    return True
