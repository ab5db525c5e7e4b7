"""Breadth first over deviations from the plain run, so the first counterexample has the fewest.

Delay bounding follows Emmi, Qadeer and Rakamarić (2011): instead of choosing among all ready steps,
a schedule holds back a few, each for as long as it takes others to pass.
"""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import networkx as nx

from wavetank.errors import BadInput
from wavetank.search import workers
from wavetank.search.explore.visit import Offer, Visit, visit
from wavetank.search.jobs import runner_for
from wavetank.search.scenario import Bound, Scenario
from wavetank.search.source import Runs, Source
from wavetank.search.summary import RunSummary
from wavetank.sim.faults import DELAY, Fault

Deviations = tuple[Fault, ...]

_CHUNK = 25
_MOST_STATES_DRAWN = 4_000


@dataclass
class Exploration(Source):
    """A source of runs for a campaign. It numbers them in order, in place of seeds."""

    bound: Bound
    jobs: int = 1
    prune: bool = True
    goes_on: bool = False  # after a violation
    graph: "nx.DiGraph[int]" = field(default_factory=nx.DiGraph)
    orders: set[int] = field(default_factory=set)
    counterexample: list[int] = field(default_factory=list)
    depth: int = 0
    pruned: int = 0
    exhausted: bool = False
    hash_seed: int | None = field(default_factory=workers.default_hash_seed)

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        least = {kind.name: kind.least for kind in scenario.workload.faults}
        expanded: set[tuple[int, int, int]] = set()
        level, numbers = [Deviations()], itertools.count()
        while level:
            following: list[Deviations] = []
            with contextlib.closing(self._visit_all(scenario, level)) as visits:
                for taken, found in zip(level, visits, strict=True):
                    if isinstance(found, workers.Lost):
                        yield RunSummary(next(numbers), problem=str(found))
                        return
                    self._note(found)
                    found.summary.seed = next(numbers)
                    yield found.summary
                    if found.summary.broken and not (found.summary.problem or self.goes_on):
                        return
                    delays = sum(fault.kind == DELAY.name for fault in taken)
                    faults = len(taken) - delays
                    for offer in found.offers:
                        key = offer.state, delays, faults
                        options = list(self._options(offer, delays, faults, least))
                        if self.prune and key in expanded:
                            self.pruned += len(options)
                        elif options:
                            expanded.add(key)
                            following += [(*taken, fault) for fault in options]
            level = following
        self.exhausted = True

    def to_json(self) -> dict[str, Any]:
        bound = self.bound
        clients = {step.client for step in bound.steps if step.at_ms >= bound.from_ms}
        return {
            "bound": {
                "clients": len(clients),
                "faults": bound.faults,
                "kinds": list(bound.kinds),
                "delays": bound.delays,
                "longest_delay_ms": bound.longest_delay_ms,
            },
            "states": len(self.graph),
            "depth": self.depth,
            "orders": len(self.orders),
            "pruned": self.pruned,
            "exhausted": self.exhausted,
        }

    def drawing(self) -> list[dict[str, Any]]:
        """Edges among the first states to be reached, and those of the counterexample."""
        path = set(itertools.pairwise(self.counterexample))
        kept = dict.fromkeys(
            [*itertools.islice(self.graph, _MOST_STATES_DRAWN), *self.counterexample]
        )
        names = {state: number for number, state in enumerate(kept)}
        return [
            {"source": names[one], "target": names[other], "violating": (one, other) in path}
            for one in kept
            for other in self.graph.successors(one)
            if other in names
        ]

    def _visit_all(
        self, scenario: Scenario, level: list[Deviations]
    ) -> Generator[Visit | workers.Lost, None, None]:
        chunks = (level[start : start + _CHUNK] for start in range(0, len(level), _CHUNK))
        return workers.spread(_visit, [scenario, self.bound], chunks, self.jobs)

    def _note(self, found: Visit) -> None:
        for edge in itertools.pairwise(found.states):
            if not self.graph.has_edge(*edge):
                self.graph.add_edge(*edge)
        self.orders.add(found.order)
        self.depth = max(self.depth, len(found.states))
        if found.summary.broken and not self.counterexample:
            self.counterexample = found.states

    def _options(
        self, offer: Offer, delays: int, faults: int, least: dict[str, int]
    ) -> Iterator[Fault]:
        """The deviations that the bound allows here, after this many delays and faults."""
        for kind in offer.kinds:
            if kind == DELAY.name and delays < self.bound.delays:
                amounts = range(1, self.bound.longest_delay_ms + 1)
                yield from (Fault(kind, offer.site, offer.nth, amount) for amount in amounts)
            elif kind != DELAY.name and faults < self.bound.faults:
                yield Fault(kind, offer.site, offer.nth, least[kind])


def within_bound(scenario: Scenario) -> tuple[Scenario, Bound]:
    """The scenario without what is for random search: its rates, marks and scripts."""
    bound = scenario.document.explore
    if bound is None:
        raise BadInput(f"{scenario.source} has no [explore] table, which states the bound")
    settings = scenario.document.settings | bound.settings
    unused: dict[str, Any] = {"faults": {}, "require": (), "script": (), "expect": ()}
    return scenario.with_changes(settings=settings, **unused), bound


def _visit(scenario: Scenario, bound: Bound, deviations: Deviations) -> Visit:
    return visit(runner_for(scenario), bound, deviations)
