"""Moving code must not change a trace. After a change of behaviour: python -m tests.test_digests"""

import hashlib
import json
from pathlib import Path

import pytest

from wavetank.search.catalog import select
from wavetank.search.runner import Runner

FILE = Path(__file__).with_name("digests.json")
SEEDS = 24
SCENARIOS = {scenario.name: scenario for scenario in select([])}


def digest_of(scenario):
    runner = Runner(scenario)
    seeds = range(min(SEEDS, scenario.document.max_seeds))
    return hashlib.sha256(b"".join(runner.run_seed(seed).digest() for seed in seeds)).hexdigest()


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_stock_scenario_gives_its_recorded_traces(name):
    assert digest_of(SCENARIOS[name]) == json.loads(FILE.read_text())[name]


if __name__ == "__main__":
    digests = {name: digest_of(scenario) for name, scenario in SCENARIOS.items()}
    FILE.write_text(json.dumps(digests, indent=2) + "\n")
