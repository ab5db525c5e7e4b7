"""Running one seed, or one plan. A runner imports the code under test, so it lives in a worker."""

import contextlib
import copy
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import Any

from wavetank.drive import Findings, simulate
from wavetank.errors import BadInput
from wavetank.protocols.workload import Workload
from wavetank.search import workers
from wavetank.search.outline import load_workload
from wavetank.search.scenario import Scenario
from wavetank.search.strategies import STRATEGIES
from wavetank.search.strategies.base import BLOCK
from wavetank.search.strategies.steering import HasPlaces
from wavetank.search.survey import Survey, survey_of
from wavetank.search.trial import Trial
from wavetank.sim.ambient import Unsupported
from wavetank.sim.choices import Chooser
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan, Step
from wavetank.sim.scratch import private_directory
from wavetank.sim.world import Unfinished, World
from wavetank.systems.system import System

_STEP_BOUND, _STEP_BOUND_PER_OPERATION = 500_000, 1_000


class Runner:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.subjects = scenario.load_subjects()
        self.is_hurried = False  # see `Workload.is_hurried`
        self._settings = scenario.settings
        self._declared = load_workload(scenario.document.workload)
        self._workload_type = self._declared.variant(self._settings)
        self._strategy = STRATEGIES[scenario.document.strategy](self)

    def survey(self) -> Survey:
        """Starts the code under test with no fault, and returns what it has and lacks."""
        with _as_bad_input():
            system, workload = self._new_pair()
            workload.lacks()  # it may probe in a world of its own, and worlds do not nest

            async def look() -> Survey:
                await system.boot()
                about = self.scenario.document.about
                return survey_of(system, workload, self._declared.talks_to, about)

            system.world = World()
            workload.bind(system, [])
            with private_directory():
                return system.world.run(look())

    def generate(self, random: Random) -> list[Step]:
        with _as_bad_input():
            steps = list(self._new_workload().steps(random))
            topics = Counter(step.topic for step in steps)
        if len(topics) < len(steps):  # faults and witnesses are addressed by these
            repeated = topics.most_common(1)[0][0]
            raise BadInput(f"the workload makes two steps `{repeated}`; give each its own name")
        return steps

    def places(self, steps: list[Step]) -> Mapping[str, str]:
        """See `steering`. Most workloads name none."""
        if not issubclass(self._workload_type, HasPlaces):
            return {}
        return self._workload_type.rare_places(steps)

    def with_opening(self, steps: list[Step]) -> list[Step]:
        """Steps that were written by hand, after whatever the code under test needs first."""
        with _as_bad_input():
            return self._new_workload().opening(steps, Random(0)) + steps

    def hurried(self) -> "Runner":
        runner = copy.copy(self)
        runner.is_hurried = True
        return runner

    def run_seed(self, seed: int) -> Trial:
        return self._strategy.run(seed)

    def run_plan(self, plan: Plan, script: Sequence[Fault] = ()) -> Trial:
        world = _new_world(plan.seed, plan.steps, Chooser(plan.faults, script))
        world.explains = not self.is_hurried
        trial = self._run_in(world, plan.steps)
        trial.run_sparing = partial(self._run_sparing, trial.plan)
        return trial

    def execute(self, seed: int, steps: list[Step], chooser: Chooser) -> Trial:
        return self._run_in(_new_world(seed, steps, chooser), steps)

    def _run_sparing(self, plan: Plan, is_spared: Callable[[str], bool]) -> Trial:
        world = _new_world(plan.seed, plan.steps, Chooser(plan.faults))
        world.is_spared = is_spared
        return self._run_in(world, plan.steps)

    def _run_in(self, world: World, steps: list[Step]) -> Trial:
        findings, problem = Findings(), ""
        try:
            system, workload = self._new_pair()
            workload.is_hurried = self.is_hurried
            findings = simulate(world, system, workload, steps)
            workload.after_the_run(findings, partial(self._call_elsewhere, world.seed))
        except Unsupported as error:
            raise BadInput(str(error)) from None
        except Unfinished as error:
            problem = str(error)
        except Exception as error:
            problem = _described(error)
        if findings.violations:
            stale = world.local.outside.stale()
            if stale:
                problem = (
                    f"{stale} holds data from before the run, which may be why it failed; "
                    "give the code a relative path, and each run has its own"
                )
        return Trial.of(world, steps, findings, self.scenario.document.allow, problem)

    def _call_elsewhere(self, seed: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """Two hash seeds often agree on the order of a small set, so each block has its own."""
        hash_seed = (workers.default_hash_seed() + 1 + seed // BLOCK) % workers.MOST_HASH_SEED
        return workers.call(_with_code, self.scenario, function, arguments, hash_seed=hash_seed)

    def _new_workload(self) -> Workload:
        return self._workload_type(self._settings, self.subjects)

    def _new_pair(self) -> tuple[System, Workload]:
        return self._workload_type.system_for(self._settings, self.subjects), self._new_workload()


def _new_world(seed: int, steps: list[Step], chooser: Chooser) -> World:
    return World(chooser, _STEP_BOUND + _STEP_BOUND_PER_OPERATION * len(steps), seed)


def _with_code(scenario: Scenario, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    return function(scenario.settings, scenario.load_subjects(), *arguments)


@contextlib.contextmanager
def _as_bad_input() -> Iterator[None]:
    """Code that fails before any fault, or any step, cannot be tested at all."""
    try:
        yield
    except (Unsupported, Unfinished) as error:
        raise BadInput(str(error)) from None
    except Exception as error:
        raise BadInput(f"before any fault, {_described(error)}") from None


def _described(error: Exception) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})"
