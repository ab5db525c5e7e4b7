"""A real server, as one round sees it."""

from wavetank.sim import faults
from wavetank.sim.clock import SECOND
from wavetank.sim.faults import Fault, FaultKind
from wavetank.systems.http import HttpSystem
from wavetank.systems.live.link import Link
from wavetank.systems.live.rig import Rig
from wavetank.systems.live.stage import RealStage

_NOT_OWNED = "wavetank does not own the server; give it the command with --start"


class RealServer(HttpSystem):
    """A server that runs before the round and after it, and serves other rounds meanwhile."""

    faults: tuple[FaultKind, ...] = (
        faults.DROP,
        faults.DELAY,
        faults.DUPLICATE,
        faults.CUT,
        faults.SERVER_CRASH,
        faults.SERVER_PAUSE,
    )
    timeout_seconds = 10

    world: RealStage

    def __init__(self, world: RealStage, url: str, rig: Rig) -> None:
        self.world, self.url, self.epoch = world, url.rstrip("/"), world.epoch
        self.had_an_outage = False
        self._rig = rig
        self.transport = self._link = Link(
            world, rig.proxy, rig.server, lambda request: self.on_extra_copy(request), rig.endpoint
        )

    @property
    def silent_seconds(self) -> float:
        """How long it has given this round no answer but a 5xx."""
        return (self.world.now_us - self._link.answered_at_us) / SECOND

    def start(self) -> None:
        """Starts nothing, since the processes are up. The round now hears of their outages."""
        for owned in self._rig.owned:
            owned.listeners.append(self._note_outage)

    async def stop(self) -> None:
        for owned in self._rig.owned:
            if self._note_outage in owned.listeners:
                owned.listeners.remove(self._note_outage)
        await self._link.settle()

    def lacks(self) -> dict[str, str]:
        lacking = dict.fromkeys(("disk", "storage"), "no fault reaches a real server's storage")
        lacking["limits"] = "a real server's limits cannot be set from outside"
        if self._rig.server is None:
            lacking |= dict.fromkeys(("owned", "restarts"), _NOT_OWNED)
        elif not self._rig.server.may_kill:
            lacking["restarts"] = "the server's durability is given as `none`"
        return lacking

    def faults_turned_off(self) -> dict[str, str]:
        """The kinds that need an option which was not given, where `lacks` has no word for it."""
        return {}

    def why_not_ready(self) -> str:
        return ""

    def is_idle(self) -> bool:
        return not self._link.held

    async def calm(self) -> None:
        """Nothing: other rounds go on with their faults."""

    def explain(self, topic: str) -> str:
        return ""

    def _note_outage(self, fault: Fault, node: str, text: str) -> None:
        self.had_an_outage = True
        self.on_outage(fault.kind)
        self.world.inject(fault, node, "", text)
