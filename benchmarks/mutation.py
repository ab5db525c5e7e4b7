"""Mechanical mutants of `impl/`, with the scenarios as their only tests.

It needs `pip install cosmic-ray`, works on a copy, and prints each mutant that survives.
"""

import importlib
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLE, SEEDS = 60, 50  # for each package; for each scenario
GROUPS = {"streams": "streams", "sessions": "sessions", "offload": "offload findings"}

_CONFIG = """[cosmic-ray]
module-path = "impl/wavetank_impl/{package}"
timeout = 120.0
excluded-modules = []
test-command = "{python} -m benchmarks.mutation {groups}"
distributor = {{ name = "local" }}
"""


def run_scenarios(groups: list[str]) -> None:
    from wavetank.search.catalog import select
    from wavetank.search.runner import Runner

    runners = [Runner(scenario) for scenario in select(groups)]
    absent = {(runner, name) for runner in runners for name in runner.scenario.document.expect}
    for seed in range(SEEDS):
        for runner in runners:
            document = runner.scenario.document
            if seed < min(document.max_seeds, document.seeds):
                trial = runner.run_seed(seed)
                broken = {violation.invariant for violation in trial.findings.violations}
                if trial.problem or broken - set(document.expect):
                    sys.exit(1)
                absent -= {(runner, name) for name in broken}
    sys.exit(bool(absent))


def mutate(package: str, copy: Path) -> None:
    databases = importlib.import_module("cosmic_ray.work_db")
    items = importlib.import_module("cosmic_ray.work_item")
    config, database = copy / "config.toml", copy / f"{package}.sqlite"
    config.write_text(
        _CONFIG.format(package=package, python=sys.executable, groups=GROUPS[package])
    )
    paths = os.pathsep.join(str(copy / each) for each in (".", "model", "impl"))

    def cosmic_ray(*arguments: object) -> None:
        command = [str(Path(sys.executable).with_name("cosmic-ray")), *map(str, arguments)]
        subprocess.run(command, cwd=copy, env=os.environ | {"PYTHONPATH": paths}, check=True)

    cosmic_ray("baseline", config)
    cosmic_ray("init", config, database)
    with databases.use_db(database) as work:
        every = sorted(work.work_items, key=lambda item: repr(item.mutations))
        # Nearly every `|` is in an annotation, where a change fails the import and proves nothing.
        fair = [item for item in every if "_BitOr_" not in item.mutations[0].operator_name]
        chosen = {item.job_id for item in random.Random(0).sample(fair, SAMPLE)}
        skipped = items.WorkResult(worker_outcome=items.WorkerOutcome.SKIPPED)
        work.set_multiple_results([e.job_id for e in every if e.job_id not in chosen], skipped)
    cosmic_ray("exec", config, database)
    with databases.use_db(database) as work:
        survivors = [r for _, r in work.results if r.test_outcome == items.TestOutcome.SURVIVED]
    for survivor in survivors:
        print(*(line for line in survivor.diff.splitlines()[3:] if line[:1] in "+-@"), sep="\n")
    print(
        f"{package}: {SAMPLE - len(survivors)} of {SAMPLE} caught, from {len(fair):,}", flush=True
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for folder in "wavetank", "model", "impl", "benchmarks":
            shutil.copytree(Path(__file__).parents[1] / folder, Path(scratch, folder))
        for package in GROUPS:
            mutate(package, Path(scratch))


if __name__ == "__main__":
    run_scenarios(sys.argv[1:]) if sys.argv[1:] else main()
