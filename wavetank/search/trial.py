"""One run, and all that is known of it."""

from dataclasses import dataclass

from wavetank.protocols.base import Findings
from wavetank.sim import trace
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan
from wavetank.sim.trace import Event
from wavetank_model.verdict import Violation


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
