"""The offload protocol as a workload."""

from collections.abc import Mapping
from random import Random
from typing import Any, ClassVar

from wavetank.protocols.base import Findings, Workload
from wavetank.protocols.offload.deployment import RESEND, STRAY_APPLY
from wavetank.protocols.offload.run import Run
from wavetank.protocols.offload.settings import Settings, generate
from wavetank.protocols.offload.sizing import first_offload, prefill
from wavetank.protocols.offload.subject import check_handlers, handlers_of
from wavetank.sim import faults
from wavetank.sim.plan import Step
from wavetank.sim.scratch import private_directory
from wavetank.sim.world import World
from wavetank_impl.offload import Hardened, Original
from wavetank_model.offload.invariants import APPEND_NEVER_WAITS, BACKLOG_DRAINS, INVARIANTS

_DISK_FAULTS = (
    faults.POWER_LOSS,
    faults.TORN_WRITE,
    faults.EIO,
    faults.ENOSPC,
    faults.FAILED_FSYNC,
)
_STORE_FAULTS = (faults.STORE_503, faults.LOST_ACK, faults.LATE_WRITE)
_BY_ANY = ["retry-met-result", "server-recovered-call"]
_FROM_INSIDE = (
    *("archive-before-reclaim", "archive-immutable", "sealed-reservation"),
    *("hot-state-bounded", "backlog-drains"),
)


class Offload(Workload[Settings]):
    name = "offload"
    settings = Settings
    invariants = INVARIANTS
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "handlers": {"hardened": Hardened, "original": Original}
    }
    faults = (
        faults.DELAY,
        faults.DROP,
        faults.DUPLICATE,
        faults.PARTITION,
        faults.DISCONNECT,
        faults.SERVER_CRASH,
        faults.SERVER_PAUSE,
        faults.ENDPOINT_CRASH,
        faults.ENDPOINT_PAUSE,
        faults.CLOCK_SKEW,
        faults.SLOW_STORAGE,
        *_DISK_FAULTS,
        *_STORE_FAULTS,
        faults.CANCEL,
        faults.KILL,
        RESEND,
        STRAY_APPLY,
    )
    marks: ClassVar[Mapping[str, str]] = {
        "offload-committed": "An offload moved the boundary between hot and cold",
        "backlog-committed": "One offload moved several segments",
        "append-during-offload": "An append committed while a reservation stood",
        "view-with-archive": "A reader rebuilt a conversation that had cold segments",
        "read-between-writes": "A shared handler read state that the lock holder had half written",
        "lazy-fallback": "State exceeded the eager limit, so a snapshot was partial",
        "retry-met-result": "A retry met a call that had already completed",
        "retry-joined-call": "A retry met a call that was still running",
        "journal-replayed": "A handler replayed its journal",
        "attempt-lost-after-a-write": "An attempt ended early, with some of its writes applied",
        "killed-after-a-write": "An invocation was killed with some of its writes applied",
        "server-recovered-call": "A restarted server took up an unfinished invocation",
        "invocation-suspended": "A waiting handler was suspended",
        "invocation-paused": "An invocation used up its attempts",
        "private-handler-refused": "The ingress refused a private handler",
        "abandoned-write-landed": "A write of an aborted attempt still took effect",
        "storage-hung": "An archive call was held while the archive hung",
        "unsynced-data-dropped": "A power loss met data that was not synced",
        "write-acknowledgement-lost": "The store kept a write that its caller took for failed",
        "late-write-over-object": "A late write landed on an object that a retry had stored",
        "took-over-archive": "The upgrade met a conversation with cold segments",
        "took-over-miscount": "The upgrade met a sequence number that was too low",
        "took-over-reservation": "The upgrade met an unfinished offload",
        "took-over-moved-archive": "The upgrade met files in a directory that is no longer used",
    }

    def check_subject(self, role: str, subject: Any) -> str | None:
        return check_handlers(subject)

    def generate(self, settings: Settings, random: Random) -> list[Step]:
        return generate(settings, random)

    def simulate(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> Findings:
        handlers = handlers_of(subjects["handlers"])
        before = prefill(handlers, settings, world.seed)
        with private_directory(not handlers.is_ours):
            return world.run(Run(world, settings, handlers, steps, before).main())

    def not_checked(self, settings: Settings, subjects: Mapping[str, Any]) -> list[str]:
        handlers = handlers_of(subjects["handlers"])
        unused = {"files": _STORE_FAULTS, "objects": _DISK_FAULTS}.get(
            handlers.archive_kind(settings.archive),
            (*_STORE_FAULTS, *_DISK_FAULTS, faults.SLOW_STORAGE),
        )
        names = [kind.name for kind in unused]
        if not handlers.is_ours:
            # Which of these other code can reach depends on how it is written.
            certain = _BY_ANY + ["view-with-archive"] * bool(first_offload(handlers, settings))
            names += [*_FROM_INSIDE, *(mark for mark in self.marks if mark not in certain)]
            names += [kind.name for kind in (*_STORE_FAULTS, *_DISK_FAULTS, RESEND, STRAY_APPLY)]
        if not settings.check_backlog:
            names.append(BACKLOG_DRAINS.name)
        if not settings.hang_archive or not handlers.has_port:
            names.append(APPEND_NEVER_WAITS.name)
        return names
