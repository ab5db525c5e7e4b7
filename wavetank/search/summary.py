"""The summary of a run, which a worker sends back in place of the whole trace.

It holds counts, marks, a digest and any broken invariants. One seed in 50, and each that fails, is
first run again from its plan, to prove that it is deterministic.
"""

from collections import Counter

import msgspec

from wavetank.protocols.workload import Reach, Series
from wavetank.search.runner import Runner
from wavetank.search.trial import Trial
from wavetank.sim.clock import MS
from wavetank.sim.plan import Plan
from wavetank_model.verdict import Violation

UNREPEATABLE = "a second run gave another trace, so something in it is not deterministic"

_RERUN_ONE_IN = 50
_SAMPLED_IN_1000 = 8


class Action(msgspec.Struct, array_like=True):
    """The calls of one kind in one run."""

    name: str
    calls: int = 0
    retries: int = 0  # tries that got no answer, a 429 or a 5xx
    total_ms: float = 0
    longest_ms: float = 0


class RunSummary(msgspec.Struct):
    seed: int
    digest: bytes = b""
    operations: int = 0
    succeeded: int = 0
    marks: frozenset[str] = frozenset()
    broken: dict[str, str] = {}  # invariants, earliest first, with their headlines
    missed_cues: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    problem: str = ""
    faults: dict[str, int] = {}
    actions: list[Action] = []
    plan: Plan | None = None  # if it broke anything
    series: Series | None = None
    # Cases, by invariant. None if they were not counted: the run was lost, or is of format 1.
    judged: dict[str, int] | None = None
    unjudged: list[tuple[str, str, int]] = []  # the invariant, the reason, and the cases
    waived: dict[str, str] = {}  # as `broken`, for the invariants that the scenario allows
    successes: dict[str, int] = {}  # by action, if any step of that kind was tried
    reach: dict[str, Reach] = {}  # by handler
    unfaulted: tuple[str, ...] = ()  # the storage that no fault could reach


def summarize(runner: Runner, seed: int) -> RunSummary:
    trial = runner.run_seed(seed)
    summary = summary_of(trial)
    # Rerunning from the plan also proves that a failure file would replay.
    is_rerun = (seed % _RERUN_ONE_IN == 0 or summary.broken) and not trial.problem
    if is_rerun and runner.run_plan(trial.plan).digest() != summary.digest:
        summary.problem = UNREPEATABLE
    return summary


def summary_of(trial: Trial) -> RunSummary:
    findings, seed = trial.findings, trial.plan.seed
    broken = _first_headlines(findings.violations)
    return RunSummary(
        seed,
        trial.digest(),
        len(findings.history),
        sum(operation.outcome == "ok" for operation in findings.history),
        frozenset(trial.marks),
        broken,
        tuple(f'{cue.kind} at "{cue.at}"' for cue in trial.missed_cues),
        tuple(findings.notes),
        trial.problem,
        dict(Counter(fault.kind for fault in trial.plan.faults)),
        _actions(trial),
        trial.plan if broken else None,
        findings.series() if seed % 1000 < _SAMPLED_IN_1000 else None,
        dict(findings.judged),
        [(name, why, cases) for (name, why), cases in findings.unjudged.items() if cases],
        _first_headlines(findings.waived),
        _successes(trial),
        findings.reach,
        tuple(findings.unfaulted),
    )


def _first_headlines(violations: list[Violation]) -> dict[str, str]:
    headlines: dict[str, str] = {}
    for violation in violations:
        headlines.setdefault(violation.invariant, violation.headline)
    return headlines


def _successes(trial: Trial) -> dict[str, int]:
    planned = {step.topic: step.action for step in trial.plan.steps}
    successes: Counter[str] = Counter()
    for operation in trial.findings.history:
        if action := planned.get(operation.name):
            successes[action] += operation.is_served
    return dict(successes)


def _actions(trial: Trial) -> list[Action]:
    """Those of the plan, without the harness's own checks."""
    actions = {step.action: Action(step.action) for step in trial.plan.steps}
    planned = {step.topic: actions[step.action] for step in trial.plan.steps}
    started: dict[str, int] = {}
    for event in trial.events:
        kind = event.what.kind
        if kind == "start":
            started[event.topic] = event.time_us
        elif kind == "end" and event.topic in planned:
            action = planned[event.topic]
            milliseconds = (event.time_us - started.get(event.topic, event.time_us)) / MS
            action.calls += 1
            action.total_ms += milliseconds
            action.longest_ms = max(action.longest_ms, milliseconds)
    for each in trial.findings.history:
        is_retried = each.outcome != "ok" or getattr(each, "status", None) == 429
        if is_retried and each.name in planned:
            planned[each.name].retries += 1
    return [action for action in actions.values() if action.calls]
