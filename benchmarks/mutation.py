"""Mechanical mutants of a package of `impl/`, with the stock scenarios as their only tests.

    python -m benchmarks.mutation sessions --size 100 --seed 7

It needs `pip install cosmic-ray`, works on a copy, and prints each mutant that survives.
"""

import argparse
import difflib
import importlib
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

GROUPS = {
    "streams": ["streams"],
    "sessions": ["sessions", "pipeline"],
    "offload": ["offload", "findings"],
}

_CPU_SECONDS_FOR_A_RUN = 10
_SECONDS_FOR_A_MUTANT = 900  # for one that blocks, and so uses no CPU
_MEMORY_BYTES = 3 * 1024**3
_SURVIVED, _HANGS, _CRASHES = "survived", "caught: hangs", "caught: crashes"


class Mutation(NamedTuple):
    path: Path
    line: int
    operator: Any
    occurrence: int


def run_scenarios(package: str, seeds: int) -> str:
    """The first seeds of each scenario, in turn, up to the first that shows something wrong."""
    from wavetank.search.catalog import select
    from wavetank.search.runner import Runner

    runners = [Runner(scenario) for scenario in select(GROUPS[package])]
    absent = {(runner, name) for runner in runners for name in runner.scenario.document.expect}
    for seed in range(seeds):
        for runner in runners:
            document = runner.scenario.document
            if seed >= min(document.max_seeds, document.seeds):
                continue
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_FOR_A_RUN)  # its signal kills
            trial = runner.run_seed(seed)
            broken = {violation.invariant for violation in trial.findings.violations}
            where = f"{runner.scenario.name}, seed {seed}"
            if unexpected := broken - set(document.expect):
                return f"caught: violation ({min(unexpected)} in {where})"
            if trial.problem:
                return f"caught: run fails ({trial.problem.splitlines()[0]} in {where})"
            absent -= {(runner, name) for name in broken}
    return "caught: an expected violation is absent" if absent else _SURVIVED


def mutations_in(folder: Path) -> list[Mutation]:
    syntax = importlib.import_module("cosmic_ray.ast")
    plugins = importlib.import_module("cosmic_ray.plugins")
    # Nearly every `|` is in an annotation, where a change fails the import and proves nothing.
    names = [name for name in sorted(plugins.operator_names()) if "_BitOr_" not in name]
    operators = [kind() for kind in map(plugins.get_operator, names) if not kind.arguments()]
    found = []
    for path in sorted(folder.rglob("*.py")):
        nodes = list(syntax.ast_nodes(syntax.get_ast_from_path(path)))
        for operator in operators:
            starts = [start for node in nodes for start, _ in operator.mutation_positions(node)]
            found += [Mutation(path, line, operator, n) for n, (line, _) in enumerate(starts)]
    return found


def outcome_in(copy: Path, package: str, seeds: int) -> str:
    paths = os.pathsep.join(str(copy / each) for each in (".", "model", "impl"))
    command = [sys.executable, "-m", "benchmarks.mutation", package, f"--runs={seeds}", "--as-is"]
    try:
        done = subprocess.run(
            command,
            cwd=copy,
            env=os.environ | {"PYTHONPATH": paths, "PYTHONHASHSEED": "0"},
            capture_output=True,
            text=True,
            timeout=_SECONDS_FOR_A_MUTANT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return _HANGS
    if done.returncode == -signal.SIGPROF:
        return _HANGS
    if done.returncode:
        return f"{_CRASHES} ({done.stderr.strip().rpartition(os.linesep)[2]})"
    return done.stdout.splitlines()[-1]


def try_mutant(mutation: Mutation, copy: Path, package: str, seeds: int) -> tuple[str, list[str]]:
    """Its outcome, and the lines that it changes."""
    mutating = importlib.import_module("cosmic_ray.mutating")
    original = mutation.path.read_text()
    mutated = mutating.mutate_code(original, mutation.operator, mutation.occurrence)
    try:
        _rewrite(mutation.path, mutated)
        outcome = outcome_in(copy, package, seeds)
    finally:
        _rewrite(mutation.path, original)
    difference = difflib.ndiff(original.splitlines(), mutated.splitlines())
    return outcome, [line for line in difference if line[:1] in "+-"]


def _rewrite(path: Path, source: str) -> None:
    """Python would trust its cached code if the size and the second were the same."""
    path.write_text(source)
    for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
        cached.unlink()


def measure(options: argparse.Namespace, copy: Path) -> None:
    package = options.package
    if (baseline := outcome_in(copy, package, options.runs)) != _SURVIVED:
        sys.exit(f"With no mutant: {baseline}")
    every = mutations_in(copy / "impl" / "wavetank_impl" / package)
    sample = random.Random(options.seed).sample(every, min(options.size, len(every)))
    outcomes = Counter[str]()
    for number, mutation in enumerate(sample, 1):
        if options.only and number not in options.only:
            continue
        outcome, lines = try_mutant(mutation, copy, package, options.runs)
        outcomes[outcome.partition(" (")[0]] += 1
        print(f"{number:3} {mutation.path.name}:{mutation.line} {outcome[:160]}", flush=True)
        if outcome == _SURVIVED:
            print(*(f"      {line}" for line in lines), sep="\n", flush=True)
    tried = outcomes.total()
    print(f"{package}: {tried - outcomes[_SURVIVED]} of {tried} caught, from {len(every):,}")
    print(*(f"{count:5} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Mechanical mutants, against the scenarios.")
    parser.add_argument("package", choices=GROUPS)
    parser.add_argument("--size", type=int, default=100, help="mutants in the sample")
    parser.add_argument("--seed", type=int, default=0, help="the seed that draws the sample")
    parser.add_argument("--runs", type=int, default=50, help="seeds of each scenario")
    parser.add_argument("--only", type=int, nargs="+", help="numbers in the sample to try")
    parser.add_argument("--as-is", action="store_true", help="run the scenarios with no mutant")
    options = parser.parse_args()
    if options.as_is:
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
        print(run_scenarios(options.package, options.runs))
        return
    with tempfile.TemporaryDirectory() as scratch:
        for folder in "wavetank", "model", "impl", "benchmarks":
            shutil.copytree(Path(__file__).parents[1] / folder, Path(scratch, folder))
        measure(options, Path(scratch))


if __name__ == "__main__":
    main()
