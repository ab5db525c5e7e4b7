"""Partial servers, each drawn from a seed. `subsets.py:seed_7` is the factory of one.

A wider sweep than the tests make, of whole gates: python -m tests.partial.subsets FIRST COUNT
To serve one on loopback: python -m tests.partial.subsets SEED
"""

import asyncio
import sys
import tempfile
from functools import cache
from pathlib import Path
from random import Random

from tests.partial import patchwork
from wavetank.cli import listening
from wavetank.gate.budget import GateBudget
from wavetank.gate.config import Config
from wavetank.gate.run import run_gate, scenarios_of
from wavetank.protocols.streams.declaration import FEATURES
from wavetank.search.campaign import Progress, Source

KINDS = "json", "text", "binary"
ONLY_REFUSED = "text", "binary", "head", "delete", "now"

bare = patchwork.with_only(durability="process")
crash_proof = patchwork.factory({}, durability="process", takes_files=True)


def absent_in(seed):
    """By feature: the status that refuses it, or `IGNORES`."""
    random = Random(seed)
    share = random.choice((0.1, 0.3, 0.6, 0.9))
    names = {name for name in FEATURES if random.random() < share} - {random.choice(KINDS)}
    if "fork" in names:
        names.add("sub-offset")
    absent = {}
    for name in sorted(names):
        is_ignored = name not in ONLY_REFUSED and random.random() < 0.5
        absent[name] = patchwork.IGNORES if is_ignored else random.choice((400, 404, 405, 501))
    return absent


def build_of(seed):
    """Each twelve seeds in a row have every durability, with and without files and limits."""
    random = Random(-seed)
    heeds = [name for name in patchwork.LIMITS if random.random() < 0.7]
    durability = ("none", "process", "power")[seed % 3]
    return {
        "durability": durability,
        "takes_files": seed % 2,
        "heeds": heeds if seed % 4 > 1 else None,
    }


def address(seed):
    return f"{__file__}:seed_{seed}"


@cache
def __getattr__(name):
    if not name.startswith("seed_"):
        raise AttributeError(name)
    seed = int(name.removeprefix("seed_"))
    return patchwork.factory(absent_in(seed), **build_of(seed))


def gate(server, folder, seeds=None):
    config = Config().overridden({"server": server})
    budget, scenarios = GateBudget(1_000_000, seeds), scenarios_of(config, [])
    return run_gate(config, scenarios, budget, Source(), folder, Progress(), lambda *_: None)


def sweep(seeds):
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            campaign = gate(address(seed), Path(folder))
        print(seed, campaign.verdict, build_of(seed), absent_in(seed), flush=True)
        for found in campaign.found:
            print(found.failure.render())
        for result in campaign.results:
            for doubt in result.doubts:
                print(f"    {result.scenario.name}: {doubt}")


def serve(app):
    with listening.listen("127.0.0.1", 0) as listener:
        print(listening.url_of(listener), flush=True)
        asyncio.run(listening.serve(app, listener))


if __name__ == "__main__":
    first, *count = map(int, sys.argv[1:])
    if count:
        sweep(range(first, first + count[0]))
    else:
        serve(patchwork.factory(absent_in(first))())
