"""Running one seed, or one plan."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from wavetank.errors import BadInput
from wavetank.plan import Plan, Step
from wavetank.scenario import Scenario
from wavetank.sim import trace
from wavetank.sim.ambient import Unsupported
from wavetank.sim.choices import Chooser
from wavetank.sim.faults import Fault
from wavetank.sim.trace import Event
from wavetank.sim.world import Unfinished, World
from wavetank.workloads.base import Findings
from wavetank_model.verdict import Violation

_KIND_IS_ON = 0.6
_MOST_FAULTS = 30  # and one more for each step
_STEP_BOUND, _STEP_BOUND_PER_OPERATION = 500_000, 1_000


@dataclass
class Trial:
    plan: Plan  # holds exactly the faults that took effect
    events: list[Event]
    findings: Findings
    marks: set[str]
    missed_cues: list[Fault]
    problem: str  # why the run proves nothing, if so

    def violation(self, invariant: str) -> Violation | None:
        return next(
            (each for each in self.findings.violations if each.invariant == invariant), None
        )

    def digest(self) -> bytes:
        return trace.digest(self.events)


class Runner:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.subjects = scenario.load_subjects()
        self._script = scenario.script

    def run_seed(self, seed: int) -> Trial:
        scenario = self.scenario
        random = Random(seed)
        steps = scenario.workload.generate(scenario.settings, random)
        # Swarm testing: with every kind always on, the frequent faults would mask the rare ones.
        rates = {
            kind: rate * 4 ** (random.random() - 0.5)
            for kind, rate in sorted(scenario.document.faults.items())
            if rate and random.random() < _KIND_IS_ON
        }
        chooser = Chooser((), self._script, rates, random, _MOST_FAULTS + len(steps))
        return self._run(seed, steps, chooser)

    def run_plan(self, plan: Plan, script: Sequence[Fault] = ()) -> Trial:
        return self._run(plan.seed, plan.steps, Chooser(plan.faults, script))

    def _run(self, seed: int, steps: list[Step], chooser: Chooser) -> Trial:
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
