"""Where a test's results go, and how its failure is told."""

import hashlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TypeGuard

import msgspec
import pytest
from hypothesis.errors import HypothesisException
from msgspec.structs import replace

from wavetank.errors import BadInput
from wavetank.search.failure import Failure, Origin
from wavetank.search.found import Found
from wavetank.search.text import printable, pytest_command, replay_command
from wavetank.search.trial import Trial
from wavetank.search.workers import fixed_hash_seed
from wavetank.testing.context import context
from wavetank.testing.naming import InHand
from wavetank_model.verdict import Violation

_LONGEST_NAME = 60


class Violated(AssertionError):
    """Fails a test. Its message is the story and its replay, or why nothing was proved."""

    __module__ = "wavetank"


def folder_for(name: str, chosen: Sequence[InHand]) -> Path:
    """The result folder. Each test, each parameter set and each distinct campaign has its own."""
    call = msgspec.json.encode([(each.name, each.document) for each in chosen]).decode()
    identity = call
    if test := context.test:
        if call not in test.calls:
            test.calls.append(call)
        name, identity = test.node.partition("::")[2], f"{test.node} {test.calls.index(call)}"
    # Two names can differ only in what a file's name cannot hold.
    mark = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:6]
    words = "-".join(re.findall(r"\w+", name, re.ASCII))
    return context.from_home(context.out) / f"{words[:_LONGEST_NAME]}-{mark}"


def failure_of(scenario: InHand, trial: Trial, invariant: str) -> Failure:
    origin = Origin(context.test.node, scenario.needs_pytest) if context.test else None
    failure = Failure.of(scenario, trial, invariant)
    return replace(failure, hash_seed=fixed_hash_seed(), origin=origin)


def told(failure: Failure, file: Path) -> str:
    if context.saved:  # the file is as it was
        failure = replace(failure, hash_seed=context.saved.hash_seed)
    lines = [failure.render(), "", replay_command(Found(failure, file, False))]
    if failure.origin and not failure.origin.needs_pytest:
        lines.append(f"or, with no fixtures: wavetank replay {shlex.quote(str(file))}")
    if failure.hash_seed is None:
        lines.append("No hash seed is recorded, since PYTHONHASHSEED was not set to a number.")
    lines += hash_seed_doubts()
    return printable("\n".join(lines))


def tell_of_example(
    scenario: InHand, trial: Trial, violation: Violation, example: tuple[str, str] | None = None
) -> str:
    """Saves and tells a failure that only the code of a Hypothesis test can bring about."""
    trial.findings.violations = [violation]
    failure = failure_of(scenario, trial, violation.invariant)
    if failure.origin is None:
        return printable(f"{failure.render()}\n\nUnder pytest, it would get a replay command.")
    failure = replace(failure, origin=Origin(failure.origin.node, True, example))
    if context.replay:
        return told(failure, context.replay)
    # One test can fail at several lines, and Hypothesis reports each.
    place = hashlib.sha256(violation.evidence.encode(errors="replace")).hexdigest()[:6]
    file = folder_for(scenario.name, [scenario]) / f"{violation.invariant}-{place}.json"
    return told(failure, failure.write(file))


def is_the_tests_failure(error: BaseException | None) -> TypeGuard[BaseException]:
    """Whether this is a failure of the test's own code, which still needs a story.

    Our own errors have theirs already. A skip, or Hypothesis giving up an example, needs none.
    """
    if isinstance(error, Violated | BadInput | HypothesisException | pytest.xfail.Exception):
        return False
    return isinstance(error, Exception | pytest.fail.Exception)


def hash_seed_doubts() -> list[str]:
    """A doubt if this replay may order sets otherwise than the run that failed did."""
    saved, own = context.saved, fixed_hash_seed()
    if saved is None or context.replay is None or saved.hash_seed in (None, own):
        return []
    command = f"PYTHONHASHSEED={saved.hash_seed} wavetank replay {context.replay}"
    if saved.origin:
        command = pytest_command(saved, context.replay)
    has = "a random one" if own is None else own
    return [
        f"the failure was found with hash seed {saved.hash_seed}, and this process has {has}. "
        f"To match it, run: {command}"
    ]
