"""`wavetank.plans` and `wavetank.simulate`: whole plans that Hypothesis draws and shrinks."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from hypothesis import strategies as st
from hypothesis.control import cleanup, current_build_context, currently_in_test_context

from wavetank.errors import BadInput
from wavetank.protocols.assertions import violation_of
from wavetank.search.runner import Runner
from wavetank.search.text import counted
from wavetank.search.trial import Trial
from wavetank.sim.clock import SECOND
from wavetank.sim.escapes import Escape
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan
from wavetank.testing import replaying
from wavetank.testing.context import context
from wavetank.testing.naming import InHand, stock_scenarios
from wavetank.testing.reporting import (
    Violated,
    failure_of,
    folder_for,
    is_the_tests_failure,
    tell_of_example,
    told,
)
from wavetank_model.history import Operation

_MOST_DRAWN_FAULTS = 5


@dataclass(frozen=True)
class Drawn:
    scenario: InHand = field(repr=False)
    plan: Plan  # the places of its faults are patterns

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Prints one short line, where Hypothesis would print the whole scenario."""
        steps = counted(len(self.plan.steps), "step")
        faults = counted(len(self.plan.faults), "fault")
        printer.text(f"<a plan for {self.scenario.name}: {steps}, {faults}>")


def plans(
    scenario: str, *, settings: Mapping[str, Any] | None = None, **subjects: Any
) -> st.SearchStrategy[Drawn]:
    """Whole plans for `simulate`, which Hypothesis can shrink."""
    chosen, *others = stock_scenarios(scenario, settings, subjects)
    if others:
        raise BadInput(f"plans takes one scenario, and {scenario} is {1 + len(others)}")
    runner = Runner(chosen)
    kinds = [kind for kind in chosen.workload.faults if chosen.document.faults.get(kind.name)]

    @st.composite
    def drawn(draw: st.DrawFn) -> Drawn:
        seed = draw(st.integers(0, 2**20))
        every = runner.generate(Random(seed))
        # Hypothesis shrinks a number toward 0, which here drops the step.
        steps = [step for step in every if draw(st.integers(0, 7)) != 0]
        count = draw(st.integers(0, _MOST_DRAWN_FAULTS)) if kinds and steps else 0
        faults = []
        for _ in range(count):
            kind, step = draw(st.sampled_from(kinds)), draw(st.sampled_from(steps))
            nth, amount = draw(st.integers(1, 4)), draw(st.integers(kind.least, kind.most))
            faults.append(Fault(kind.name, f"{step.topic}: *", nth, amount))
        return Drawn(chosen, Plan(seed, steps, faults))

    saved = replaying.saved_for(chosen.name)
    return st.just(Drawn(chosen, saved.plan)) if saved else drawn()


def simulate(drawn: Drawn) -> Sequence[Operation]:
    """Runs one plan with every built-in check, and returns its history for checks of your own."""
    __tracebackhide__ = True
    plan, scenario = drawn.plan, drawn.scenario
    scenario.require_a_replay()
    if saved := replaying.saved_for(scenario.name):
        trial = Runner(scenario).run_plan(saved.plan)
        replaying.judge(saved, scenario, trial)
    else:
        trial = Runner(scenario).run_plan(Plan(plan.seed, plan.steps, []), plan.faults)
    if trial.findings.violations:
        failure = failure_of(scenario, trial, trial.findings.violations[0].invariant)
        file = failure.write(folder_for(scenario.name, [scenario]) / "drawn.json")
        raise Violated(told(failure, file))
    if trial.problem:
        raise Violated(f"INCONCLUSIVE {scenario.name}: {trial.problem}")
    # Hypothesis runs the example that it has shrunk once more, to report it.
    if currently_in_test_context() and current_build_context().is_final:
        cleanup(partial(_tell_if_failed, scenario, trial))
    return trial.findings.history


def _tell_if_failed(scenario: InHand, trial: Trial) -> None:
    """Runs at the end of an example, and adds the story to the test's own exception."""
    error = sys.exception()
    if is_the_tests_failure(error):
        # No call is its witness, since the test has looked at the whole history.
        end = trial.events[-1].time_us / SECOND if trial.events else 0
        violation = violation_of(Escape(error, end, 0), [], context.home or Path.cwd())
        error.add_note(f"\n{tell_of_example(scenario, trial, violation)}\n")
