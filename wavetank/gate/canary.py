"""A planted bug goes through the whole pipeline, to show that the gate is able to fail."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from wavetank.protocols.mutants import MUTANTS
from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import customize, select
from wavetank.search.outcome import Check
from wavetank.search.scenario import Scenario

CANARIES = {
    "offload": "stuck-reservation",
    "streams": "producer-state-apart",
    "sessions": "tombstone-lifts",
    "pipeline": "journaled-before-done",
}
_SEEDS = 300


def check(scenarios: Sequence[Scenario]) -> Iterator[Check]:
    for workload in dict.fromkeys(scenario.document.workload for scenario in scenarios):
        mutant = MUTANTS[CANARIES[workload]]
        planted = customize(select([mutant.scenario]), {mutant.role: mutant.subject})
        with tempfile.TemporaryDirectory() as scratch:
            campaign = run_campaign(planted, Budget(seeds=_SEEDS), Path(scratch))
        if campaign.interrupted:
            raise KeyboardInterrupt
        if campaign.found:
            failure = campaign.found[0].failure
            detail = f"caught as {failure.invariant} at seed {failure.plan.seed}"
            yield Check("canary", mutant.name, "pass", detail)
        else:
            detail = "a planted bug was not caught, so this installation proves nothing"
            yield Check("canary", mutant.name, "inconclusive", detail)
