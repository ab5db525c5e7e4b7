"""One simulated run: the faults, then the calm phase and the verdict."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

from wavetank.protocols.base import (
    PATIENCE_SECONDS,
    Findings,
    Stamps,
    by_client,
    follow,
    wait_until,
)
from wavetank.protocols.streams import marks
from wavetank.protocols.streams.clients import Clients
from wavetank.protocols.streams.closing import Closing, Stalled
from wavetank.protocols.streams.features import PROBES, NoStreams, missing_features
from wavetank.protocols.streams.recorder import exchange
from wavetank.protocols.streams.requests import Requests, Site
from wavetank.protocols.streams.series import series
from wavetank.protocols.streams.settings import Settings
from wavetank.sim import faults
from wavetank.sim.ambient import Unsupported
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.cache import Cache
from wavetank.sim.clock import SECOND
from wavetank.sim.disk import Disk
from wavetank.sim.faults import Fault
from wavetank.sim.http import Http, Request
from wavetank.sim.network import Network
from wavetank.sim.plan import Step
from wavetank.sim.process import WALL_CLOCK_START, Process
from wavetank.sim.trace import EventKind, current_topic
from wavetank.sim.world import Disruption, World
from wavetank_impl.streams import Limits
from wavetank_model.check import Judgement
from wavetank_model.streams import invariants
from wavetank_model.streams.check import check
from wavetank_model.streams.existence import CLEAN_UP_SECONDS
from wavetank_model.streams.history import Declared, Outage

HOST = "streams.test"

_TIMEOUT_SECONDS = 3
_FAULT_SECONDS = 60  # after the last step is due
READER_SECONDS = 300
_COMPACT_BYTES = 200


def durability_of(server: Any) -> str:
    """Only what is written through the simulated disk can meet a power loss."""
    declared = str(
        getattr(server, "durability", "process" if "files" in parameters_of(server) else "none")
    )
    return "process" if declared == "power" and "files" not in parameters_of(server) else declared


def offering(factory: Callable[..., Any], **offers: Any) -> Callable[[], Any]:
    """Calls the factory with those of the offers that it names."""
    wanted = parameters_of(factory)
    return lambda: factory(**{name: offer for name, offer in offers.items() if name in wanted})


class Run:
    """Plain streams. A subclass serves something else, and judges it."""

    base_path = ""
    requests_type = Requests

    def __init__(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> None:
        self._world, self._settings, self._steps = world, settings, steps
        self._http = http = Http(Network(world))
        self._disk = Disk(world)
        http.on_extra_copy = self._note_extra_copy
        now = Stamps(lambda: world.clock.now_us / SECOND)
        transport = Cache(http)
        live_seconds = settings.long_poll_ms / 1000 + _TIMEOUT_SECONDS
        url = f"https://{HOST}{self.base_path}"
        self._site = Site(url, transport, now, self._record, _TIMEOUT_SECONDS, live_seconds)
        self._clients = Clients(self._site, subjects["client"](), self.requests_type)
        build, durability = self.server_of(subjects)
        self._server = AsgiServer(world, "server", build)
        http.serve(HOST, self._server)
        self._allow_disruptions(durability)

    def server_of(self, subjects: Mapping[str, Any]) -> tuple[Callable[[], Any], str]:
        """What builds the server, and its durability."""
        factory, limits = subjects["server"], _limits(self._settings)
        return offering(factory, files=self._disk, limits=limits), durability_of(factory)

    async def main(self) -> Findings:
        stalls = []
        try:
            await self._fault_phase()
            await self.calm_phase()
        except Stalled as stall:
            error = self._server.last_error
            evidence = f"{stall.evidence}; the server: {error}" if error else stall.evidence
            rule = invariants.EVENTUALLY_DELIVERED
            stalls.append(rule.broken(self._site.now(), stall.headline, evidence, stall.topic))
        judgement = self.judge()
        violations, undecided = judgement.violations, judgement.undecided
        self._world.marks.update(marks.reached(self._site.history))
        history = list(self._site.history)
        return Findings(history, violations + stalls, [], undecided, partial(series, history))

    async def calm_phase(self) -> None:
        closing = Closing(self._clients, self._steps, READER_SECONDS)
        await closing.read_everything()
        if self._settings.expiring_share:
            await closing.try_extremes()
        if self._settings.mix.fork:
            await closing.delete_forks(CLEAN_UP_SECONDS + 1)

    def judge(self) -> Judgement:
        world, settings, history = self._world, self._settings, self._site.history
        if settings.mix.create:
            world.marks.update(marks.races(history))
        effects = (event.text for event in world.events if event.kind == "effect")
        if settings.mix.delete and any(text.startswith("rename") for text in effects):
            world.marks.add("log-compacted")
        return check(history, self.declared)

    @property
    def declared(self) -> Declared:
        settings = self._settings
        return Declared(
            WALL_CLOCK_START,
            settings.drops_old_data,
            settings.forgets_producers,
            min(settings.body_bytes, Declared().least_body_limit),
            faultless=not self._world.fired,
        )

    async def await_servers(self) -> None:
        world, servers = self._world, self._http.servers.values()
        active, world.chooser.active = world.chooser.active, False
        if not await wait_until(world, lambda: all(each.app for each in servers), PATIENCE_SECONDS):
            raise Unsupported(f"with no fault at all, the server: {self._server.last_error}")
        world.chooser.active = active

    async def probe(self) -> frozenset[str]:
        await self.await_servers()
        current_topic.set("probe")
        try:
            return await missing_features(self._clients.requests, self._site.path(PROBES[0]))
        except NoStreams as error:
            cause = f" ({self._server.last_error})" if self._server.last_error else ""
            raise Unsupported(f"the application is no stream server: {error}{cause}") from None

    async def _fault_phase(self) -> None:
        world, clients = self._world, self._clients
        await self.await_servers()
        tasks = [
            Process(world, client).spawn(follow(steps, self.perform))
            for client, steps in by_client(self._steps).items()
        ]

        def are_writers_done() -> bool:
            return not any(topic.startswith(("write", "create")) for topic in clients.waiting)

        def is_settled() -> bool:
            waiting = sum(topic.startswith(("follow", "poll")) for topic in clients.waiting)
            return sum(not task.done() for task in tasks) <= waiting and are_writers_done()

        await asyncio.sleep(max((step.at_ms for step in self._steps), default=0) / 1000)
        await wait_until(world, is_settled, _FAULT_SECONDS)
        world.calm()
        if not await wait_until(world, is_settled, PATIENCE_SECONDS) and clients.waiting:
            topic, client = max(
                clients.waiting.items(), key=lambda pair: pair[0].startswith("write")
            )
            raise Stalled("A call never ends.", f"{client} waits for {topic}", topic)

    async def perform(self, step: Step) -> None:
        await self._clients.perform(step)

    def _allow_disruptions(self, durability: str) -> None:
        allow, process = self._world.allow, self._server.process
        allow(faults.PARTITION, self._http.partition)
        allow(faults.SERVER_PAUSE, self._as_outage(process.pause))
        allow(faults.CLOCK_SKEW, self._as_outage(process.skew_clock))
        if durability != "none":
            allow(faults.SERVER_CRASH, self._as_outage(partial(self._disk.crash, process)))
        if durability == "power":
            allow(faults.POWER_LOSS, self._as_outage(partial(self._disk.lose_power, process)))

    def _as_outage(self, disruption: Disruption) -> Disruption:
        def disrupt(fault: Fault, topic: str) -> None:
            self._site.history.append(Outage(name=fault.kind, start=self._site.now()))
            disruption(fault, topic)

        return disrupt

    def _record(self, client: str, topic: str, kind: EventKind, text: str) -> None:
        self._world.processes[client].record(topic, kind, text)

    def _note_extra_copy(self, request: Request) -> None:
        method, url, headers, body, topic = request
        copy = exchange(topic, self._site.now(), method, url, headers, body)
        copy.complete = False
        self._site.history.append(copy)


@cache
def parameters_of(factory: Callable[..., Any]) -> Mapping[str, object]:
    return inspect.signature(factory).parameters


def _limits(settings: Settings) -> Limits:
    return Limits(
        body_bytes=settings.body_bytes,
        page_bytes=settings.page_bytes,
        readers=settings.live_readers,
        appends_per_second=settings.appends_per_second or None,
        long_poll_seconds=settings.long_poll_ms / 1000,
        sse_seconds=settings.long_poll_ms / 1000,
        compact_bytes=_COMPACT_BYTES,
    )
