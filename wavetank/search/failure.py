"""A failure file: everything needed to see a violation again.

It holds the scenario and the plan, for a replay, and the story and its events, for a reader.
"""

import hashlib
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from wavetank.errors import BadInput
from wavetank.search import format_1
from wavetank.search import scenario as scenarios
from wavetank.search.losses import harmless_paths
from wavetank.search.scenario import Scenario
from wavetank.search.story import Known, Line, explain
from wavetank.search.trial import Trial
from wavetank.sim.plan import Plan
from wavetank.sim.trace import Event, link
from wavetank_model.general import ASSERTION
from wavetank_model.verdict import Contrast, Harm

FORMAT = 2
MOST_BYTES = 64 * 1024 * 1024
_INDENT = " " * 5
_WIDEST_CALL = 34  # a longer one pushes its own result aside, and not the whole column


class _Header(msgspec.Struct):
    kind: str
    format: int


class Origin(msgspec.Struct, frozen=True):
    """The pytest test that found a failure."""

    node: str  # as pytest's command line takes it
    needs_pytest: bool  # nothing else can set the test up again
    example: tuple[str, str] | None = None  # the arguments of Hypothesis's `reproduce_failure`


class Failure(msgspec.Struct, frozen=True, kw_only=True):
    kind: str = "wavetank-failure"
    format: int = FORMAT
    scenario: str
    invariant: str
    headline: str
    evidence: str
    story: list[Line]
    digest: str  # of the trace
    definition: dict[str, Any]  # the scenario, with the command line applied
    plan: Plan
    events: list[Event] = []  # the trace, so that a report need not run the code
    requests: list[str] = []  # against a real server, as curl commands
    hash_seed: int | None = None  # PYTHONHASHSEED, if the process that ran it had a fixed one
    output: str = ""  # the last of what the code under test printed
    origin: Origin | None = None
    # Files of earlier releases lack the rest, and have it all in `evidence`.
    contrast: Contrast | None = None
    rule: str = ""  # what was broken, in plain words
    source: str = ""  # who demands it
    harm: Harm = "wrong-result"
    cause: str = ""  # what did the harm, in words that other failures of the same bug share

    @classmethod
    def of(cls, scenario: Scenario, trial: Trial, invariant: str) -> "Failure":
        violation = trial.violation(invariant)
        assert violation
        # A test may assert something of any workload, also of one that does not list that rule.
        rules = (*scenario.workload.invariants, ASSERTION)
        stated = next(each for each in rules if each.name == invariant)
        earlier = [each for each in trial.findings.violations if each.time < violation.time]
        known = Known(stated.harm, earlier, harmless_paths(trial, invariant))
        link(trial.events)
        story, cause = explain(trial.events, violation, known)
        return cls(
            scenario=scenario.name,
            invariant=invariant,
            headline=violation.headline,
            evidence=violation.evidence,
            story=story,
            digest=trial.digest().hex(),
            definition=scenario.definition,
            plan=trial.plan,
            events=trial.events[: max((line.event for line in story), default=0) + 1],
            contrast=violation.contrast,
            rule=violation.demand or stated.holds,
            source=violation.source or stated.source,
            harm=violation.harm,
            cause=cause,
        )

    @classmethod
    def load(cls, path: Path) -> "Failure":
        try:
            if path.stat().st_size > MOST_BYTES:
                raise BadInput(f"{path}: a failure file is at most {MOST_BYTES:,} bytes")
            text = path.read_text(encoding="utf-8-sig")
            header = msgspec.json.decode(text, type=_Header)
            if header.kind != "wavetank-failure":
                raise BadInput(f"{path}: not a failure file, but a {header.kind}")
            if header.format == 1:
                table = msgspec.json.decode(text)
                msgspec.convert(table.get("plan"), Plan)
                return msgspec.convert(format_1.migrated(table), cls)
            if header.format != FORMAT:
                raise BadInput(f"{path}: this release reads formats 1 and 2, not {header.format}")
            return msgspec.json.decode(text, type=cls)
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise BadInput(f"{path}: not a failure file: {error}") from None

    def path_in(self, folder: Path) -> Path:
        return folder / file_name(self.scenario) / f"{self.invariant}-{self.plan.seed}.json"

    def save(self, folder: Path) -> Path:
        return self.write(self.path_in(folder))

    def write(self, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")
        return path

    def to_scenario(self, source: Path) -> Scenario:
        return scenarios.check(self.scenario, str(source), self.definition)

    @property
    def ending(self) -> list[tuple[str, str]]:
        """What follows the steps of a story, as labels with their texts. A label may be empty."""
        if self.contrast is None:
            return [("", self.evidence)]
        expected, got, note = self.contrast
        labelled = [("expected", expected), ("got", got), ("", note)]
        return [(label, text) for label, text in labelled if text]

    def render(self, label: str = "FAIL") -> str:
        title = f"{label} {self.scenario}  seed {self.plan.seed}  {self.invariant}"
        lines = [title, self.headline, "", *_steps(self.story)]
        if self.contrast:
            rows = [*self.ending, ("rule", self.rule), ("source", self.source)]
            lines += ["", *_labelled(rows)]
        else:
            lines.append(textwrap.indent(self.evidence, _INDENT))
        if self.requests:
            lines += ["", *self.requests]
        if self.output:
            lines += ["", "It printed:", textwrap.indent(self.output.rstrip(), _INDENT)]
        return "\n".join(lines)


def _steps(story: list[Line]) -> Iterator[str]:
    node_width = max((len(line.node) for line in story), default=0)
    widths = [len(line.what) for line in story if line.result]
    what_width = max((width for width in widths if width <= _WIDEST_CALL), default=0)
    for number, line in enumerate(story, 1):
        text = f"{number:>3}  {line.node:<{node_width}}  {line.what:<{what_width}}  {line.result}"
        yield f"{text.rstrip()}  <- fault" if line.fault else text.rstrip()
        margin = _INDENT + " " * (node_width + what_width + 4)
        if line.harm:
            yield f"{margin}^ {line.harm}"
        if line.code:
            yield f"{margin}at {line.code}"


def _labelled(rows: list[tuple[str, str]]) -> Iterator[str]:
    width = max(len(label) for label, _ in rows)
    for label, text in rows:
        first, *rest = text.split("\n")
        yield f"{_INDENT}{label:<{width}}  {first}"
        yield from (f"{_INDENT}{'':<{width}}  {line}" for line in rest)


def file_name(scenario: str) -> str:
    """A scenario's name as that of a file, and no two scenarios get the same.

    `group/name` becomes `group-name`. Any other name could collide, so it ends in a hash.
    """
    plain = re.sub(r"[^\w-]+", "-", scenario).strip("-")[-120:]
    if re.fullmatch(r"[a-z0-9_]{1,50}(/[a-z0-9_-]{0,50}[a-z0-9_])?", scenario):
        return plain
    digest = hashlib.sha256(scenario.encode(errors="backslashreplace")).hexdigest()
    return f"{plain}+{digest[:8]}"
