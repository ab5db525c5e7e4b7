"""A failure file: everything needed to see a violation again."""

import hashlib
import re
import textwrap
from pathlib import Path
from typing import Any

import msgspec

from wavetank.errors import BadInput
from wavetank.search import format_1
from wavetank.search import scenario as scenarios
from wavetank.search.scenario import Scenario
from wavetank.search.story import Line, tell
from wavetank.search.trial import Trial
from wavetank.sim.plan import Plan
from wavetank.sim.trace import Event
from wavetank_model.verdict import Contrast, Harm

FORMAT = 2
MOST_BYTES = 64 * 1024 * 1024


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

    @classmethod
    def of(cls, scenario: Scenario, trial: Trial, invariant: str) -> "Failure":
        violation = trial.violation(invariant)
        assert violation
        # Every setting and subject is spelled out, so that a later change of defaults is harmless.
        definition = msgspec.to_builtins(scenario.document)
        definition["settings"] = msgspec.to_builtins(scenario.settings)
        del definition["explore"]
        definition["subject"] = scenario.subject_names
        story = tell(trial.events, violation)
        stated = next(each for each in scenario.workload.invariants if each.name == invariant)
        return cls(
            scenario=scenario.name,
            invariant=invariant,
            headline=violation.headline,
            evidence=violation.evidence,
            story=story,
            digest=trial.digest().hex(),
            definition=definition,
            plan=trial.plan,
            events=trial.events[: max((line.event for line in story), default=0) + 1],
            contrast=violation.contrast,
            rule=violation.demand or stated.holds,
            source=violation.source or stated.source,
            harm=stated.harm,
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
        node_width = max((len(line.node) for line in self.story), default=0)
        what_width = min(34, max((len(line.what) for line in self.story if line.result), default=0))
        steps = []
        for number, line in enumerate(self.story, 1):
            text = f"{line.node:<{node_width}}  {line.what:<{what_width}}  {line.result}"
            steps.append(f"{number:>3}  {text}".rstrip() + "  <- fault" * line.fault)
        title = f"{label} {self.scenario}  seed {self.plan.seed}  {self.invariant}"
        commands = ["", *self.requests] if self.requests else []
        evidence = "\n".join(f"     {line}" for line in self.evidence.split("\n"))
        lines = [title, self.headline, "", *steps, evidence, *commands]
        if self.output:
            lines += ["", "It printed:", textwrap.indent(self.output.rstrip(), "     ")]
        return "\n".join(lines)


def file_name(scenario: str) -> str:
    """No two scenarios get the same. `group/name` is `group-name`, and others end in a hash."""
    plain = re.sub(r"[^\w-]+", "-", scenario).strip("-")[-120:]
    if re.fullmatch(r"[a-z0-9_]{1,50}(/[a-z0-9_-]{0,50}[a-z0-9_])?", scenario):
        return plain
    digest = hashlib.sha256(scenario.encode(errors="backslashreplace")).hexdigest()
    return f"{plain}+{digest[:8]}"
