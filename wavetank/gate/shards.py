"""A shard keeps a summary of each run, so that a merge can fold them as one job would have."""

import contextlib
import heapq
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from wavetank.errors import BadInput
from wavetank.search import scenario as scenarios
from wavetank.search.campaign import Budget, Progress, Runs, Source, run_campaign
from wavetank.search.failure import Failure
from wavetank.search.outcome import Campaign, Check, Found
from wavetank.search.scenario import Scenario
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey

FILE = "shard.msgpack"
FORMAT = 1


class Part(msgspec.Struct):
    """What one shard did for one scenario."""

    runs: list[msgspec.Raw] = []
    failures: list[Failure] = []
    survey: Survey = Survey()
    stops_at_a_violation: bool = True


class Shard(msgspec.Struct):
    index: int
    count: int
    budget: list[Any]
    definitions: dict[str, dict[str, Any]]  # by scenario
    parts: dict[str, Part] = {}
    checks: list[Check] = []
    broken_pins: list[Failure] = []
    waivers: list[dict[str, str]] = []
    interrupted: bool = False
    format: int = FORMAT

    def save(self, campaign: Campaign, folder: Path) -> None:
        for result in campaign.results:
            part = self.parts.setdefault(result.scenario.name, Part())
            part.failures = [each.failure for each in result.found]
            part.survey = result.survey
        self.checks, self.waivers = campaign.checks, campaign.waivers
        self.broken_pins = [each.failure for each in campaign.broken_pins]
        self.interrupted = campaign.interrupted
        (folder / FILE).write_bytes(msgspec.msgpack.encode(self))


class Keeping(Source):
    def __init__(self, source: Source, shard: Shard) -> None:
        self._source, self._shard = source, shard
        self.stops_at_a_violation = source.stops_at_a_violation
        self.survey, self.explain = source.survey, source.explain  # type: ignore[method-assign]

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        part = self._shard.parts[scenario.name] = Part(
            stops_at_a_violation=self.stops_at_a_violation
        )
        with contextlib.closing(self._source.runs(scenario, seeds)) as runs:
            for run in runs:
                part.runs.append(msgspec.Raw(msgspec.msgpack.encode(run)))
                yield run


class _Merging(Source):
    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self.stops_at_a_violation = all(part.stops_at_a_violation for part in parts)

    def survey(self, scenario: Scenario) -> Survey:
        return self._parts[0].survey if self._parts else Survey()

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        decode = msgspec.msgpack.Decoder(RunSummary).decode
        yield from heapq.merge(
            *(map(decode, p.runs) for p in self._parts), key=lambda run: run.seed
        )

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        for failure in (failure for part in self._parts for failure in part.failures):
            if (failure.plan.seed, failure.invariant) == (run.seed, invariant):
                keep(failure)


def merge(folders: Sequence[Path], out: Path, progress: Progress) -> Campaign:
    if out.resolve() in [folder.resolve() for folder in folders]:
        raise BadInput(f"--out {out} is one of the shards; choose another folder")
    first, *others = shards = sorted(map(_load, folders), key=lambda shard: shard.index)
    if any(
        (s.count, s.budget, s.definitions) != (first.count, first.budget, first.definitions)
        for s in others
    ):
        raise BadInput("the shards differ in their scenarios, budget, seed or commit")
    given = [shard.index + 1 for shard in shards]
    if given != list(range(1, first.count + 1)):
        raise BadInput(f"a merge needs each of shards 1 to {first.count} once, and got {given}")

    def source(scenario: Scenario) -> Source:
        return _Merging([s.parts[scenario.name] for s in shards if scenario.name in s.parts])

    chosen = [scenarios.check(name, FILE, table) for name, table in first.definitions.items()]
    campaign = run_campaign(chosen, Budget(), out, progress, source)
    campaign.checks, campaign.waivers = first.checks, first.waivers
    campaign.broken_pins = [Found(f, f.save(out / "pins"), False) for f in first.broken_pins]
    campaign.interrupted |= any(shard.interrupted for shard in shards)
    return campaign


def _load(folder: Path) -> Shard:
    try:
        shard = msgspec.msgpack.decode((folder / FILE).read_bytes(), type=Shard)
    except (OSError, msgspec.DecodeError) as error:
        raise BadInput(f"{folder} is not a finished `gate --shard`: {error}") from None
    if shard.format != FORMAT:
        raise BadInput(f"{folder}: this release reads format {FORMAT}, not {shard.format}")
    return shard
