"""The rules that any Restate application must keep, whatever it is for.

Restate records each step of an invocation in a *journal*. To resume after a failure or a long wait,
it runs the handler again from its first line, and answers each step from the journal: a *replay*.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wavetank_model.check import Answer, Stated
from wavetank_model.general import OWN_RULE, Stall
from wavetank_model.verdict import Contrast, Invariant

_DURABLE_STEPS = 'The page "Durable Steps" at docs.restate.dev'

REPLAY_MATCHES = Invariant(
    "replay-matches-journal",
    "When Restate runs a handler again to resume it (a replay), the handler takes the same steps "
    "that Restate recorded the first time (its journal)",
    _DURABLE_STEPS,
    ("journal",),
    harm="stall",
)
EFFECTS_INSIDE_RUN = Invariant(
    "effects-inside-run",
    "Each outside call and file write is inside a `ctx.run`, so that it is not repeated when "
    "Restate runs the handler again to resume it",
    _DURABLE_STEPS,
    ("journal",),
    harm="repeated-effect",
)
NOTHING_STUCK = Invariant(
    "eventually-delivered",
    "Once the faults stop, no invocation stays paused or deadlocked",
    OWN_RULE,
    harm="stall",
)


class Mismatch(NamedTuple):
    time: float
    topic: str
    handler: str
    journaled: str
    replayed: str
    place: str  # the line of the handler, if it is known
    is_elsewhere: bool = False  # the replay was in another process


class Effect(NamedTuple):
    """Something that a handler did to the outside world, and not inside a `run`."""

    time: float
    topic: str
    handler: str
    attempt: int
    what: str  # "writes ledger.txt"
    place: str
    is_replayed: bool  # the journal already held a later step


@dataclass
class Replays:
    """What was seen of the replays in one run."""

    count: int = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)


class Endings(NamedTuple):
    """What became of the invocations of one run."""

    judged: int  # those that ended, or that wait for something that may never be sent
    stuck: Sequence[Stall]
    unjudged: Sequence[str]  # a reason for each of the others


def journal_contrast(journaled: str, replayed: str) -> Contrast:
    return Contrast(f"what the journal has: {journaled}", f"what the replay has: {replayed}")


class ReplayMatches(Stated):
    """A case is a replay."""

    def judge(self, replays: Replays) -> Iterator[Answer]:
        yield self.held(replays.count)
        for each in replays.mismatches:
            where = " in another process" if each.is_elsewhere else ""
            headline = f"A replay of {each.handler}{where} differs from its journal."
            contrast = journal_contrast(each.journaled, each.replayed).noting(each.place)
            yield self.invariant.broken(each.time, headline, contrast, each.topic)


class EffectsInsideRun(Stated):
    """A case is a replay.

    An effect after the journal's last step is no violation, since a `run` would repeat it too.
    """

    def judge(self, replays: Replays) -> Iterator[Answer]:
        yield self.held(replays.count)
        first_attempts: dict[tuple[str, str, str], int] = {}
        for each in replays.effects:
            first = first_attempts.setdefault((each.topic, each.what, each.place), each.attempt)
            if each.is_replayed and each.attempt > first:
                headline = f"A replay of {each.handler} repeats an effect that is not in a `run`."
                contrast = Contrast(
                    f"only attempt {first} {each.what}",
                    f"attempt {each.attempt} also {each.what}",
                    each.place,
                )
                yield self.invariant.broken(each.time, headline, contrast, each.topic)
                return


class NothingStuck(Stated):
    """A case is an invocation."""

    def judge(self, endings: Endings) -> Iterator[Answer]:
        yield self.held(endings.judged)
        yield from (stall.breaks(self.invariant) for stall in endings.stuck)
        yield from (self.unjudged(why) for why in endings.unjudged)


REPLAY_CHECKS = ReplayMatches(REPLAY_MATCHES), EffectsInsideRun(EFFECTS_INSIDE_RUN)
CHECKS = (*REPLAY_CHECKS, NothingStuck(NOTHING_STUCK))
