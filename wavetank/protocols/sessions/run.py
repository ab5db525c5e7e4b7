"""A simulated run of the uppercase example."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from wavetank.protocols.sessions.pipe import PipeClosing, PipeRequests, locate
from wavetank.protocols.sessions.settings import Settings
from wavetank.protocols.streams.run import READER_SECONDS, Run
from wavetank.sim.plan import Step
from wavetank.sim.world import World
from wavetank_impl.sessions import SessionLimits
from wavetank_impl.sessions.example import pipe
from wavetank_model.check import Judgement
from wavetank_model.sessions.check import check
from wavetank_model.sessions.route import Route
from wavetank_model.streams.history import Consumed, Exchange, StreamOperation


class PipeRun(Run):
    base_path = "/pipes/demo/uppercase"
    requests_type = PipeRequests

    def __init__(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> None:
        self._limits = SessionLimits(
            body_bytes=settings.body_bytes,
            forks=settings.forks,
            long_poll_seconds=20,
            sse_seconds=20,
        )
        super().__init__(world, settings.as_streams(), subjects, steps)
        self._site.locate = locate

    def server_of(self, subjects: Mapping[str, Any]) -> tuple[Callable[[], Any], str]:
        runtime = subjects["runtime"]
        return partial(runtime, [pipe], self._disk, self._limits, transport=self._http), "power"

    async def calm_phase(self) -> None:
        await PipeClosing(self._clients, self._steps, READER_SECONDS).finish()

    def judge(self) -> Judgement:
        history = self._site.history
        self._world.marks.update(marks_of(history))
        route = Route(self.base_path, body_bytes=self._limits.body_bytes)
        return check(route, history, self.declared)


def marks_of(history: Sequence[StreamOperation]) -> set[str]:
    marks, cancelled = set[str](), set[str]()
    for each in history:
        if isinstance(each, Exchange) and each.status:
            is_fork, is_output = "stream-forked-from" in each.headers, each.path.endswith("outbox")
            if "stream-cancelled" in each.reply_headers:
                cancelled.add(each.path)
            reached = {
                "slot-cancelled": each.path in cancelled,
                "slot-tombstoned": each.status == 410,
                "misuse-refused": each.name.startswith("misuse") and each.status in (400, 405),
                "output-forked": is_fork and is_output and each.status == 201,
                "fork-carried-on": "/forks/" in each.path
                and is_output
                and len(each.reply) > 2
                and each.status == 200,
                "forks-limited": is_fork and each.status in (409, 429) and b"forks" in each.reply,
            }
            marks.update(mark for mark, holds in reached.items() if holds)
    reads = (each for each in history if isinstance(each, Consumed))
    if any(each.by_sse and each.ending == "error" and each.path in cancelled for each in reads):
        marks.add("sse-reader-met-cancel")
    return marks
