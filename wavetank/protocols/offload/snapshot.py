"""A copy of all that some appends have left, from which many runs can start."""

from typing import Any, NamedTuple

from msgspec.structs import replace

from wavetank.protocols.offload.system import OffloadSystem
from wavetank.systems.restate.server import Saved
from wavetank_model.offload.views import Append


class Snapshot(NamedTuple):
    """The endpoint holds nothing, so Restate's state and the archive are all there is to copy."""

    server: Saved
    archive: Any
    appends: list[Append]

    @classmethod
    def of(cls, system: OffloadSystem, appends: list[Append]) -> "Snapshot | None":
        """Copies the system. Returns None if work is under way, or an append has not succeeded."""
        if system.server.unfinished or any(each.outcome != "ok" for each in appends):
            return None
        return cls(system.server.save(), system.archive.save(), list(appends))

    def restore(self, system: OffloadSystem) -> None:
        system.archive.restore(self.archive)
        system.server.restore(self.server)

    def long_ago(self) -> "Snapshot":
        """Returns a copy whose appends keep their order, but end before a run's clock starts."""
        shift = self.appends[-1].end + 1
        moved = [replace(a, start=a.start - shift, end=a.end - shift) for a in self.appends]
        return self._replace(appends=moved)
