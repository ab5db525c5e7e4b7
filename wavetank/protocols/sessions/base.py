"""What the workloads of sessions have in common.

A session's inputs and outputs are streams, so these workloads extend the stream workload. They talk
to a host of agents, and have marks of their own.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from wavetank.protocols.sessions.settings import Settings
from wavetank.protocols.sessions.system import SessionSystem, check_runtime
from wavetank.protocols.streams import settings as streams
from wavetank.protocols.streams.library import ReferenceClient, check_client
from wavetank.protocols.streams.probe import missing_in
from wavetank.protocols.streams.workload import MARKS, Streams, checks_of
from wavetank.protocols.workload import Mark
from wavetank.systems.system import System
from wavetank_impl.sessions import SessionServer
from wavetank_model.sessions.invariants import INVARIANTS

_OWN_MARKS = {
    "slot-cancelled": Mark("A slot said that it was cancelled"),
    "sse-reader-met-cancel": Mark("A reader on an event stream met a cancelled slot"),
    "slot-tombstoned": Mark("A deleted slot answered 410"),
    "misuse-refused": Mark("A write to an output, a wrong type or a wrong fork source was refused"),
    "output-forked": Mark("A fork was cut in an output"),
    "fork-carried-on": Mark("The output of a fork held items"),
    "forks-limited": Mark("A fork was refused by a limit"),
    "copy-completed": Mark("An agent copied a whole stream"),
    "agent-failed": Mark("An agent ran out of retries, and its result was cancelled"),
    "agent-replayed": Mark("An agent went on with its requests after a crash"),
    "append-resent": Mark("A recovered agent sent its pending append again"),
    "budget-survived-crash": Mark("An agent crashed between two retries"),
}


class SessionClients(Streams):
    talks_to: ClassVar[type[System]] = SessionSystem
    defaults = Settings()
    checks = checks_of(INVARIANTS)
    marks: ClassVar[Mapping[str, Mark]] = MARKS | _OWN_MARKS
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "runtime": {"reference": SessionServer},
        "client": {"reference": ReferenceClient},
    }

    settings: Settings

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return check_client(subject) if role == "client" else check_runtime(subject)

    @property
    def stream_settings(self) -> streams.Settings:
        return self.settings.as_streams()

    def missing(self) -> frozenset[str]:
        """A runtime must have every feature, so only the client is asked."""
        return missing_in(client=self.code["client"])
