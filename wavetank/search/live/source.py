"""Playing rounds side by side against a real server, as a source of runs for a campaign."""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wavetank.errors import BadInput
from wavetank.search import histories
from wavetank.search.campaign import Runs, Source
from wavetank.search.failure import Failure
from wavetank.search.live import offload, witness
from wavetank.search.live.streams import SessionsRound, StreamsRound
from wavetank.search.live.target import LiveTarget
from wavetank.search.scenario import Scenario
from wavetank.search.spans import seconds
from wavetank.search.summary import RunSummary, summary_of
from wavetank.search.survey import Survey
from wavetank.search.trial import Trial
from wavetank.systems.live.proxy import Proxy
from wavetank.systems.live.server import OwnedServer
from wavetank_model.streams.invariants import EVENTUALLY_DELIVERED

_LANES = 6
_GRACE_SECONDS = 15  # for the rounds that are under way when the time is up
_CLEAN_UP_SECONDS = 20
_UNSEEN = {
    "offload": [
        *("archive-before-reclaim", "archive-immutable", "sealed-reservation", "hot-state-bounded"),
        *("backlog-drains", "append-never-waits-for-archive", "eventually-delivered"),
    ],
    "sessions": ["replay-repeats-nothing", "producer-diverged"],
    "streams": [],
}


class LiveSource(Source):
    def __init__(self, target: LiveTarget, out: Path) -> None:
        self._out = out
        self._target = target
        self._missing = frozenset[str]()
        self._prefix = f"wavetank-{secrets.token_hex(4)}"
        self._playing: set[Any] = set()

    def survey(self, scenario: Scenario) -> Survey:
        names = _UNSEEN[self._target.protocol]
        return Survey(dict.fromkeys(names, "it cannot be seen from outside"))

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        """A live target has a budget of its own."""
        trials: asyncio.Queue[Trial | None] = asyncio.Queue()
        with asyncio.Runner() as runner:
            session = runner.get_loop().create_task(self._session(scenario, trials))
            session.add_done_callback(lambda _: trials.put_nowait(None))
            try:
                while trial := runner.run(trials.get()):
                    self._trial = trial
                    summary = summary_of(trial)
                    summary.notes = tuple(
                        f"skipped: the server has no {f}" for f in sorted(self._missing)
                    )
                    yield summary
                session.result()
            finally:
                session.cancel()
                runner.run(asyncio.wait([session]))

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        target = self._target
        keep(failure := witness.failure_of(target, scenario, self._trial, invariant))
        if target.protocol != "offload":
            route = urlsplit(target.url).path if target.protocol == "sessions" else None
            path = failure.path_in(self._out).with_suffix(".jsonl")
            histories.dump(self._trial.findings.history, histories.Header(route=route), path)

    async def _session(self, scenario: Scenario, trials: "asyncio.Queue[Trial | None]") -> None:
        target, span = self._target, seconds(self._target.time)
        async with contextlib.AsyncExitStack() as stack:
            proxy = await stack.enter_async_context(
                Proxy(target.url, target.resolved_headers(), target.seed)
            )
            server = None
            if target.start:
                server = OwnedServer(target.start, proxy, target.durability != "none")
                stack.callback(server.close)
                await server.first_start()
                server.on_outage = lambda *fault: [each.on_outage(*fault) for each in self._playing]  # type: ignore[assignment]
            elif not await proxy.answers():
                raise BadInput(f"nothing answers at {target.url}")
            probe = self._round(proxy, -1, scenario, offload.Conversation())
            self._missing = await probe.probe()
            await probe.clean_up()
            seeds = iter(range(target.seed, target.seed + (target.seeds or 2**53)))
            over = asyncio.Event()
            lanes = [
                asyncio.create_task(
                    self._lane(proxy, scenario, seeds, over, server, number == 0, trials)
                )
                for number in range(_LANES)
            ]
            nemesis = asyncio.create_task(server.disturb(over) if server else _nothing(over))
            try:
                await self._supervise(lanes, nemesis, over, span)
            finally:
                for task in *lanes, nemesis:
                    task.cancel()
                await asyncio.gather(*lanes, nemesis, return_exceptions=True)
            if not nemesis.cancelled() and (problem := nemesis.result()):
                trials.put_nowait(_dead(probe, problem))

    async def _supervise(
        self,
        lanes: list[Any],
        nemesis: "asyncio.Task[str | None]",
        over: asyncio.Event,
        span: float | None,
    ) -> None:
        """Ends when the time is up, the seeds are used, a lane fails or the server stays dead."""
        every: asyncio.Future[Any] = asyncio.gather(*lanes)
        await asyncio.wait([every, nemesis], timeout=span, return_when=asyncio.FIRST_COMPLETED)
        over.set()
        if await nemesis is None:
            await asyncio.wait([every], timeout=_GRACE_SECONDS)
        if every.done():
            every.result()
        else:
            every.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _lane(
        self,
        proxy: Proxy,
        scenario: Scenario,
        seeds: Any,
        over: asyncio.Event,
        server: OwnedServer | None,
        under_load: bool,
        trials: "asyncio.Queue[Trial | None]",
    ) -> None:
        conversation = offload.Conversation()
        for seed in itertools.takewhile(lambda _: not over.is_set(), seeds):
            if server:
                await server.steady.wait()
            self._playing.add(current := self._round(proxy, seed, scenario, conversation))
            current.plan(self._missing, under_load and server is not None)
            try:
                await current.play()
            finally:  # what a round saw before it was cut short still counts
                await current.stop()
                self._playing.discard(current)
                trials.put_nowait(current.trial(scenario.document.allow))
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(current.clean_up(), _CLEAN_UP_SECONDS)

    def _round(
        self, proxy: Proxy, seed: int, scenario: Scenario, conversation: offload.Conversation
    ) -> Any:
        if self._target.protocol == "offload":
            return offload.OffloadRound(proxy, seed, self._target, self._prefix, conversation)
        kind = StreamsRound if self._target.protocol == "streams" else SessionsRound
        return kind(proxy, seed, scenario, self._prefix)


async def _nothing(over: asyncio.Event) -> None:
    await over.wait()


def _dead(probe: Any, problem: str) -> Trial:
    probe.on_outage("server-crash", "crashes: kill -9")
    trial: Trial = probe.trial(())
    headline = "The server does not come back after a kill."
    trial.findings.violations = [EVENTUALLY_DELIVERED.broken(probe.now(), headline, problem)]
    return trial
