"""Golem's sessions as a workload."""

from collections.abc import Mapping
from random import Random
from typing import Any, ClassVar

from wavetank.protocols.base import Findings, Workload
from wavetank.protocols.sessions import durable
from wavetank.protocols.sessions.pipe import PipeGenerator
from wavetank.protocols.sessions.run import PipeRun
from wavetank.protocols.sessions.settings import Settings
from wavetank.protocols.streams import DISK_FAULTS, HTTP_FAULTS, Streams
from wavetank.protocols.streams.library import ReferenceClient
from wavetank.protocols.streams.marks import MARKS
from wavetank.sim import faults
from wavetank.sim.plan import Step
from wavetank.sim.world import World
from wavetank_impl.sessions import SessionServer
from wavetank_model.sessions import invariants

OWN_MARKS = {
    "slot-cancelled": "A slot said that it was cancelled",
    "sse-reader-met-cancel": "A reader on an event stream met a cancelled slot",
    "slot-tombstoned": "A deleted slot answered 410",
    "misuse-refused": "A write to an output, a wrong type or a wrong fork source was refused",
    "output-forked": "A fork was cut in an output",
    "fork-carried-on": "The output of a fork held items",
    "forks-limited": "A fork was refused by a limit",
    "copy-completed": "An agent copied a whole stream",
    "agent-failed": "An agent ran out of retries, and its result was cancelled",
    "agent-replayed": "An agent went on with its requests after a crash",
    "append-resent": "A recovered agent sent its pending append again",
    "budget-survived-crash": "An agent crashed between two retries",
}


def check_runtime(subject: Any) -> str | None:
    is_server = isinstance(subject, type) and issubclass(subject, SessionServer)
    return None if is_server else "it is not a subclass of wavetank_impl.sessions.SessionServer"


class Sessions(Workload[Settings]):
    name = "sessions"
    settings = Settings
    invariants = invariants.INVARIANTS
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "runtime": {"reference": SessionServer},
        "client": {"reference": ReferenceClient},
    }
    faults = (
        *HTTP_FAULTS,
        faults.SERVER_CRASH,
        faults.SERVER_PAUSE,
        faults.PEER_CRASH,
        faults.POWER_LOSS,
        faults.TORN_WRITE,
        *DISK_FAULTS,
    )
    marks: ClassVar[Mapping[str, str]] = MARKS | OWN_MARKS

    def check_subject(self, role: str, subject: Any) -> str | None:
        return (
            check_runtime(subject) if role == "runtime" else Streams().check_subject(role, subject)
        )

    def generate(self, settings: Settings, random: Random) -> list[Step]:
        if settings.agent == "pipe":
            return PipeGenerator(settings.as_streams(), random).steps()
        return durable.generate(settings, random)

    def simulate(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> Findings:
        run = PipeRun if settings.agent == "pipe" else durable.DurableRun
        return world.run(run(world, settings, subjects, steps).main())

    def not_checked(self, settings: Settings, subjects: Mapping[str, Any]) -> list[str]:
        unused = [invariants.CANCEL_IS_FINAL, invariants.ROUTE_RULES]
        if settings.agent == "pipe":
            unused = [invariants.REPLAY_REPEATS_NOTHING, invariants.PRODUCER_DIVERGED]
        elif settings.agent == "branch":
            unused.append(invariants.OUTPUT_FOLLOWS_INPUT)
        return [rule.name for rule in unused] + Streams.unused_rules(settings.as_streams())
