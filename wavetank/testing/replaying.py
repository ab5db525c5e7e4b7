"""`pytest --wavetank-replay FILE`: the test runs as it always does, but with the saved plan."""

from functools import partial

from hypothesis.errors import DidNotReproduce

from wavetank.search.failure import Failure
from wavetank.search.replay import compare
from wavetank.search.trial import Trial
from wavetank.testing.context import RunningTest, context
from wavetank.testing.naming import InHand
from wavetank.testing.reporting import Violated, failure_of, hash_seed_doubts, told


def saved_for(name: str) -> Failure | None:
    """The failure that is being replayed, if it is one of this scenario."""
    return context.saved if context.saved and context.saved.scenario == name else None


def judge(saved: Failure, scenario: InHand, trial: Trial) -> None:
    """Raises if the plan fails again. If not, the verdict waits for the end of the test."""
    __tracebackhide__ = True
    assert context.replay
    again = compare(saved, trial, partial(failure_of, scenario, trial))
    if again.failure:
        raise Violated(told(again.failure, context.replay))
    if context.test:
        context.test.replays.append(again)


def conclude(test: RunningTest) -> tuple[list[str], list[str]]:
    """For a test that has passed, returns why that proves nothing, and the notes on its pass."""
    saved = context.saved
    assert saved
    title = f"{saved.scenario}  seed {saved.plan.seed}"
    if not test.replays:
        return [f"INCONCLUSIVE {title}: the test did not get to it, so nothing was replayed"], []
    best = min(test.replays, key=lambda again: len(again.doubts))
    doubts = [f"INCONCLUSIVE {title}: {doubt}" for doubt in best.doubts + hash_seed_doubts()]
    return doubts, [f"PASS {title}  {saved.invariant} did not break", *best.notes]


def did_not_reproduce(error: BaseException) -> bool:
    """Whether this is how Hypothesis says that a saved example has not failed."""
    return isinstance(error, DidNotReproduce)
