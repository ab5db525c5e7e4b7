"""The Python interface. `wavetank` exports all of it."""

import contextlib
import inspect
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from hypothesis import strategies as st
from msgspec.structs import replace

from wavetank.errors import BadInput
from wavetank.search import scenario as scenarios
from wavetank.search.campaign import Budget, Runs, Source, run_campaign
from wavetank.search.catalog import customize, select
from wavetank.search.failure import Failure, file_name
from wavetank.search.outcome import Found
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.search.shrink import Shrinker
from wavetank.search.summary import RunSummary, summarize
from wavetank.search.survey import Survey
from wavetank.search.text import replay_command
from wavetank.search.workers import fixed_hash_seed
from wavetank.sim.blame import Unsupported
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan
from wavetank.sim.watchdog import watching
from wavetank.systems.asgi import Asgi
from wavetank_impl.streams import StreamServer
from wavetank_model.history import Operation

_DEFAULT_FAULTS = {"delay": 0.05, "drop": 0.05, "duplicate": 0.05, "disconnect": 0.05}
_DEFAULT_FAULTS |= {"server-crash": 0.01}
_MOST_DRAWN_FAULTS = 5


class Violated(AssertionError):
    """Its message is the story and the command that replays it, or why nothing was proved."""


@dataclass
class Overrides:
    """What pytest's command line asks for."""

    seed: int = 0
    seeds: int | None = None
    out: Path = Path("reports/tests")


overrides = Overrides()


def check(
    scenario: str,
    *,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **subjects: Any,
) -> None:
    """Runs a scenario, a group or a file on `handlers`, `server`, `client` or `runtime`."""
    __tracebackhide__ = True
    chosen = _customized(scenario, settings, subjects)
    _hold(chosen, seeds, file_name("-".join([scenario, *chosen[0].document.subject.values()])))


def simulation(
    server: Callable[..., Any] = StreamServer,
    *,
    faults: Mapping[str, float] | None = None,
    seeds: int = 100,
) -> Callable[[Callable[[Any], Awaitable[None]]], Callable[[], None]]:
    """Makes `async def workload(sim)` a test, which runs it against an ASGI app under faults."""

    def decorate(workload: Callable[[Any], Awaitable[None]]) -> Callable[[], None]:
        def test() -> None:
            __tracebackhide__ = True
            rates = _DEFAULT_FAULTS if faults is None else dict(faults)
            table = {"workload": "custom", "faults": rates, "subject": {"test": _address(test)}}
            _hold([scenarios.check(test.__name__, test.__name__, table)], seeds, ".")

        for name in "__module__", "__name__", "__qualname__", "__doc__":
            setattr(test, name, getattr(workload, name))
        vars(test).update(workload=workload, system=Asgi(server))
        return test

    return decorate


@dataclass(frozen=True)
class Drawn:
    scenario: Scenario = field(repr=False)
    plan: Plan  # the places of its faults are patterns


def plans(
    scenario: str, *, settings: Mapping[str, Any] | None = None, **subjects: Any
) -> st.SearchStrategy[Drawn]:
    """Whole plans for `simulate`, which Hypothesis can shrink."""
    chosen, *others = _customized(scenario, settings, subjects)
    if others:
        raise BadInput(f"plans takes one scenario, and {scenario} is {1 + len(others)}")
    runner = Runner(chosen)
    kinds = [kind for kind in chosen.workload.faults if chosen.document.faults.get(kind.name)]

    @st.composite
    def drawn(draw: st.DrawFn) -> Drawn:
        seed = draw(st.integers(0, 2**20))
        every = runner.generate(Random(seed))
        steps = [step for step in every if draw(st.integers(0, 7))]
        faults = []
        for _ in range(draw(st.integers(0, _MOST_DRAWN_FAULTS)) if kinds and steps else 0):
            kind, step = draw(st.sampled_from(kinds)), draw(st.sampled_from(steps))
            nth, amount = draw(st.integers(1, 4)), draw(st.integers(kind.least, kind.most))
            faults.append(Fault(kind.name, f"{step.topic}: *", nth, amount))
        return Drawn(chosen, Plan(seed, steps, faults))

    return drawn()


def simulate(drawn: Drawn) -> Sequence[Operation]:
    """Runs one plan with every built-in check, and returns its history for checks of your own."""
    __tracebackhide__ = True
    plan, scenario = drawn.plan, drawn.scenario
    trial = Runner(scenario).run_plan(Plan(plan.seed, plan.steps, []), plan.faults)
    for violation in trial.findings.violations[:1]:
        failure = Failure.of(scenario, trial, violation.invariant)
        file = failure.write(overrides.out / file_name(scenario.name) / "drawn.json")
        raise Violated(f"{failure.render()}\n\n{replay_command(Found(failure, file, False))}")
    if trial.problem:
        raise Violated(f"INCONCLUSIVE {scenario.name}: {trial.problem}")
    return trial.findings.history


class _InProcess(Source):
    """So that breakpoints and coverage work."""

    def __init__(self) -> None:
        self.hash_seed = fixed_hash_seed()

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            with watching():
                yield
        except Unsupported as error:
            raise BadInput(str(error)) from None

    def survey(self, scenario: Scenario) -> Survey:
        with self._watched():
            return Runner(scenario).survey()

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        with self._watched():
            runner = Runner(scenario)
        for seed in seeds:
            with self._watched():
                run = summarize(runner, seed)
            yield run

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        assert run.plan
        with self._watched():
            runner = Runner(scenario)
            if (trial := runner.run_plan(run.plan)).violation(invariant):
                shrinker = Shrinker(runner, trial, invariant)
                try:
                    shrinker.shrink()
                finally:
                    failure = Failure.of(scenario, shrinker.best, invariant)
                    keep(replace(failure, hash_seed=self.hash_seed))


def _hold(chosen: list[Scenario], seeds: int | None, folder: str) -> None:
    __tracebackhide__ = True
    budget, out = Budget(overrides.seed, overrides.seeds or seeds), overrides.out / folder
    campaign = run_campaign(chosen, budget, out, source=_InProcess())
    campaign.save(out)
    if campaign.interrupted:
        raise KeyboardInterrupt
    found = [each for each in campaign.found if not each.expected]
    problems = [f"{each.failure.render()}\n\n{replay_command(each)}" for each in found]
    for result in campaign.results:
        name = result.scenario.name
        problems += [f"FAIL {name}: {rule} was expected to break" for rule in result.absent]
        problems += [f"INCONCLUSIVE {name}: {doubt}" for doubt in result.doubts]
    if problems:
        raise Violated("\n\n".join(problems))


def _customized(
    scenario: str, settings: Mapping[str, Any] | None, subjects: Mapping[str, Any]
) -> list[Scenario]:
    names = {role: s if isinstance(s, str) else _address(s) for role, s in subjects.items()}
    chosen = customize(select([scenario]), names)
    return [s.with_changes(settings=s.document.settings | dict(settings or {})) for s in chosen]


def _address(subject: Any) -> str:
    """A failure file names its code, so the code must be found again by name."""
    home = inspect.getmodule(subject) if callable(subject) else None
    for module in filter(None, (home, *reversed(list(sys.modules.values())))):
        file = getattr(module, "__file__", None)
        for name, value in vars(module).items() if file else ():
            if value is subject and file:
                is_local = Path(file).is_relative_to(Path.cwd()) and "site-packages" not in file
                is_named = not is_local and module.__name__ != "__main__"
                return f"{module.__name__ if is_named else os.path.relpath(file)}:{name}"
    raise BadInput(f"{subject!r} must be defined at the top of a module, so that a replay finds it")
