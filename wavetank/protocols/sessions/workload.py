"""The workload `sessions`, whose setting `agent` chooses what is hosted."""

from collections.abc import Sequence
from random import Random
from urllib.parse import urlsplit

from wavetank.protocols.sessions.base import SessionClients
from wavetank.protocols.sessions.durable import DurableAgents
from wavetank.protocols.sessions.pipe import PipeClosing, PipeGenerator, PipeRequests, locate
from wavetank.protocols.sessions.settings import Settings
from wavetank.protocols.sessions.system import PipeSystem
from wavetank.protocols.workload import Workload
from wavetank.sim.plan import Step
from wavetank_model.check import Judgement
from wavetank_model.sessions.check import check
from wavetank_model.sessions.route import Route
from wavetank_model.streams.history import Consumed, Exchange, StreamOperation


class Sessions(SessionClients):
    @classmethod
    def variant(cls, settings: Settings) -> type[Workload]:
        return Pipe if settings.agent == "pipe" else DurableAgents


class Pipe(SessionClients):
    """Clients of the uppercase example."""

    talks_to = PipeSystem
    requests_type = PipeRequests

    def steps(self, random: Random) -> list[Step]:
        return PipeGenerator(self.stream_settings, random).steps()

    def locate(self, name: str) -> str:
        return locate(name)

    async def finish(self) -> None:
        await PipeClosing(self.clients, self.plan, self.reader_seconds).finish()

    def judge(self) -> Judgement:
        misuses = {step.topic for step in self.plan if step.action == "misuse"}
        self.world.marks.update(marks_of(self.history, misuses))
        route = Route(urlsplit(self.system.url).path, body_bytes=self.settings.body_bytes)
        return check(route, self.history, self.declared)


def marks_of(history: Sequence[StreamOperation], misuses: set[str]) -> set[str]:
    marks, cancelled = set[str](), set[str]()
    for each in history:
        if isinstance(each, Exchange) and each.status:
            is_fork, is_output = "stream-forked-from" in each.headers, each.path.endswith("outbox")
            if "stream-cancelled" in each.reply_headers:
                cancelled.add(each.path)
            reached = {
                "slot-cancelled": each.path in cancelled,
                "slot-tombstoned": each.status == 410,
                "misuse-refused": each.name in misuses and each.status in (400, 405),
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
