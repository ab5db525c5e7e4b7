"""Pins, canaries, and then the campaign."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from wavetank.errors import BadInput
from wavetank.gate import canary, pins
from wavetank.gate.budget import GateBudget
from wavetank.gate.config import Config
from wavetank.gate.shards import Keeping, Shard
from wavetank.search.campaign import Progress, Source, run_campaign
from wavetank.search.live.source import LiveSource
from wavetank.search.outcome import Campaign, Check, Found
from wavetank.search.scenario import Scenario


def run_gate(
    config: Config,
    assignments: list[str],
    budget: GateBudget,
    source: Source,
    out: Path,
    progress: Progress,
    on_check: Callable[[Check, Found | None], None],
) -> Campaign:
    """What is not split by seed falls to the first shard."""
    live = {target.scenario_name: target for target in config.live}
    scenarios = config.simulated(assignments) + [target.scenario() for target in config.live]
    if not scenarios or len(live) < len(config.live):
        raise BadInput("the gate needs a scenario or a live target, and each target its own name")
    config.check_waivers(scenarios)
    scenarios = list(map(config.waive, scenarios))
    checks: list[tuple[Check, Found | None]] = []
    if budget.shard == 0:
        checks = pins.check(config, out) + [(each, None) for each in canary.check(scenarios)]
    for check in checks:
        on_check(*check)
    shard = Shard(
        budget.shard,
        budget.shards,
        [budget.first_seed, budget.seeds, budget.seconds],
        {each.name: msgspec.to_builtins(each.document) for each in scenarios},
    )

    def source_of(scenario: Scenario) -> Source:
        own = LiveSource(live[scenario.name], out) if scenario.name in live else source
        return Keeping(own, shard) if budget.shards > 1 else own

    label = f"{budget.shard + 1}/{budget.shards}" if budget.shards > 1 else None
    mine = [each for each in scenarios if budget.shard == 0 or each.name not in live]
    campaign = run_campaign(mine, budget, out, progress, source_of, label)
    campaign.checks = [check for check, _ in checks]
    campaign.broken_pins = [found for _, found in checks if found]
    campaign.waivers = msgspec.to_builtins(config.waivers)
    if label:
        shard.save(campaign, out)
    return campaign
