"""The stream workload: what the clients of a Durable Streams server do.

`generate.py` draws the steps, `clients.py` performs them, and `closing.py` reads everything back
once the faults have stopped. The model then judges the history of exchanges.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from random import Random
from typing import Any, ClassVar

from wavetank.protocols.streams import features, marks
from wavetank.protocols.streams.clients import Clients
from wavetank.protocols.streams.closing import Closing
from wavetank.protocols.streams.declaration import Declaration
from wavetank.protocols.streams.disturbance import note_undisturbed
from wavetank.protocols.streams.generate import Generator
from wavetank.protocols.streams.library import ReferenceClient, check_client, library_of
from wavetank.protocols.streams.limits import REFUSING
from wavetank.protocols.streams.places import places_in
from wavetank.protocols.streams.probe import declared_by, missing_in, storage_of, unheeded_limits
from wavetank.protocols.streams.recorder import describe, exchange
from wavetank.protocols.streams.requests import Requests, Site
from wavetank.protocols.streams.series import series
from wavetank.protocols.streams.settings import Settings
from wavetank.protocols.streams.storms import MOST_REPEATS, is_refusal
from wavetank.protocols.streams.system import StreamSystem, check_server
from wavetank.protocols.workload import Enough, Mark, Series, Workload
from wavetank.sim.faults import CLOCK_SKEW, POWER_LOSS
from wavetank.sim.happenings import StorageChanged
from wavetank.sim.http import Request
from wavetank.sim.plan import Step
from wavetank.sim.world import World
from wavetank.systems.asgi import Asgi
from wavetank.systems.http import HttpSystem
from wavetank.systems.system import System
from wavetank_impl.streams import StreamServer
from wavetank_model.check import Check, Judgement, Part
from wavetank_model.general import Ends, Stall
from wavetank_model.streams.check import check
from wavetank_model.streams.expiry import CLEAN_UP_SECONDS
from wavetank_model.streams.history import Declared, Exchange, Limits, Outage
from wavetank_model.streams.invariants import EVENTUALLY_DELIVERED, INVARIANTS
from wavetank_model.streams.symptoms import loss_behind
from wavetank_model.verdict import Contrast, Invariant

READER_SECONDS = 300  # how long a reader may take to catch up, once the faults have stopped

MARKS = marks.MARKS | {"append-accepted": Mark("The server acknowledged an append")}


def checks_of(invariants: tuple[Invariant, ...]) -> tuple[Check, ...]:
    return tuple(Ends(rule) if rule is EVENTUALLY_DELIVERED else Part(rule) for rule in invariants)


class Streams(Workload):
    """Plain streams. A subclass talks to something else that serves streams."""

    talks_to: ClassVar[type[System]] = StreamSystem
    defaults: ClassVar[Any] = Settings()
    checks = checks_of(INVARIANTS)
    general_checks = ()
    marks: ClassVar[Mapping[str, Mark]] = features.with_all_needs(MARKS | marks.RACES)
    exposes = ("judgement",)
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "server": {"reference": StreamServer},
        "client": {"reference": ReferenceClient},
    }
    requests_type = Requests
    reader_seconds: float = READER_SECONDS
    linger_seconds: float = CLEAN_UP_SECONDS + 1  # how long a server may take to collect streams
    prompt_seconds: float = 1  # how long it may take over what the protocol wants at once

    system: HttpSystem

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return check_client(subject) if role == "client" else check_server(subject)

    @classmethod
    def rare_places(cls, steps: Sequence[Step]) -> Mapping[str, str]:
        """Names the steps to aim faults at, by topic. Only a plain stream server has any."""
        return places_in(steps) if cls.talks_to is StreamSystem else {}

    @property
    def stream_settings(self) -> Settings:
        settings: Settings = self.settings
        return settings

    @property
    def live_seconds(self) -> float:
        """How long a bare live read waits."""
        return self.stream_settings.long_poll_ms / 1000 + self.system.timeout_seconds

    def locate(self, name: str) -> str:
        """The place of a stream below the system's URL."""
        return name

    @property
    def simulated_server(self) -> Any:
        """The factory or the program under test, if it is a plain stream server."""
        return self.code.get("server")

    @cached_property
    def declaration(self) -> Declaration:
        """What the server says of itself. The settings have the last word."""
        own = declared_by(self.simulated_server) if self.simulated_server else Declaration()
        return own.overridden_by(self.stream_settings.declaration)

    def missing(self) -> frozenset[str]:
        """The features that the code under test does not have."""
        return missing_in(self.code["server"], self.code["client"], self.declaration)

    def lacks(self) -> dict[str, str]:
        return features.reasons(self.missing()) | self._limits_unheeded()

    def left_out(self) -> tuple[str, ...]:
        return tuple(features.reasons(self.missing() & features.WITH_STEPS).values())

    def steps(self, random: Random) -> list[Step]:
        return features.with_stand_ins(self.missing(), Generator(self.settings, random).steps())

    def bind(self, system: HttpSystem, plan: list[Step]) -> None:
        super().bind(system, features.without(self.missing(), plan))
        if isinstance(system, StreamSystem):
            system.heed(storage_of(self.simulated_server, self.missing()))
        self._heeds_refusals = REFUSING.isdisjoint(self._limits_unheeded())
        system.on_extra_copy, system.on_outage = self._note_extra_copy, self._note_outage

    def may_outlast_faults(self, step: Step) -> bool:
        return step.action in ("follow", "poll")

    async def prepare(self) -> None:
        system, timeout = self.system, self.system.timeout_seconds
        self.site = Site(system.url, system.transport, self.world.stamp, timeout, self.live_seconds)
        self.site.locate, self.site.history = self.locate, self.history
        library = library_of(self.code["client"])
        self.clients = Clients(self.requests_type(self.site), self.underway, library)
        self.clients.on_storm = self._end_in_a_storm

    async def play(self, step: Step) -> None:
        await self.clients.perform(step)

    async def finish(self) -> None:
        closing = Closing(self.clients, self.plan, self.reader_seconds, self.missing())
        await closing.read_everything()
        await self.poll_patiently()
        self.clients.requests.leave()
        if self.settings.expiring_share:
            await closing.try_extremes()
        if self.settings.mix.fork:
            await closing.delete_forks(self.linger_seconds)

    async def poll_patiently(self) -> None:
        """Nothing, where every live read waits for as long as the server does."""

    def conclude(self) -> None:
        self.world.marks.update(marks.reached(self.history))
        if any(map(_is_an_accepted_append, self.history)):
            self.world.marks.add("append-accepted")
        note_undisturbed(self.history, self.world.events)
        self.judgement = self.judge()
        self.undecided += self.judgement.undecided
        if self.stall:
            loss = loss_behind(self.stall, self.history, self._is_store_damaged)
            if loss:
                self.judgement.violations.append(loss)
                self.judgement.judged[loss.invariant] += 1
                self.stall = None

    @property
    def _is_store_damaged(self) -> bool:
        """Whether the server does not start on what a power loss has left."""
        has_lost_power = any(fault.kind == POWER_LOSS.name for fault in self.world.fired)
        return has_lost_power and isinstance(self.system, Asgi) and self.system.fails_to_start

    def judge(self) -> Judgement:
        world, mix = self.world, self.settings.mix
        if mix.create:
            world.marks.update(marks.races(self.history))
        changes = (event.what for event in world.events if isinstance(event.what, StorageChanged))
        if mix.delete and any(change.verb == "rename" for change in changes):
            world.marks.add("log-compacted")
        return check(self.history, self.declared)

    @property
    def declared(self) -> Declared:
        settings = self.stream_settings
        limits = Limits(settings.body_bytes, settings.live_readers, settings.appends_per_second)
        return Declared(
            self.system.epoch,
            settings.drops_old_data,
            settings.forgets_producers,
            min(settings.body_bytes, Declared().least_body_limit),
            faultless=not self.world.fired,
            limits=limits if self._heeds_refusals and "limits" not in self.system.lacks() else None,
            choices=dict(self.declaration.choices),
            lacks=self.missing(),
            all_headers=True,
            prompt_seconds=self.prompt_seconds,
        )

    def series(self) -> Series:
        return series(self.history)

    def _limits_unheeded(self) -> dict[str, str]:
        server = self.simulated_server
        return unheeded_limits(server, self.missing()) if server else {}

    def _end_in_a_storm(self, answer: Exchange) -> None:
        headline = "A reader asks again without end, though it is told that its stream is closed."
        if is_refusal(answer):
            headline = "A client repeats a refused request without end."
        got = f"it got {describe(answer)} {MOST_REPEATS} times, with no pause"
        evidence = Contrast(f"{answer.name} to stop or to wait", got)
        self.stall = Stall(self.world.stamp(), headline, evidence, answer.name)
        if isinstance(self.world, World):
            self.world.abort(Enough())

    def _note_extra_copy(self, request: Request) -> None:
        method, url, headers, body, topic = request
        copy = exchange(topic, self.world.stamp(), method, url, headers, body)
        copy.complete = False
        self.history.append(copy)

    def _note_outage(self, kind: str) -> None:
        moves_clock = kind == CLOCK_SKEW.name
        self.history.append(Outage(name=kind, start=self.world.stamp(), moves_clock=moves_clock))


def _is_an_accepted_append(operation: object) -> bool:
    if not isinstance(operation, Exchange):
        return False
    return operation.method == "POST" and bool(operation.body) and operation.status in (200, 204)
