"""Splitting the gate over machines with `--shard`, and merging what they found.

A shard keeps a summary of each of its runs. A merge feeds those to an ordinary campaign in the
order of their seeds, so that it gives the result that one machine would have given.
"""

import contextlib
import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from wavetank.errors import BadInput
from wavetank.gate import pins
from wavetank.search import format_1
from wavetank.search import scenario as scenarios
from wavetank.search.campaign import Budget, Progress, Runs, Source, run_campaign
from wavetank.search.failure import Failure
from wavetank.search.outcome import Campaign
from wavetank.search.provenance import Provenance
from wavetank.search.record import GateCheck
from wavetank.search.scenario import Scenario
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey

FILE = "shard.msgpack"
FORMAT = 2

# The fields in which all shards of a merge must agree, each with its words for an error.
_SHARED = {
    "count": "number",
    "commit": "commit",
    "hash_seed": "hash seed (PYTHONHASHSEED)",
    "definitions": "scenarios, settings, waivers or code under test",
    "code": "code under test",
    "budget": "budget, seed or commit",
}


class Part(msgspec.Struct):
    """What one shard did for one scenario."""

    runs: list[msgspec.Raw] = []
    failures: list[Failure] = []
    survey: Survey = Survey()
    unreached: int = 0  # of its fixed seeds
    stops_at_a_violation: bool = False  # as the simulated scenarios of format 1 did


class _Version(msgspec.Struct):
    format: int


class Shard(msgspec.Struct):
    index: int
    count: int
    budget: list[Any]
    definitions: dict[str, dict[str, Any]]  # by scenario
    commit: str = ""
    hash_seed: int | None = None
    code: str = ""  # a hash of the files under test
    parts: dict[str, Part] = {}
    checks: list[GateCheck] = []
    broken_pins: list[Failure] = []
    waivers: list[dict[str, str]] = []
    interrupted: bool = False
    provenance: Provenance | None = None
    format: int = FORMAT

    def save(self, campaign: Campaign, budget: Budget, folder: Path) -> None:
        for result in campaign.results:
            part = self.parts[result.scenario.name]
            part.survey = result.survey
            if not result.survey.skipped:
                part.unreached = budget.unreached(result.scenario, result.runs)
        self.checks, self.waivers = campaign.checks, campaign.waivers
        self.broken_pins = [each.failure for each in campaign.broken_pins]
        self.interrupted = campaign.interrupted
        (folder / FILE).write_bytes(msgspec.msgpack.encode(self))


class Keeping(Source):
    """Wraps a source of runs, and records all that it gives in a shard's part."""

    def __init__(self, source: Source, part: Part) -> None:
        self._source, self._part = source, part

    def survey(self, scenario: Scenario) -> Survey:
        return self._source.survey(scenario)

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        with contextlib.closing(self._source.runs(scenario, seeds)) as runs:
            for run in runs:
                self._part.runs.append(msgspec.Raw(msgspec.msgpack.encode(run)))
                yield run

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        def keep_both(failure: Failure) -> None:
            self._part.failures.append(failure)
            keep(failure)

        self._source.explain(scenario, run, invariant, keep_both)


class _Merging(Source):
    """A source that runs nothing, and gives what the shards recorded for one scenario."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts

    def survey(self, scenario: Scenario) -> Survey:
        for part in self._parts:
            if part.runs or part.survey.skipped:  # or else it had no time for its survey
                return part.survey
        return Survey()

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        decode = msgspec.msgpack.Decoder(RunSummary).decode
        stops = any(part.stops_at_a_violation for part in self._parts)
        explained = {failure.invariant for part in self._parts for failure in part.failures}
        by_shard = [map(decode, part.runs) for part in self._parts]
        for run in heapq.merge(*by_shard, key=lambda run: run.seed):
            if stops:  # such a shard shrank one violation of its last run, and dropped the others
                run.broken = {name: text for name, text in run.broken.items() if name in explained}
            yield run
            if stops and not run.problem and run.broken.keys() - set(scenario.document.expect):
                return

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        """Gives the failure that a shard kept for this run, or else the first of the invariant.

        A shard of format 1 kept one failure, which then stands for the later runs too.
        """
        failures = [failure for part in self._parts for failure in part.failures]
        kept = [failure for failure in failures if failure.invariant == invariant]
        own = [failure for failure in kept if failure.plan.seed == run.seed]
        if kept:
            keep(own[0] if own else kept[0])


@dataclass(frozen=True)
class _Spent(Budget):
    """The budget of a merge: it takes every run, and reports what the shards did not reach."""

    shards: Sequence[Shard] = ()

    def unreached(self, scenario: Scenario, runs: int) -> int:
        return sum(part.unreached for part in _parts(self.shards, scenario))


def merge(folders: Sequence[Path], out: Path, progress: Progress) -> Campaign:
    if out.resolve() in [folder.resolve() for folder in folders]:
        raise BadInput(f"--out {out} is one of the shards; choose another folder")
    shards = sorted(map(_load, folders), key=lambda shard: shard.index)
    first, *others = shards
    for field, what in _SHARED.items():
        if any(getattr(shard, field) != getattr(first, field) for shard in others):
            raise BadInput(f"the shards differ in their {what}")
    given = [shard.index + 1 for shard in shards]
    if given != list(range(1, first.count + 1)):
        raise BadInput(f"a merge needs each of shards 1 to {first.count} once, and got {given}")

    def source(scenario: Scenario) -> Source:
        return _Merging(_parts(shards, scenario))

    chosen = [scenarios.check(name, FILE, table) for name, table in first.definitions.items()]
    campaign = run_campaign(chosen, _Spent(shards=shards), out, progress, source)
    campaign.checks, campaign.waivers = first.checks, first.waivers
    campaign.hash_seed, campaign.provenance = first.hash_seed, first.provenance
    names = [check.name for check in first.checks if check.verdict == "fail"]
    campaign.broken_pins = list(map(pins.Broken(out).save, names, first.broken_pins))
    campaign.interrupted |= any(shard.interrupted for shard in shards)
    return campaign


def _parts(shards: Sequence[Shard], scenario: Scenario) -> list[Part]:
    return [shard.parts[scenario.name] for shard in shards if scenario.name in shard.parts]


def _load(folder: Path) -> Shard:
    try:
        content = (folder / FILE).read_bytes()
        version = msgspec.msgpack.decode(content, type=_Version).format
        if version not in (1, FORMAT):
            raise BadInput(f"{folder}: this release reads formats 1 and 2, not {version}")
        return msgspec.msgpack.decode(_migrated(content) if version == 1 else content, type=Shard)
    except (OSError, RecursionError, msgspec.DecodeError) as error:
        raise BadInput(f"{folder} is not a finished `gate --shard`: {error}") from None


def _migrated(content: bytes) -> bytes:
    """Brings a shard of format 1 up to date: its failures, and its survey, which had no reasons."""
    shard = msgspec.msgpack.decode(content)
    shard["broken_pins"] = list(map(format_1.migrated, shard["broken_pins"]))
    for part in shard["parts"].values():
        part["failures"] = list(map(format_1.migrated, part["failures"]))
        part["survey"] = {"not_checked": dict.fromkeys(part["not_checked"], "it cannot apply")}
    return msgspec.msgpack.encode(shard)
