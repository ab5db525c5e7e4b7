"""Clients of the uppercase example, against a real server."""

from functools import partial

from wavetank.errors import BadInput
from wavetank.protocols.sessions import pipe
from wavetank.protocols.sessions.system import CALLS_NOBODY
from wavetank.protocols.sessions.workload import Pipe
from wavetank.protocols.streams.live import LiveStreams
from wavetank.protocols.streams.requests import stream_of
from wavetank.protocols.underway import HARNESS
from wavetank.sim.trace import current_topic


class LivePipe(LiveStreams, Pipe):
    def lacks(self) -> dict[str, str]:
        return super().lacks() | CALLS_NOBODY

    def locate(self, name: str) -> str:
        return pipe.locate(name, f"{self.prefix}-")

    async def probe(self) -> frozenset[str]:
        """A runtime must have every feature, so this only asks whether it is the right route."""
        self._probed = ("inbox-0", "outbox-0", "session-0")
        current_topic.set("probe")
        send = partial(self.clients.requests.send, HARNESS)
        answers = [
            await send("PUT", "session-0"),
            await send("HEAD", "inbox-0"),
            await send("HEAD", "outbox-0"),
        ]
        if [each.status for each in answers] != [201, 200, 200]:
            statuses = ", ".join(str(each.status) for each in answers)
            raise BadInput(
                f"{self.system.url} is not the base of an uppercase route with the slots inbox "
                f"and outbox: a PUT of a session and a HEAD of each slot gave {statuses}"
            )
        return frozenset()

    def streams_made(self) -> list[str]:
        branches = dict.fromkeys(pipe.branch_of(stream_of(step)) for step in self.plan)
        return [f"{kind}-{each}" for each in branches for kind in ("inbox", "outbox", "session")]
