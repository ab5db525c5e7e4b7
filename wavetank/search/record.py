"""`result.json` as typed data: all that a report may know of a campaign.

Fields are only ever added to that file. Those with a default here are missing from the results of
earlier releases, and None stands for "not recorded".
"""

from collections.abc import Iterable
from pathlib import PurePath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from wavetank.protocols.workload import Reach
from wavetank.search.coverage import Coverage
from wavetank.search.provenance import Provenance
from wavetank.search.text import counted
from wavetank_model.verdict import Harm

Verdict = Literal["pass", "fail", "inconclusive"]
ScenarioVerdict = Verdict | Literal["skipped"]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]

# What would remove a doubt. `advice.py` has the words for each.
Remedy = Literal[
    "more-seeds",
    "more-time",
    "run-again",
    "determinism",
    "remove-cause",
    "move-cue",
    "serve-calls",
    "drop-fault",
    "expose",
    "as-said",
    "as-above",
]


class Sighting(Struct, frozen=True):
    """One way in which one scenario or pin broke an invariant. A failure file tells its story."""

    invariant: str
    scenario: str
    seed: int
    steps: Count
    file: str  # as the command spelled it, so it is wrong once the folder has moved
    headline: str
    count: Count  # of runs, with those in `untold`
    path: str = ""  # of the file, from the result folder
    untold: Count = 0  # runs that broke the invariant in some other way, which was not shrunk
    harm: Harm | None = None
    cause: str = ""
    pin: str = ""  # its name, if a pin showed this
    subject: dict[str, str] = {}

    @property
    def runs(self) -> int:
        return self.count - self.untold

    @property
    def place(self) -> str:
        return f"pin {self.pin}" if self.pin else self.scenario

    @property
    def in_folder(self) -> str:
        return self.path or "/".join(PurePath(self.file).parts[-2:])


class Untold(Struct):
    """A kind of violation that was counted, and has no story."""

    invariant: str
    headline: str  # of its first run
    seed: int
    runs: Count = 0

    def describe(self) -> str:
        runs = counted(self.runs, "run")
        return f"{runs} with no story, from seed {self.seed}: {self.invariant}: {self.headline}"


class Stated(Struct):
    """What an invariant demands, who demands it, and the harm of breaking it."""

    holds: str
    source: str
    harm: Harm


class Terms(Struct):
    """What the names of a workload mean."""

    invariants: dict[str, Stated] = {}
    faults: dict[str, str] = {}
    marks: dict[str, str] = {}


class Definition(Struct):
    """The part of a scenario's file that a report tells of, with the command line applied."""

    summary: str = ""
    seeds: Count = 0
    expect: list[str] = []
    settings: dict[str, Any] = {}
    faults: dict[str, float] = {}  # rates
    script: list[dict[str, Any]] = []


class _Recipe(Struct):
    definition: Definition


class ScenarioRecord(Struct):
    scenario: str
    workload: str
    subject: dict[str, str]
    verdict: ScenarioVerdict
    runs: Count
    operations: Count
    marks: dict[str, Count]  # in how many runs each was reached; faults too
    invariants: list[str]
    required_marks: list[str]
    missed_marks: list[str]
    absent: list[str]
    doubts: list[str]
    skipped: list[str]
    allowed: list[str]
    not_checked: list[str]
    sample_seed: int | None = None
    checks: dict[str, Coverage] | None = None
    handlers: dict[str, Reach] = {}
    lacks: dict[str, str] = {}
    reasons: dict[str, str] = {}
    recipe: _Recipe | None = None
    counted: bool = True  # the runs in a shard of format 1 do not count their cases
    remedies: list[Remedy] = []  # one for each doubt
    untold: list[Untold] | None = None

    @property
    def definition(self) -> Definition:
        return self.recipe.definition if self.recipe else Definition()

    @property
    def is_live(self) -> bool:
        return any(name.startswith(("http://", "https://")) for name in self.subject.values())

    @property
    def omissions(self) -> list[str]:
        """Why the scenario was skipped, or which part of it was."""
        return [why.removeprefix("skipped: ") for why in self.skipped]


class GateCheck(Struct):
    """Something that the gate did besides running scenarios."""

    kind: Literal["pin", "canary"]
    name: str
    verdict: Verdict
    detail: str


class Waiver(Struct):
    invariant: str
    reason: str
    scenarios: str


class Bound(Struct):
    clients: Count
    faults: Count
    kinds: list[str]
    delays: Count
    longest_delay_ms: Count


class Exploration(Struct):
    bound: Bound
    states: Count
    depth: Count
    pruned: Count
    exhausted: bool


class Record(Struct):
    verdict: Verdict
    runs: Count
    operations: Count
    digest: str
    violations: list[Sighting]
    expected: list[Sighting]
    interrupted: bool
    shard: str | None
    exploration: Exploration | None
    checks: list[GateCheck]
    waivers: list[Waiver]
    scenarios: list[ScenarioRecord]
    hash_seed: int | None = None
    provenance: Provenance | None = None
    terms: dict[str, Terms] = {}  # by workload

    @classmethod
    def of(cls, result: dict[str, Any]) -> "Record":
        return msgspec.convert(result, cls)

    def expects_to_break(self, scenario: ScenarioRecord) -> bool:
        """Whether the scenario exists to show a known bug."""
        has_shown = any(each.scenario == scenario.scenario for each in self.expected)
        return bool(scenario.definition.expect or scenario.absent or has_shown)

    @property
    def deciding(self) -> list[ScenarioRecord]:
        """The scenarios that a pass vouches for: all but those of known bugs, if any remain."""
        others = [each for each in self.scenarios if not self.expects_to_break(each)]
        return others or self.scenarios

    @property
    def tested(self) -> dict[str, list[str]]:
        """The code that the verdict is about, by role."""
        failed = [each for each in self.scenarios if each.verdict == "fail"]
        return by_role(each.subject for each in self.deciding + failed)

    @property
    def known_faulty(self) -> dict[str, list[str]]:
        """The code that ran only to show a known bug."""
        tested = self.tested
        others = {
            role: [name for name in names if name not in tested.get(role, ())]
            for role, names in by_role(each.subject for each in self.scenarios).items()
        }
        return {role: names for role, names in others.items() if names}


def by_role(subjects: Iterable[dict[str, str]]) -> dict[str, list[str]]:
    """The distinct names in the subjects of several scenarios."""
    names: dict[str, dict[str, None]] = {}
    for subject in subjects:
        for role, name in subject.items():
            names.setdefault(role, {})[name] = None
    return {role: list(each) for role, each in names.items()}
