"""A Restate application as the system of a test."""

import asyncio
from collections.abc import Mapping
from typing import Any

from wavetank.sim import faults
from wavetank.sim.clock import SECOND
from wavetank.sim.escapes import Behind
from wavetank.systems.asgi import Asgi
from wavetank.systems.restate.system import Restate

# An application may be busy for ever, as a job that schedules itself is, so the wait is bounded.
_BUSY_SECONDS = 60
_QUIET_US = SECOND


class RestateUnderTest(Restate):
    faults = (*Restate.faults, faults.CUT, faults.RECHUNK)

    def __init__(self, app: Any, offers: Mapping[str, Any], hosts: Mapping[str, Asgi]) -> None:
        super().__init__(app)
        self.offers, self.hosts = offers, hosts
        self.address: str | None = None  # a second host name for the ingress

    def start(self) -> None:
        if self.world.escapes:
            self.world.escapes.is_exempt = _is_the_sdks
        super().start()
        self.http.on_extra_copy = lambda request: self.on_extra_copy(request)
        if self.address:
            self.http.serve(self.address, self.routes)
        self.server.label = lambda call: f"of {call.service}/{call.key}".removesuffix("/")

    def allow_faults(self) -> None:
        super().allow_faults()
        self.world.allow(faults.PARTITION, self.http.partition)

    def why_not_ready(self) -> str:
        if reason := super().why_not_ready():
            return reason
        if not self.server.process.up:
            return "the Restate server is down"
        return "" if self.endpoint.is_up else "the endpoint is down"

    def behind(self, topic: str) -> Behind:
        invocation = self.routes.invocations.get(topic)
        if invocation is None:
            return Behind((topic,))
        if invocation.outcome is not None:
            return Behind((invocation.topic, topic))
        _, culprits = self.diagnose(topic) or ("", ())
        return Behind((*culprits, invocation.topic, topic), self.explain(topic))

    def is_idle(self) -> bool:
        """Always: an invocation may rightly wait for days, so the workload does the waiting."""
        return True

    async def catch_up(self) -> None:
        """Waits until each invocation has ended, or waits for a timer or for something to come."""
        world = self.world
        busy_until_us = max(world.now_us, world.quiet_at_us) + _BUSY_SECONDS * SECOND

        def has_caught_up() -> bool:
            unfinished = self.server.unfinished.values()
            if any(each.setback and each.status != "paused" for each in unfinished):
                return False
            if not unfinished or world.now_us > busy_until_us:
                return True
            return world.now_us - world.events[-1].time_us > _QUIET_US

        await world.wait_until(has_caught_up)


def _is_the_sdks(task: asyncio.Task[Any]) -> bool:
    """Whether the SDK started this task.

    Its own tasks raise when an attempt fails, and the server hears of that in another way.
    """
    frame = getattr(task.get_coro(), "cr_frame", None)
    return frame is not None and frame.f_globals.get("__package__") == "restate"
