"""Running one seed, or one plan."""

import traceback
from collections.abc import Sequence

from wavetank.errors import BadInput
from wavetank.protocols.base import Findings
from wavetank.search.scenario import Scenario
from wavetank.search.strategies import STRATEGIES
from wavetank.search.survey import Survey
from wavetank.search.trial import Trial
from wavetank.sim.ambient import Unsupported
from wavetank.sim.choices import Chooser
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan, Step
from wavetank.sim.world import Unfinished, World

_STEP_BOUND, _STEP_BOUND_PER_OPERATION = 500_000, 1_000


class Runner:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.subjects = scenario.load_subjects()
        self._strategy = STRATEGIES[scenario.document.strategy](self)

    def survey(self) -> Survey:
        """It may run the code under test, to see what that has."""
        try:
            names = self.scenario.workload.not_checked(self.scenario.settings, self.subjects)
        except Unsupported as error:
            raise BadInput(str(error)) from None
        return Survey(dict.fromkeys(names, "it cannot apply"))

    def run_seed(self, seed: int) -> Trial:
        return self._strategy.run(seed)

    def run_plan(self, plan: Plan, script: Sequence[Fault] = ()) -> Trial:
        return self.execute(plan.seed, plan.steps, Chooser(plan.faults, script))

    def execute(self, seed: int, steps: list[Step], chooser: Chooser) -> Trial:
        scenario = self.scenario
        world = World(chooser, _STEP_BOUND + _STEP_BOUND_PER_OPERATION * len(steps), seed)
        findings, problem = Findings([], []), ""
        try:
            findings = scenario.workload.simulate(world, scenario.settings, self.subjects, steps)
        except Unsupported as error:
            raise BadInput(str(error)) from None
        except Unfinished as error:
            problem = str(error)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            problem = f"{type(error).__name__}: {error} ({place.filename}:{place.lineno})"
        if findings.undecided and not findings.violations:
            problem = f"undecided: {findings.undecided[0]}"
        allowed = scenario.document.allow
        findings.violations = sorted(
            (each for each in findings.violations if each.invariant not in allowed),
            key=lambda violation: violation.time,
        )
        marks = world.marks.union(fault.kind for fault in world.fired)
        plan = Plan(seed, steps, world.fired)
        return Trial(plan, world.events, findings, marks, chooser.missed_cues(world.fired), problem)
