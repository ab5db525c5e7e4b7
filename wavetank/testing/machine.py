"""A Hypothesis state machine whose rules call a simulated system, and strike it with faults.

Hypothesis draws between rules, when the run stands still and nothing is patched. A rule that is an
`async def` then moves the run on until that rule has ended.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, ClassVar, cast

import hypothesis
from hypothesis import stateful
from hypothesis import strategies as st
from hypothesis.control import current_build_context, currently_in_test_context
from hypothesis.core import encode_failure

from wavetank.errors import BadInput
from wavetank.protocols.assertions import violation_of
from wavetank.protocols.custom.systems import Named, check_system
from wavetank.protocols.custom.workload import Simulation, Test
from wavetank.search.runner import Runner
from wavetank.search.trial import Trial
from wavetank.sim.faults import FaultKind
from wavetank.sim.world import Unfinished
from wavetank.testing import replaying
from wavetank.testing.context import context
from wavetank.testing.naming import InHand, scenario_of_test
from wavetank.testing.reporting import Violated, is_the_tests_failure, tell_of_example
from wavetank.testing.session import Session
from wavetank.testing.watched import watched
from wavetank_impl.streams import StreamServer
from wavetank_model.verdict import Violation

_MOST_SKIPPED = 4
_LONGEST_WAIT_MS = 120_000


class Machine(stateful.RuleBasedStateMachine):
    """A subclass names its `system`. Its rules and invariants may be async, and use `self.sim`.

    Each kind in `faults` gets a rule, such as `strike_drop`. A subclass that has an `__init__` or
    a `teardown` must call this class's.
    """

    system: ClassVar[Named] = StreamServer
    faults: ClassVar[Collection[str] | None] = None  # None: the default ones that it can take

    _scenario: ClassVar[InHand]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        check_system(cls.system)
        rates = None if cls.faults is None else dict.fromkeys(cls.faults, 1.0)
        cls._scenario = scenario_of_test(cls.__name__, None, Test(_nothing, cls.system), rates)
        for kind in cls._scenario.workload.faults:
            if kind.name in cls._scenario.document.faults:
                rule = _rule_for(kind)
                setattr(cls, rule.__name__, rule)
        for base in cls.__mro__:
            for member in vars(base).values():
                _run_in_simulation(member)
        saved = replaying.saved_for(cls.__name__)
        if saved and saved.origin and saved.origin.example:
            version, blob = saved.origin.example
            hypothesis.reproduce_failure(version, blob.encode())(cls)

    def __init__(self) -> None:
        __tracebackhide__ = True
        super().__init__()
        cls = type(self)
        self._kinds = _kinds_that_can_strike(cls)
        self._tally = _Tally(cls.__name__, set(cls.faults or ()))
        if context.test:
            self._tally = cast(_Tally, context.test.doubts.setdefault(cls, self._tally))
        saved = replaying.saved_for(cls.__name__)
        self._session = Session(cls.system, saved.plan.faults if saved else ())
        self.sim: Simulation = self._session.sim

    @stateful.rule(milliseconds=st.integers(1, _LONGEST_WAIT_MS))  # type: ignore[arg-type]
    async def let_time_pass(self, milliseconds: int) -> None:
        await self._session.pass_time(milliseconds)

    def teardown(self) -> None:
        """Judges the run. If a rule or an invariant has failed, its exception gets the story."""
        __tracebackhide__ = True
        with contextlib.closing(self._session):
            if error := sys.exception():
                self._add_story(error)
                return
            try:
                trial = self._session.finish()
            except Exception as error:
                self._add_story(error)
                raise
            self._judge(trial)

    def _add_story(self, error: BaseException) -> None:
        self._tally.has_failed |= isinstance(error, Violated | BadInput)
        if is_the_tests_failure(error):
            world = self._session.world
            assert world.escapes
            violation = violation_of(world.escapes.now(error), world.events, world.escapes.home)
            error.add_note(f"\n{self._story(self._session.so_far(), violation)}\n")

    def _judge(self, trial: Trial) -> None:
        __tracebackhide__ = True
        if trial.findings.violations:
            raise Violated(self._story(trial, trial.findings.violations[0]))
        if trial.problem:
            raise Violated(f"INCONCLUSIVE {self._scenario.name}: {trial.problem}")
        if saved := replaying.saved_for(self._scenario.name):
            replaying.judge(saved, self._scenario, trial)
        self._tally.add(trial)

    def _story(self, trial: Trial, violation: Violation) -> str:
        """The text for a violation: its whole story, saved, or only its headline.

        Only the example that Hypothesis has shrunk, and now reports, gets the whole story.
        """
        self._tally.has_failed = True
        if not (currently_in_test_context() and current_build_context().is_final):
            return violation.headline
        # The last choice means "no more rules". A replay gets that far once the code is repaired.
        blob = encode_failure((*current_build_context().data.choices, True)).decode()
        return tell_of_example(self._scenario, trial, violation, (hypothesis.__version__, blob))


@dataclass
class _Tally:
    """What all the examples of a machine have not done, which the plugin asks at their end."""

    name: str
    unstruck: set[str]
    has_succeeded: bool = False
    has_failed: bool = False

    def add(self, trial: Trial) -> None:
        self.unstruck -= {fault.kind for fault in trial.plan.faults}
        self.has_succeeded |= any(each.outcome == "ok" for each in trial.findings.history)

    def __call__(self) -> list[str]:
        doubts = []
        if not self.has_succeeded:
            doubts.append("no operation succeeded")
        if self.unstruck:
            doubts.append(f"{', '.join(sorted(self.unstruck))} never struck; try more examples")
        return [] if self.has_failed else [f"INCONCLUSIVE {self.name}: {each}" for each in doubts]


async def _nothing(sim: Simulation) -> None:
    pass


@functools.cache
def _kinds_that_can_strike(cls: type[Machine]) -> frozenset[str]:
    __tracebackhide__ = True
    with watched():
        reasons = Runner(cls._scenario).survey().not_checked
    for name in cls.faults or ():
        if name in reasons:
            raise Violated(f"INCONCLUSIVE {cls.__name__}: cannot strike: {name} ({reasons[name]})")
    return frozenset(cls._scenario.document.faults) - reasons.keys()


def _rule_for(kind: FaultKind) -> Callable[..., Any]:
    async def strike(self: Machine, skip: int, amount: int = 0) -> None:
        await self._session.strike(kind, amount, skip)

    def can_strike(self: Machine) -> bool:
        return kind.name in self._kinds

    strike.__name__ = strike.__qualname__ = f"strike_{kind.name.replace('-', '_')}"
    drawn: dict[str, Any] = {"skip": st.integers(0, _MOST_SKIPPED)}
    if kind.most:
        drawn["amount"] = st.integers(kind.least, kind.most)
    declare: Any = stateful.rule(**drawn)
    rule: Callable[..., Any] = stateful.precondition(can_strike)(declare(strike))
    return rule


def _run_in_simulation(member: Any) -> None:
    """If this member is an async rule or invariant, makes it run in the simulation.

    Hypothesis calls a rule and awaits nothing, so a plain function must take its place.
    """
    for marker in stateful.RULE_MARKER, stateful.INITIALIZE_RULE_MARKER, stateful.INVARIANT_MARKER:
        declared = getattr(member, marker, None) if inspect.isfunction(member) else None
        if declared and inspect.iscoroutinefunction(declared.function):
            plain = _as_plain(declared.function, is_invariant=marker == stateful.INVARIANT_MARKER)
            object.__setattr__(declared, "function", plain)


def _as_plain(function: Callable[..., Any], is_invariant: bool) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(self: Machine, **arguments: Any) -> Any:
        __tracebackhide__ = True
        if any(isinstance(each, st.DataObject) for each in arguments.values()):
            raise BadInput(
                f"{function.__name__} cannot draw from `st.data()` inside the simulation; "
                "give each value a strategy in `@rule`, or draw it in a rule that is not async"
            )
        session, coroutine = self._session, function(self, **arguments)
        try:
            return session.run(session.look(coroutine) if is_invariant else coroutine)
        except Unfinished:
            raise Violated(f"INCONCLUSIVE {function.__qualname__} does not end") from None

    return run
