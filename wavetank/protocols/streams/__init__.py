"""Durable Streams as a workload."""

from collections.abc import Mapping
from functools import cache
from random import Random
from typing import Any, ClassVar

from wavetank.protocols.base import Findings, Workload, check_arguments
from wavetank.protocols.streams import features
from wavetank.protocols.streams.generate import Generator
from wavetank.protocols.streams.library import ReferenceClient
from wavetank.protocols.streams.marks import MARKS, RACES
from wavetank.protocols.streams.run import Run, durability_of, parameters_of
from wavetank.protocols.streams.settings import Settings
from wavetank.sim import faults
from wavetank.sim.plan import Step
from wavetank.sim.scratch import private_directory
from wavetank.sim.world import World
from wavetank_impl.streams import StreamServer
from wavetank_model.streams import invariants

HTTP_FAULTS = (
    faults.DELAY,
    faults.DROP,
    faults.DUPLICATE,
    faults.PARTITION,
    faults.DISCONNECT,
    faults.CUT,
    faults.EARLY_END,
    faults.RECHUNK,
)
DISK_FAULTS = (faults.SLOW_STORAGE, faults.EIO, faults.ENOSPC, faults.FAILED_FSYNC)
_POWER = ["power-loss", "torn-write", "unsynced-data-dropped"]
_LIMITS = ["read-paged", "rate-limited", "readers-limited", "too-large", "poll-timed-out"]


class Streams(Workload[Settings]):
    name = "streams"
    settings = Settings
    invariants = invariants.INVARIANTS
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "server": {"reference": StreamServer},
        "client": {"reference": ReferenceClient},
    }
    faults = (
        *HTTP_FAULTS,
        faults.STALE_CACHE,
        faults.SERVER_CRASH,
        faults.SERVER_PAUSE,
        faults.CLOCK_SKEW,
        faults.POWER_LOSS,
        faults.TORN_WRITE,
        *DISK_FAULTS,
    )
    marks: ClassVar[Mapping[str, str]] = MARKS | RACES

    def check_subject(self, role: str, subject: Any) -> str | None:
        if role == "client":
            has_part = hasattr(subject, "reader") or hasattr(subject, "writer")
            is_adapter = isinstance(subject, type) and has_part
            return None if is_adapter else "it is not a class with a `reader` or a `writer` method"
        if not callable(subject) or "receive" in parameters_of(subject):
            return "it is not a function that builds a new ASGI application for each run"
        return check_arguments(subject, ("files", "limits"))

    def generate(self, settings: Settings, random: Random) -> list[Step]:
        return Generator(settings, random).steps()

    def simulate(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> Findings:
        steps = features.without(_missing(server := subjects["server"]), steps)
        with private_directory(not _is_ours(server)):
            return world.run(Run(world, settings, subjects, steps).main())

    def not_checked(self, settings: Settings, subjects: Mapping[str, Any]) -> list[str]:
        durability = durability_of(subjects["server"])
        names = [] if durability == "power" else list(_POWER)
        if durability == "none":
            names += [
                "server-crash",
                "log-compacted",
                "unavailable",
                *(k.name for k in DISK_FAULTS),
            ]
        if not _is_ours(server := subjects["server"]):
            names += ["log-compacted", "unavailable", *features.not_checked(_missing(server))]
            names += [] if "files" in parameters_of(server) else [k.name for k in DISK_FAULTS]
            names += [*_LIMITS, "stale-cache", "poll-woken-by-close", "close-repeated"]
            names += ["retry-met-append"] * (durability == "none")
        if not issubclass(subjects["client"], ReferenceClient):
            names += ["reader-ended", "reader-resumed", "retry-met-append"]
        return names + self.unused_rules(settings)

    @staticmethod
    def unused_rules(settings: Settings) -> list[str]:
        mix = settings.mix
        unused = {
            invariants.FORK_ISOLATION: not mix.fork,
            invariants.DELETE_IS_FINAL: not (mix.delete or settings.expiring_share),
            invariants.EXPIRES_ON_TIME: not settings.expiring_share,
            invariants.PENDING_APPEND_UNCHANGED: not (mix.write or mix.restart),
        }
        return [rule.name for rule, is_unused in unused.items() if is_unused]


def _is_ours(server: Any) -> bool:
    return isinstance(server, type) and issubclass(server, StreamServer)


@cache
def _missing(server: Any) -> frozenset[str]:
    if _is_ours(server):
        return frozenset()
    world, subjects = World(), {"server": server, "client": ReferenceClient}
    with private_directory():
        return world.run(Run(world, Settings(), subjects, []).probe())
