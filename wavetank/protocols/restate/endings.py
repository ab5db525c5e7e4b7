"""Once the faults have stopped: letting the invocations end, and judging those that do not."""

import asyncio
from collections.abc import Iterator, Mapping

from wavetank.sim.clock import SECOND
from wavetank.systems.restate import waits, wire
from wavetank.systems.restate.invocation import Invocation
from wavetank.systems.restate.server import Server
from wavetank_model.general import Stall
from wavetank_model.restate import Endings

_HORIZON_SECONDS = 40 * 86_400  # so that a monthly timer fires
_MOST_ENTRIES = 400  # new ones, as an application may keep itself busy for ever
_HOPELESS_ATTEMPTS = 55  # in a row, with no fault; a handler that pauses sooner is resumed

_BUSY = "it was still at work when the run ended"
_MISMATCHED = "it is held up by a replay that differs, which replay-matches-journal reports"
GUESSED = "it fails, perhaps only because a value was made up with no schema"


class Ending:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._first_entries = self._entries()
        self._progress: dict[Invocation, tuple[int, int]] = {}  # journal length, and at which try

    async def wait(self) -> None:
        world, pause = self._server.world, 0.5
        deadline_us = world.now_us + _HORIZON_SECONDS * SECOND
        while world.now_us < deadline_us and not self._is_at_rest():
            before = self._entries()
            if before - self._first_entries > _MOST_ENTRIES:
                return
            await asyncio.sleep(pause)
            if self._entries() - before < _MOST_ENTRIES / 8:
                pause *= 2
            for each in list(self._server.unfinished.values()):
                if each.status == "paused" and not self._is_hopeless(each):
                    self._server.resume(each)
                    pause = min(pause, 60)

    def judge(self, guesses: Mapping[str, str]) -> tuple[Endings, dict[str, str]]:
        """Also returns, by handler, why it is in doubt whether that one is stuck."""
        unfinished = self._server.unfinished.values()
        stuck: dict[str, Stall] = {}
        unjudged, doubts = [], {}
        for invocation in unfinished:
            cause = waits.cause_of(invocation, unfinished)
            culprit = cause.culprits[0] if cause else invocation
            if cause is None:
                if invocation.status in ("running", "backing-off"):
                    unjudged.append(_BUSY)
            elif not waits.is_failing(culprit):
                stuck.setdefault(cause.headline, self._stall(cause))
            elif _is_mismatched(culprit):
                unjudged.append(_MISMATCHED)
            elif not self._is_hopeless(culprit):
                unjudged.append(_BUSY)
            elif setting := next(_guesses_behind(culprit, guesses), None):
                unjudged.append(GUESSED)
                error = culprit.setback.failure.message if culprit.setback else "a pause"
                doubts[culprit.handler.title] = f"it is stuck on {error}; set {setting}"
            else:
                stuck.setdefault(cause.headline, self._stall(cause))
        judged = len(self._server.invocations) - len(unjudged)
        return Endings(judged, list(stuck.values()), unjudged), doubts

    def _stall(self, cause: waits.Cause) -> Stall:
        first, *others = (each.topic for culprit in cause.culprits for each in _chain(culprit))
        now = self._server.world.stamp()
        return Stall(now, cause.headline, cause.evidence, first, tuple(others))

    def _is_at_rest(self) -> bool:
        """Whether time alone would change nothing."""
        for each in self._server.unfinished.values():
            if waits.is_failing(each):
                if not (_is_mismatched(each) or self._is_hopeless(each)):
                    return False
            elif each.status != "queued" and (each.status != "suspended" or _has_slept(each)):
                return False
        return True

    def _is_hopeless(self, invocation: Invocation) -> bool:
        """Whether it has had its share of attempts, with no fault, and got no further."""
        length, since = self._progress.get(invocation, (-1, 0))
        if length != len(invocation.journal):
            since = invocation.attempts
            self._progress[invocation] = len(invocation.journal), since
        is_given_up = invocation.status == "paused" or invocation.failures >= _HOPELESS_ATTEMPTS
        return is_given_up and invocation.attempts - since >= _HOPELESS_ATTEMPTS

    def _entries(self) -> int:
        return sum(1 + len(each.journal) for each in self._server.invocations.values())


def _is_mismatched(invocation: Invocation) -> bool:
    setback = invocation.setback
    return setback is not None and setback.failure.code == wire.JOURNAL_MISMATCH


def _has_slept(invocation: Invocation) -> bool:
    return any(frame.type == wire.Type.SLEEP for frame in invocation.journal)


def _chain(invocation: Invocation | None) -> Iterator[Invocation]:
    """It, and those that led to it."""
    while invocation:
        yield invocation
        invocation = invocation.parent


def _guesses_behind(invocation: Invocation, guesses: Mapping[str, str]) -> Iterator[str]:
    """A guess can reach a handler through its callers, or through the state of its service."""
    return (guesses[e.call.service] for e in _chain(invocation) if e.call.service in guesses)
