"""The lives of a session: each runs from a creation to an expiry, and has slots of its own.

A history may not say which life a request met, or whether a PUT with no answer began one. So this
takes the answers in the order of their arrival, and keeps each reading of them that fits the rules.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from wavetank_model.sessions import gaps, rules
from wavetank_model.sessions.expiry import NEVER, Clock, Policy, policies, refreshes, stated_policy
from wavetank_model.sessions.route import Branch
from wavetank_model.streams.calls import Call
from wavetank_model.streams.invariants import DELETE_IS_FINAL, EXPIRES_ON_TIME
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Contrast, Rule, Violation

MOST_READINGS = 200


class Life(NamedTuple):
    birth: Call | None  # None if the history begins after it
    policy: Policy
    first: Call  # the first answer that it gave
    last: Call  # of the requests that found it, the one that began last
    refresh: Call | None = None  # likewise, of those that refreshed its TTL
    ending: Call | None = None  # the first answer to show that it is gone


class Reading(NamedTuple):
    lives: tuple[Life, ...] = ()
    met: tuple[tuple[Call, int], ...] = ()  # which life each request found, where it is not 0
    missed: Call | None = None  # a 404 from before the first life

    def with_life(self, number: int, life: Life) -> "Reading":
        return self._replace(lives=(*self.lives[:number], life, *self.lives[number + 1 :]))


class _Misfit(NamedTuple):
    """Why a reading does not fit. Nearly every answer rules one out, and few become a violation."""

    rule: Rule
    headline: str
    expected: str
    calls: tuple[Call, ...]  # the last has the wrong answer

    def violation(self) -> Violation:
        wrong, names = self.calls[-1], (call.name for call in self.calls)
        contrast = Contrast(self.expected, wrong.answer)
        return self.rule.broken(wrong.end, self.headline, contrast, *names)


class Lives:
    """`readings` has the plainest first. If none fits, `violation` says why that one does not."""

    def __init__(self, branch: Branch, clock: Clock) -> None:
        self._branch, self._clock = branch, clock
        self._births = sorted(branch.possible_births, key=lambda call: call.status != 201)
        self.readings = [Reading()]
        self.violation: Violation | None = None
        self.is_complete = True  # whether every reading was kept
        for call in sorted(_answers(branch) if self._births else (), key=lambda call: call.end):
            step = self._miss if call.status == 404 else self._find
            outcomes = [each for reading in self.readings for each in step(reading, call)]
            fitting = [each for each in outcomes if isinstance(each, Reading)]
            if not fitting:
                misfit = next(each for each in outcomes if isinstance(each, _Misfit))
                self.violation = misfit.violation()
                return
            self.is_complete &= len(fitting) <= MOST_READINGS
            self.readings = fitting[:MOST_READINGS]

    def _miss(self, reading: Reading, call: Call) -> Iterator[Reading | _Misfit]:
        lives = reading.lives
        if not lives:
            yield reading._replace(missed=call)
        elif call.start < lives[-1].first.end or lives[-1].ending:
            yield reading
        else:
            yield self._checked(reading, len(lives) - 1, lives[-1]._replace(ending=call))

    def _find(self, reading: Reading, call: Call) -> Iterator[Reading | _Misfit]:
        for number, life in reversed(list(enumerate(reading.lives))):
            may_be_there = life.ending is None or call.start < life.ending.end
            if may_be_there and (life.birth is call or not self._creates(call)):
                yield self._meet(reading, number, call)
        yield from self._begin(reading, call)

    def _begin(self, reading: Reading, call: Call) -> Iterator[Reading | _Misfit]:
        """The readings in which this is the first answer of a new life."""
        lives, gone = reading.lives, reading.missed
        if lives:
            gone = lives[-1].ending
            ended = self._checked(reading, len(lives) - 1, lives[-1]._replace(ending=gone or call))
            if isinstance(ended, _Misfit):
                yield ended
                return
            reading = ended
        starts: dict[tuple[Policy, Call | None], Call | None] = {}
        births = [call] if self._creates(call) else self._births
        for birth in births:
            if self._may_begin(birth, reading, call):
                # Of those with no 201, any one stands for all that give the same expiry.
                for policy in policies(birth, self._branch.family):
                    starts.setdefault((policy, birth if birth.status == 201 else None), birth)
        if not (starts or gone or lives):
            starts[NEVER, None] = None
        for (policy, _), start in starts.items():
            begun = reading._replace(lives=(*reading.lives, Life(start, policy, call, call)))
            yield self._meet(begun, len(lives), call)
        before = gone
        if lives and not gone:
            before = lives[-1].last
        if before and not starts:
            headline = f"{self._branch.path} is back, though no PUT created it again."
            yield _broken(rules.ONLY_PUT_REVIVES, headline, "404, as it had expired", before, call)

    def _may_begin(self, birth: Call, reading: Reading, first: Call) -> bool:
        if birth.end < first.end or birth.start > first.end:
            return False
        if not reading.lives:
            return True
        is_used = any(life.birth is birth for life in reading.lives)
        return birth.method == "PUT" and not self._branch.is_fork and not is_used

    def _meet(self, reading: Reading, number: int, call: Call) -> Reading | _Misfit:
        life, path = reading.lives[number], self._branch.path
        if number and self._branch.is_fork:
            headline = f"{path} has expired, and is created again."
            return _broken(
                rules.ONLY_PUT_REVIVES,
                headline,
                "no new fork at its path",
                reading.lives[0].first,
                call,
            )
        due = self._clock.latest_end(life.policy, life.first.end, call)
        if call.start > due:
            expected = f"404, as it was due to expire {call.start - due:.0f} s before"
            return _broken(
                rules.IDLE_EXPIRES, f"{path} does not expire.", expected, life.first, call
            )
        if call.method == "PUT" and life.birth and not call.source:
            is_same = stated_policy(call) == life.policy
            if call.status == 200 and not is_same:
                headline = f"A PUT states another expiry than {path} has, and is taken."
                return _broken(rules.ONE_EXPIRY, headline, "409", life.birth, call)
            if call.status == 409 and is_same and call.path == path and not call.body:
                headline = f"A PUT states the expiry that {path} has, and is refused."
                return _broken(rules.ONE_EXPIRY, headline, "200", life.birth, call)
        if call.start > life.last.start:
            life = life._replace(last=call)
        if refreshes(call) and (life.refresh is None or call.start > life.refresh.start):
            life = life._replace(refresh=call)
        if number:
            reading = reading._replace(met=(*reading.met, (call, number)))
        return self._checked(reading, number, life)

    def _checked(self, reading: Reading, number: int, life: Life) -> Reading | _Misfit:
        """The reading with this life in it, unless the life ends too soon."""
        ending, birth, path = life.ending, life.birth, self._branch.path
        if not (ending and birth):
            return reading.with_life(number, life)
        due = self._clock.earliest_end(life.policy, birth, None, ending.end)
        if ending.end < due:
            headline = f"{path} is gone before its time."
            if self._creates(ending):
                headline = f"{path} is created again before its time is over."
            return _broken(
                rules.LASTS_ITS_TIME, headline, _lasting(due, ending), life.first, ending
            )
        refresh = life.refresh
        due = self._clock.earliest_end(life.policy, birth, refresh, ending.end)
        if refresh and ending.end < due:
            rule = rules.MANIFEST_REFRESHES if refresh.path == path else rules.USE_REFRESHES
            headline = (
                f"{path} expires early, {ending.end - refresh.start:.2f} s after its last use."
            )
            return _broken(rule, headline, _lasting(due, ending), birth, refresh, ending)
        return reading.with_life(number, life)

    def _creates(self, call: Call) -> bool:
        return call.status == 201 and call.path.startswith(self._branch.path)


def may_end_from(life: Life, clock: Clock) -> float:
    if life.birth is None:
        return math.inf
    by = life.ending.end if life.ending else math.inf
    return clock.earliest_end(life.policy, life.birth, life.refresh, by)


def count_cases(branch: Branch, reading: Reading, clock: Clock, tally: Tally) -> None:
    """Counts the cases that were judged in one reading of a branch's lives.

    Each expiry could have come too soon, and each request after it could have undone it.
    """
    for life in reading.lives:
        if life.policy.deadline is not None and clock.epoch is None:
            tally.skip(gaps.NO_EPOCH, life.ending or life.last)
        elif life.ending and life.birth:
            tally.count(EXPIRES_ON_TIME)
    if not reading.lives:
        return
    if ending := reading.lives[0].ending:
        later = (call for call in branch.known_calls if call.start > ending.end)
        tally.count(DELETE_IS_FINAL, sum(call.status == 404 for call in later))


def _answers(branch: Branch) -> Iterator[Call]:
    """Those that show whether the session was there. The creation of a fork finds its source."""
    for call in branch.known_calls:
        if call.method == "PUT":
            is_repeat = call.path == branch.path and call.status == 409
            shows = call.succeeded or is_repeat
        else:
            shows = call.succeeded or call.is_fenced or call.status in (404, 410)
            shows |= call.status == 409 and call.media in ("", "application/json")
        if shows and not call.cached:
            yield call
    yield from (put for put in branch.fork_requests_from if put.status == 201)


def _lasting(due: float, ending: Call) -> str:
    if due == math.inf:
        return "the session to last, as it has no expiry"
    return f"the session to last at least {due - ending.end:.2f} s more"


def _broken(rule: Rule, headline: str, expected: str, *calls: Call) -> _Misfit:
    return _Misfit(rule, headline, expected, calls)
