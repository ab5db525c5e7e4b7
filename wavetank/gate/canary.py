"""A planted bug goes through the whole pipeline, to show that the gate is able to fail."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from wavetank.search import deadline
from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.failure import Failure
from wavetank.search.hunt import own_scenario
from wavetank.search.record import GateCheck
from wavetank.search.scenario import Scenario
from wavetank.search.source import Runs, Source, until_a_violation
from wavetank.search.summary import RunSummary

CANARIES = {
    "offload": "stuck-reservation",
    "restate": "stores-the-clock",
    "streams": "producer-state-apart",
    "stream-clients": "cursor-not-echoed",
    "sessions": "tombstone-lifts",
    "agents": "id-outside-durably",
    "pipeline": "journaled-before-done",
}
_SEEDS = 300
_SHRINKING_SHARE = 0.05  # of the time that it could have, since nobody reads its story


class _UntilCaught(Source):
    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        return until_a_violation(super().runs(scenario, seeds))

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        with deadline.within(_SHRINKING_SHARE * deadline.left()):
            super().explain(scenario, run, invariant, keep)


def check(scenarios: Sequence[Scenario]) -> Iterator[GateCheck]:
    """A user's own workload has no canary."""
    for workload in dict.fromkeys(scenario.document.workload for scenario in scenarios):
        if workload in CANARIES:
            yield _check(CANARIES[workload])


def _check(name: str) -> GateCheck:
    if deadline.left() > 0:
        with tempfile.TemporaryDirectory() as scratch:
            campaign = run_campaign(
                [own_scenario(name)], Budget(seeds=_SEEDS), Path(scratch), source=_UntilCaught()
            )
        if campaign.interrupted:
            raise KeyboardInterrupt
        if campaign.found:
            failure = campaign.found[0].failure
            detail = f"caught as {failure.invariant} at seed {failure.plan.seed}"
            return GateCheck("canary", name, "pass", detail)
    detail = "a planted bug was not caught, so this installation proves nothing"
    if deadline.left() <= 0:
        detail = "the time ran out before a planted bug was caught"
    return GateCheck("canary", name, "inconclusive", detail)
