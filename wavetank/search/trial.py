"""A trial: one finished run, with its plan, its trace, and what the checks found."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from wavetank.drive import Findings
from wavetank.sim import trace
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan, Step
from wavetank.sim.stage import Stage
from wavetank.sim.trace import Event
from wavetank_model.verdict import Violation


@dataclass
class Trial:
    plan: Plan  # holds exactly the faults that took effect
    events: list[Event]
    findings: Findings
    marks: set[str]
    missed_cues: list[Fault]  # the scripted faults that never struck
    problem: str  # why the run proves nothing, if so
    # Runs the plan again, with power losses that spare some paths. None if it cannot run again.
    run_sparing: "Callable[[Callable[[str], bool]], Trial] | None" = None

    @classmethod
    def of(
        cls,
        world: Stage,
        steps: list[Step],
        findings: Findings,
        allowed: Collection[str],
        problem: str = "",
    ) -> "Trial":
        every = sorted(findings.violations, key=lambda violation: violation.time)
        findings.violations = [each for each in every if each.invariant not in allowed]
        findings.waived = [each for each in every if each.invariant in allowed]
        if findings.undecided and not findings.violations:
            problem = f"undecided: {findings.undecided[0]}"
        marks = world.marks.union(fault.kind for fault in world.fired)
        missed_cues = world.chooser.missed_cues(world.fired)
        plan = Plan(world.seed, steps, world.fired)
        return cls(plan, world.events, findings, marks, missed_cues, problem)

    def violation(self, invariant: str) -> Violation | None:
        return next(
            (each for each in self.findings.violations if each.invariant == invariant), None
        )

    def digest(self) -> bytes:
        return trace.digest(self.events)
