"""Rounds against a server of streams, or of sessions."""

import contextlib
from functools import cache, partial
from random import Random
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from wavetank.drive import Findings
from wavetank.errors import BadInput
from wavetank.protocols.sessions import pipe
from wavetank.protocols.sessions.workload import marks_of
from wavetank.protocols.streams import features, marks
from wavetank.protocols.streams.clients import Clients
from wavetank.protocols.streams.closing import Closing
from wavetank.protocols.streams.generate import Generator
from wavetank.protocols.streams.library import ReferenceClient
from wavetank.protocols.streams.recorder import exchange
from wavetank.protocols.streams.requests import Requests, Site, stream_of
from wavetank.protocols.streams.series import series
from wavetank.protocols.streams.settings import Mix, Settings
from wavetank.protocols.workload import Stalled
from wavetank.search.catalog import select
from wavetank.search.live.rounds import TIMEOUT_SECONDS, Round
from wavetank.search.scenario import Scenario
from wavetank.sim.trace import current_topic
from wavetank.systems.live.proxy import Proxy
from wavetank_model.check import Judgement
from wavetank_model.sessions import check as sessions
from wavetank_model.sessions.route import Route
from wavetank_model.streams import check as streams
from wavetank_model.streams.history import Declared, Outage
from wavetank_model.streams.invariants import EVENTUALLY_DELIVERED
from wavetank_model.verdict import Violation

# Longer than a reader waits before it gives up a silent connection and opens another.
_READER_SECONDS = 150
_POLL_SECONDS = 1
_LOAD = Settings(
    steps=160, writers=8, pace_ms=2, mix=Mix(write=1), large_share=0.01, large_bytes=500_000
)


@cache
def _stock(name: str) -> Any:
    return select([name])[0].settings


class StreamsRound(Round):
    requests_type = Requests
    rotation: tuple[str, ...] = (
        "pairs",
        "lifecycle",
        "pairs",
        "producers",
        "forks",
        "pairs",
        "close",
        "readers",
    )

    def __init__(self, proxy: Proxy, seed: int, scenario: Scenario, prefix: str) -> None:
        super().__init__(proxy, seed)
        self._settings = scenario.settings
        [url] = scenario.document.subject.values()
        self._site = Site(url.rstrip("/"), self.lane, self.now, TIMEOUT_SECONDS, _POLL_SECONDS)
        self._site.locate = partial(self.locate, f"{prefix}-{seed}")
        self._clients = Clients(self.requests_type(self._site), self.underway, ReferenceClient())
        self._stalls: list[Violation] = []
        self._streams: list[str] = []
        self.lane.on_extra_copy = self._note_extra_copy

    @staticmethod
    def locate(prefix: str, name: str) -> str:
        return f"{prefix}/{name}"

    async def probe(self) -> frozenset[str]:
        """The features that the server lacks."""
        self._streams = list(features.PROBES)
        current_topic.set("probe")
        try:
            return await features.missing_features(self._clients.requests)
        except features.NoStreams as error:
            raise BadInput(
                f"{self._site.base_url} is no stream server that we may write to: {error}"
            ) from None

    def plan(self, missing: frozenset[str], under_load: bool) -> None:
        name = self.rotation[self.seed % len(self.rotation)]
        settings = _LOAD if under_load else _stock(f"streams/{name}")
        self.steps = features.without(missing, Generator(settings, Random(self.seed)).steps())
        self._streams = list(dict.fromkeys(map(stream_of, self.steps)))

    async def play(self) -> None:
        await self.perform_all(self._clients.perform, lasting=["follow"])
        try:
            await self.calm_phase()
        except Stalled as stall:
            self._stalls.append(
                EVENTUALLY_DELIVERED.broken(self.now(), stall.headline, stall.evidence, stall.topic)
            )

    async def calm_phase(self) -> None:
        await Closing(self._clients, self.steps, _READER_SECONDS).read_everything()

    async def clean_up(self) -> None:
        closing = Closing(self._clients, [], 0)
        with contextlib.suppress(Stalled):
            for stream in reversed(self._streams):
                await closing.ask("delete", "DELETE", stream)

    def on_outage(self, kind: str, text: str) -> None:
        self._site.history.append(Outage(name=kind, start=self.now()))
        super().on_outage(kind, text)

    def judge(self) -> Findings:
        history = list(self._site.history)
        judgement = self.check(history)
        violations, undecided = judgement.violations, judgement.undecided
        self.marks.update(marks.reached(history))
        return Findings(
            violations + self._stalls,
            undecided=undecided,
            history=history,
            series=partial(series, history),
        )

    def check(self, history: list[Any]) -> Judgement:
        self.marks.update(marks.races(history))
        settings = self._settings
        return streams.check(
            history, Declared(self.epoch, settings.drops_old_data, settings.forgets_producers)
        )

    def _note_extra_copy(
        self, method: str, url: str, headers: dict[str, str], body: bytes, topic: str
    ) -> None:
        self._site.history.append(
            replace(exchange(topic, self.now(), method, url, headers, body), complete=False)
        )


class SessionsRound(StreamsRound):
    requests_type = pipe.PipeRequests
    rotation = ("pipe", "cancel", "forks")

    @staticmethod
    def locate(prefix: str, name: str) -> str:
        return pipe.locate(name, f"{prefix}-")

    async def probe(self) -> frozenset[str]:
        self._streams = ["session-0"]
        current_topic.set("probe")
        send = partial(self._clients.requests.send, "harness")
        answers = [
            await send("PUT", "session-0"),
            await send("HEAD", "inbox-0"),
            await send("HEAD", "outbox-0"),
        ]
        if [each.status for each in answers] != [201, 200, 200]:
            statuses = ", ".join(str(each.status) for each in answers)
            raise BadInput(
                f"{self._site.base_url} is not the base of an uppercase route with the slots inbox "
                f"and outbox: a PUT of a session and a HEAD of each slot gave {statuses}"
            )
        return frozenset()

    def plan(self, missing: frozenset[str], under_load: bool) -> None:
        name = "pipe" if under_load else self.rotation[self.seed % len(self.rotation)]
        self.steps = pipe.PipeGenerator(
            _stock(f"sessions/{name}").as_streams(), Random(self.seed)
        ).steps()
        branches = dict.fromkeys(pipe.branch_of(stream_of(step)) for step in self.steps)
        self._streams = [f"{kind}-{b}" for b in branches for kind in ("inbox", "outbox", "session")]

    async def calm_phase(self) -> None:
        await pipe.PipeClosing(self._clients, self.steps, _READER_SECONDS).finish()

    def check(self, history: list[Any]) -> Judgement:
        self.marks.update(marks_of(history, set()))
        return sessions.check(
            Route(urlsplit(self._site.base_url).path), history, Declared(self.epoch)
        )
