"""The workload of a `@wavetank.simulation` test whose system is a Restate application."""

import contextlib
import json
from functools import partial

from wavetank.protocols.custom.restate_system import RestateUnderTest
from wavetank.protocols.custom.workload import Custom
from wavetank.protocols.restate.endings import Ending
from wavetank.protocols.streams.recorder import describe
from wavetank.sim.plan import Step
from wavetank.systems.restate.replays import ReplayWatch
from wavetank.systems.system import System
from wavetank_model.restate import (
    NOTHING_STUCK,
    REPLAY_MATCHES,
    Endings,
    NothingStuck,
    ReplayMatches,
    Replays,
)
from wavetank_model.streams.history import Exchange

_MOST_CHARACTERS = 60
_BAD_INPUT = "Unable to parse an input argument"  # the SDK's error, before the handler begins


class RestateTest(Custom):
    """A test that is judged by Restate's rules too, beside its own assertions."""

    checks = (
        *Custom.checks,
        ReplayMatches(REPLAY_MATCHES._replace(is_occasional=True)),
        NothingStuck(NOTHING_STUCK),
    )
    exposes = ("replays", "endings")
    fault_seconds = 40 * 86_400  # so that a test can wait for a monthly timer
    _longest = "40 simulated days"

    system: RestateUnderTest

    def bind(self, system: System, plan: list[Step]) -> None:
        super().bind(system, plan)
        self._client.read_answer = self._read_answer
        self.world.longest_poll_seconds = 600
        self.replays, self.endings = Replays(), Endings(0, (), ())

    async def prepare(self) -> None:
        watch = ReplayWatch(self.system.server)
        watch.watch(self.system.endpoint)
        self.replays = watch.seen

    async def finish(self) -> None:
        assert self.world.escapes
        if self.world.escapes.all():
            return  # the test has failed, and what it has left may only follow from that
        ending = Ending(self.system.server)
        await ending.wait()
        self.endings, _ = ending.judge()
        if self.undecided:
            self.undecided[0] += self._what_it_waits_for()

    def _what_it_waits_for(self) -> str:
        for request in reversed(self.history):
            if isinstance(request, Exchange) and request.status is None:
                why = self.system.behind(request.name).explanation
                return f": {why}" if why else f": {request.name} or its answer was lost"
        return ""

    def _read_answer(self, answer: Exchange) -> str:
        """Sets the answer's outcome, and returns its words for a story.

        A handler's terminal error is its result, so the call is `ok`. A request that reached no
        handler has failed.
        """
        assert self.world.escapes
        self.world.escapes.behind_last_call = partial(self.system.behind, answer.name)
        if answer.status in (None, 202):
            return describe(answer)
        text = answer.reply.decode(errors="replace")
        if source := answer.reply_headers.get("x-restate-error-source"):
            with contextlib.suppress(ValueError):  # the body may have been cut
                text = json.loads(text)["message"]
            has_run = source == "invocation" and not text.startswith(_BAD_INPUT)
            answer.outcome = "ok" if has_run else "fail"
        text = " ".join(text.split())
        if len(text) > _MOST_CHARACTERS:
            text = f"{text[:_MOST_CHARACTERS]}…"
        return f"{answer.status} {text}".rstrip()
