"""The base class of every workload, which is all that the driver knows of a protocol."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from random import Random
from typing import Any, ClassVar, NamedTuple

import msgspec

from wavetank.protocols.underway import HARNESS, Underway
from wavetank.sim.plan import Step
from wavetank.sim.stage import Stage
from wavetank.sim.trace import current_topic
from wavetank.systems import factories
from wavetank.systems.system import System
from wavetank_model.check import Check, Judgement
from wavetank_model.general import ASSERTION, CALLS_END, Assertions, Ends, Stall
from wavetank_model.history import Call
from wavetank_model.verdict import Contrast, Violation, quote

Series = dict[str, list[dict[str, Any]]]  # tables, by name

# `call(function, *arguments)` returns `function(settings, subjects, *arguments)`, as another
# process computes it, which has another hash seed.
Elsewhere = Callable[..., Any]


class Mark(NamedTuple):
    """A situation that a scenario may require some run to reach."""

    summary: str
    needs: tuple[str, ...] = ()


class Reach(msgspec.Struct):
    """What became of the calls of one handler, in one run or in many."""

    calls: int = 0
    successes: int = 0
    is_public: bool = False  # clients call it, so it must be reached
    error: str = ""  # the message of one call that did not succeed
    doubt: str = ""  # why it cannot be said to keep the rules

    def add(self, other: "Reach") -> None:
        self.calls += other.calls
        self.successes += other.successes
        self.is_public |= other.is_public
        self.error, self.doubt = self.error or other.error, self.doubt or other.doubt


class Enough(Exception):
    """For `World.abort`: the run ends here, and is judged as it stands."""


class Stalled(Exception):
    """Ends a run in which something that must happen does not."""

    def __init__(self, headline: str, evidence: Contrast, topic: str) -> None:
        self.headline, self.evidence, self.topic = headline, evidence, topic

    @classmethod
    def in_step(cls, step: Step, headline: str = "A call never ends.") -> "Stalled":
        expected = f"{step.topic} to end once the faults had stopped"
        contrast = Contrast(expected, f"no answer: {step.client} waits for {step.topic}")
        return cls(headline, contrast, step.topic)


class Workload:
    """What clients do. Each run has an instance of its own.

    A subclass says which system it `talks_to` and which `checks` judge it, draws its `steps`, and
    can `perform` each. The history is then written for it.
    """

    talks_to: ClassVar[type[System]]
    checks: ClassVar[tuple[Check, ...]] = ()
    defaults: ClassVar[Any] = {}  # the settings that a scenario can change: a dict, or a Struct
    marks: ClassVar[Mapping[str, Mark]] = {}
    exposes: ClassVar[tuple[str, ...]] = ()  # the attributes that checks may see

    # By role ("handlers"): the code under test that has a short name. The first is the default.
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    general_checks: ClassVar[tuple[Check, ...]] = (Ends(CALLS_END), Assertions(ASSERTION))

    # Whether any exception that ends a run breaks `assertion`, or only a failed assertion does.
    fails_on_any_exception: ClassVar[bool] = False

    # Faults go on for this long after the last step is due, unless everything has ended by then.
    fault_seconds: float = 60

    # While a failure is shrunk, `finish` may leave out what takes long. If the failure needs that,
    # it is shrunk with no hurry.
    is_hurried: bool = False

    system: Any
    world: Stage
    plan: list[Step]

    def __init__(self, settings: Any, subjects: Mapping[str, Any]) -> None:
        self.settings = settings
        self.code = subjects  # by role
        self.history: list[Any] = []
        self.stall: Stall | None = None
        self.failed_assertions: list[Violation] = []
        self.undecided: list[str] = []  # why this run proves nothing, if so
        self.notes: list[str] = []

    @classmethod
    def all_checks(cls) -> tuple[Check, ...]:
        return (*cls.checks, *cls.general_checks)

    @classmethod
    def variant(cls, settings: Any) -> type["Workload"]:
        """The subclass that these settings ask for."""
        return cls

    @classmethod
    def system_for(cls, settings: Any, subjects: Mapping[str, Any]) -> System:
        """A new system, which is given the settings and the code under test if it names them."""
        kind: type[System] = subjects.get("system", cls.talks_to)
        return factories.build(kind, settings=settings, **subjects)

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        """What is wrong with this as the code under test, if anything."""
        is_system = isinstance(subject, type) and issubclass(subject, System)
        return None if is_system else "it is not a subclass of wavetank.System"

    def lacks(self) -> dict[str, str]:
        """What the code lacks, each with the reason, as in `System.lacks`.

        This one is for what only a client can find out, or what the settings decide.
        """
        return {}

    def left_out(self) -> tuple[str, ...]:
        """Why some kinds of step will not be played."""
        return ()

    def steps(self, random: Random) -> Iterable[Step]:
        """Draws what the clients do in one run."""
        raise NotImplementedError

    def opening(self, steps: list[Step], random: Random) -> list[Step]:
        """What must come before steps that were written by hand, so that they test something."""
        return []

    def bind(self, system: Any, plan: list[Step]) -> None:
        """Called before the run, whose system has not started yet."""
        self.system, self.world, self.plan = system, system.world, plan
        self.underway = Underway(self.world)

    def scripts(self) -> dict[str, list[Step]]:
        """The steps of each client."""
        scripts: dict[str, list[Step]] = {}
        for step in self.plan:
            scripts.setdefault(step.client, []).append(step)
        return scripts

    def may_outlast_faults(self, step: Step) -> bool:
        """Whether the step may wait for something that only `finish` brings about."""
        return False

    async def prepare(self) -> None:
        """What happens before the faults begin."""

    async def perform(self, step: Step) -> Any:
        """Returns the result. An `OSError`, such as a timeout, leaves the outcome unknown."""
        raise NotImplementedError

    async def finish(self) -> None:
        """What happens once the faults have stopped, and every step has ended."""

    async def play(self, step: Step) -> Any:
        """Performs a step, and writes it into the trace and the history."""
        current_topic.set(step.topic)
        self.underway.begin(step)
        call = Call(name=step.topic, start=self.world.stamp(), client=step.client)
        call.action, call.details = step.action, step.details
        self.history.append(call)
        try:
            call.result = await self.perform(step)
        except OSError as error:
            if self.world.escapes:
                self.world.escapes.add_hidden_by(error)
            self.underway.end(step, str(error) or "no answer")
        else:
            call.end, call.outcome = self.world.stamp(), "ok"
            self.underway.end(step, "ok" if call.result is None else f"gets {quote(call.result)}")
        return call.result

    async def do(self, action: str, **details: Any) -> Any:
        """In `prepare` or `finish`: plays one more step, and returns its result."""
        number = 1 + sum(getattr(each, "client", "") == HARNESS for each in self.history)
        step = Step(HARNESS, 0, action, f"h{number}", details)
        try:
            async with asyncio.timeout(self.world.patience_seconds):
                return await self.play(step)
        except TimeoutError:
            raise Stalled.in_step(step) from None

    def conclude(self) -> None:
        """Called before the checks, also after a stall: the last chance to note marks."""

    def reach(self) -> dict[str, Reach]:
        """What became of the calls of each handler, if the workload found the handlers itself."""
        return {}

    def after_the_run(self, judgement: Judgement, call_elsewhere: Elsewhere) -> None:
        """Called outside the simulation, to add what only another process can show."""

    def series(self) -> Series:
        """Tables of this run for the report's figures. Few runs are asked for them."""
        return {}
