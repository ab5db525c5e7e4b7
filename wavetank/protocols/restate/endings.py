"""Once the faults have stopped: letting the invocations end, and judging those that do not."""

import asyncio
from collections.abc import Callable

from wavetank.sim.clock import SECOND
from wavetank.systems.restate import waits, wire
from wavetank.systems.restate.invocation import Invocation
from wavetank.systems.restate.server import Server
from wavetank_model.general import Stall
from wavetank_model.restate import Endings
from wavetank_model.verdict import Contrast

_HORIZON_SECONDS = 40 * 86_400  # so that a monthly timer fires
_SECONDS_TO_RETRY = 86_400  # what is resumed gets this long, even past the horizon
_MOST_ENTRIES = 400  # new ones, as an application may keep itself busy for ever
_HOPELESS_ATTEMPTS = 55  # in a row, with no fault; a handler that pauses sooner is resumed
_ATTEMPTS_BEFORE_SHELVING = 4

_BUSY = "it was still at work when the run ended"
_MISMATCHED = "it is held up by a replay that differs, which replay-matches-journal reports"
_EXCUSED = "it keeps failing, and the test may be the cause"
_SHELVED = "it fails as another does, which was judged in its place"


class Ending:
    """The end of one run.

    An invocation is *hopeless* once it has failed many times in a row with no fault, and *shelved*
    while another that fails on the same line is tried in its place.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._first_entries = self._entries()
        self._progress: dict[Invocation, tuple[int, int]] = {}  # journal length, and at which try
        self._shelved: set[Invocation] = set()

    async def wait(self) -> None:
        """Lets time pass, in ever longer steps, until nothing more would change."""
        world, pause = self._server.world, 0.5
        deadline_us = world.now_us + _HORIZON_SECONDS * SECOND
        while world.now_us < deadline_us and not self._is_at_rest():
            before = self._entries()
            if before - self._first_entries > _MOST_ENTRIES:
                return
            await asyncio.sleep(pause)
            if self._entries() - before < _MOST_ENTRIES / 8:
                pause *= 2
            if self._tend_to_failures():
                pause = min(pause, 60)
                deadline_us = max(deadline_us, world.now_us + _SECONDS_TO_RETRY * SECOND)

    def judge(
        self, excuse: Callable[[Invocation], str] = lambda invocation: ""
    ) -> tuple[Endings, dict[str, str]]:
        """Returns the invocations that are stuck, and by handler any doubt about that.

        `excuse` says why the test may be to blame for an invocation that keeps failing, if it may.
        """
        unfinished = self._server.unfinished.values()
        stuck: dict[str, Stall] = {}
        unjudged, doubts = [], {}
        for invocation in unfinished:
            cause = waits.cause_of(invocation, unfinished)
            if cause is None:
                if invocation.status in ("running", "backing-off"):
                    unjudged.append(_BUSY)
                continue
            culprit = cause.culprits[0]
            if not waits.is_failing(culprit):  # so it is in a deadlock
                stuck.setdefault(cause.headline, self._stall(cause))
            elif _is_mismatched(culprit):
                unjudged.append(_MISMATCHED)
            elif not self._is_hopeless(culprit):
                unjudged.append(_SHELVED if culprit in self._shelved else _BUSY)
            elif doubt := excuse(culprit):
                unjudged.append(_EXCUSED)
                doubts[culprit.handler.title] = doubt
            else:
                stuck.setdefault(cause.headline, self._stall(cause))
        judged = len(self._server.invocations) - len(unjudged)
        return Endings(judged, list(stuck.values()), unjudged), doubts

    def _tend_to_failures(self) -> bool:
        """Resumes those that deserve more attempts, and says whether it did.

        To see one out of attempts costs more than the rest of a run. So of those that fail on the
        same line, only one is tried at a time, and the others are shelved.
        """
        tried, has_resumed = set(), False
        for each in list(filter(waits.is_failing, self._server.unfinished.values())):
            kind = each.handler.title, each.setback and each.setback.place
            is_spare = kind in tried or _is_mismatched(each)
            if self._calm_attempts(each) >= _ATTEMPTS_BEFORE_SHELVING and is_spare:
                self._shelved.add(each)
                self._server.pause(each)
                continue
            tried.add(kind)
            if each.status == "paused" and not self._is_hopeless(each):
                self._shelved.discard(each)
                self._server.resume(each)
                has_resumed = True
        return has_resumed

    def _stall(self, cause: waits.Cause) -> Stall:
        first, *others = (each.topic for culprit in cause.culprits for each in culprit.lineage())
        now = self._server.world.stamp()
        expected = f"{cause.culprits[0].topic} to end once the faults had stopped"
        got, _, note = cause.evidence.partition("\n")
        return Stall(now, cause.headline, Contrast(expected, got, note), first, tuple(others))

    def _is_at_rest(self) -> bool:
        """Whether time alone would change nothing."""
        for each in self._server.unfinished.values():
            if waits.is_failing(each):
                if not (each in self._shelved or self._is_hopeless(each)):
                    return False
            elif each.status != "queued" and (each.status != "suspended" or _has_slept(each)):
                return False
        return True

    def _is_hopeless(self, invocation: Invocation) -> bool:
        is_given_up = invocation.status == "paused" or invocation.failures >= _HOPELESS_ATTEMPTS
        return self._calm_attempts(invocation) >= _HOPELESS_ATTEMPTS and is_given_up

    def _calm_attempts(self, invocation: Invocation) -> int:
        """Counts its attempts since the faults stopped and it was last seen to get further."""
        length, since = self._progress.get(invocation, (-1, 0))
        if length != len(invocation.journal):
            since = invocation.attempts
            self._progress[invocation] = len(invocation.journal), since
        return invocation.attempts - since

    def _entries(self) -> int:
        return sum(1 + len(each.journal) for each in self._server.invocations.values())


def _is_mismatched(invocation: Invocation) -> bool:
    setback = invocation.setback
    return setback is not None and setback.failure.code == wire.JOURNAL_MISMATCH


def _has_slept(invocation: Invocation) -> bool:
    return any(frame.type == wire.Type.SLEEP for frame in invocation.journal)
