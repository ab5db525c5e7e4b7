"""Rounds against a real server, as a source of runs for a campaign."""

import asyncio
import math
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path

from wavetank.errors import BadInput
from wavetank.search import deadline, histories
from wavetank.search.campaign import Runs, Source
from wavetank.search.failure import Failure
from wavetank.search.live import witness
from wavetank.search.live.lanes import Lanes
from wavetank.search.live.rounds import Rounds
from wavetank.search.live.target import LiveTarget
from wavetank.search.scenario import MOST_SEEDS, Scenario
from wavetank.search.spans import seconds
from wavetank.search.summary import RunSummary, summary_of
from wavetank.search.survey import Survey
from wavetank.search.trial import Trial


class LiveSource(Source):
    def __init__(self, target: LiveTarget, out: Path) -> None:
        self._target, self._out = target, out
        self._rounds: Rounds | None = None

    def survey(self, scenario: Scenario) -> Survey:
        """What cannot be tested. Missing features are known only after the runs."""
        return (self._rounds or Rounds(self._target, scenario)).survey()

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        """Ignores `seeds`, since a live target has seeds and a time of its own."""
        redact = self._target.redactor()
        try:
            with closing(self._trials(scenario)) as trials:
                for trial in trials:
                    witness.redact(trial, redact)
                    self._trial = trial  # for `explain`
                    yield summary_of(trial)
        except BadInput as error:
            raise BadInput(redact(str(error))) from None

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        """Keeps the failure of the run that was yielded last, and writes its history beside it."""
        target = self._target
        failure = witness.failure_of(target, scenario, self._trial, invariant)
        keep(failure)
        if target.protocol != "offload":
            assert self._rounds
            path = failure.path_in(self._out).with_suffix(".jsonl")
            path.parent.mkdir(parents=True, exist_ok=True)
            histories.dump(self._trial.findings.history, self._rounds.header(), path)

    def _trials(self, scenario: Scenario) -> Generator[Trial, None, None]:
        """Yields each round as it ends. The event loop runs only while this waits for one."""
        target = self._target
        self._rounds = rounds = Rounds(target, scenario)
        trials: asyncio.Queue[Trial | None] = asyncio.Queue()
        span = min(seconds(target.time) or math.inf, deadline.left())
        lanes = Lanes(rounds, scenario.document.allow, trials.put_nowait, span)
        seeds = range(target.seed, target.seed + (target.seeds or MOST_SEEDS))
        try:
            with asyncio.Runner() as runner:
                playing = runner.get_loop().create_task(lanes.run(seeds))
                playing.add_done_callback(lambda _: trials.put_nowait(None))
                try:
                    while trial := runner.run(trials.get()):
                        yield trial
                    playing.result()
                finally:
                    if playing.cancel():
                        runner.run(asyncio.wait([playing]))
                        # The user must hear of a deployment that could not be put back.
                        if not playing.cancelled():
                            playing.result()
        finally:
            rounds.rig.close()
