"""Pins, canaries, and then the campaign."""

import dataclasses
from collections.abc import Callable
from itertools import chain
from pathlib import Path

import msgspec

from wavetank.errors import BadInput
from wavetank.gate import canary, pins
from wavetank.gate.budget import GateBudget
from wavetank.gate.config import Config
from wavetank.gate.shards import Keeping, Part, Shard
from wavetank.search.campaign import Progress, Source, run_campaign
from wavetank.search.found import Found
from wavetank.search.live.source import LiveSource
from wavetank.search.outcome import Campaign
from wavetank.search.provenance import Provenance, commit
from wavetank.search.record import GateCheck
from wavetank.search.scenario import Scenario


def scenarios_of(config: Config, assignments: list[str]) -> list[Scenario]:
    """The simulated ones, and then one for each live target."""
    scenarios = config.simulated(assignments) + [target.scenario() for target in config.live]
    names = {target.scenario_name for target in config.live}
    if not scenarios or len(names) < len(config.live):
        raise BadInput("the gate needs a scenario or a live target, and each target its own name")
    config.check_waivers(scenarios)
    config.check_pins()
    return list(map(config.waive, scenarios))


def run_gate(
    config: Config,
    scenarios: list[Scenario],
    budget: GateBudget,
    source: Source,
    out: Path,
    progress: Progress,
    on_check: Callable[[GateCheck, Found | None], None],
    provenance: Provenance | None = None,
) -> Campaign:
    """What is not split by seed falls to the first shard."""
    live = {target.scenario_name: target for target in config.live}
    budget = dataclasses.replace(budget, live=frozenset(live))
    shard = Shard(
        budget.shard,
        budget.shards,
        [budget.first_seed, budget.seeds, budget.seconds],
        {each.name: msgspec.to_builtins(each.document) for each in scenarios},
        commit=commit(),
        provenance=provenance,
        hash_seed=source.hash_seed,
        code=source.load([each for each in scenarios if each.name not in live]),
    )
    checks: list[tuple[GateCheck, Found | None]] = []
    if budget.shard == 0:
        canaries = ((each, None) for each in canary.check(scenarios))
        for check in chain(pins.check(config, out), canaries):
            checks.append(check)
            on_check(*check)
    else:
        scenarios = [s for s in scenarios if s.name not in live and budget.has_seeds_for(s)]

    def source_of(scenario: Scenario) -> Source:
        own = LiveSource(live[scenario.name], out) if scenario.name in live else source
        if budget.shards == 1:
            return own
        return Keeping(own, shard.parts.setdefault(scenario.name, Part()))

    label = f"{budget.shard + 1}/{budget.shards}" if budget.shards > 1 else None
    campaign = run_campaign(scenarios, budget, out, progress, source_of, label)
    campaign.hash_seed, campaign.provenance = source.hash_seed, provenance
    campaign.checks = [check for check, _ in checks]
    campaign.broken_pins = [found for _, found in checks if found]
    campaign.waivers = msgspec.to_builtins(config.waivers)
    if label:
        shard.save(campaign, budget, out)
    return campaign
