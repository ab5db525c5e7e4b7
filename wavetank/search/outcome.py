"""What a whole campaign found, its verdict, and the `result.json` that records both."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from wavetank.search.found import Found
from wavetank.search.outline import Outline
from wavetank.search.provenance import Provenance
from wavetank.search.record import (
    GateCheck,
    Stated,
    Terms,
    Verdict,
    by_role,
)
from wavetank.search.scenario_result import ScenarioResult

RESULT_FORMAT = 1
RESULT_FILE = "result.json"


@dataclass
class Campaign:
    """The results of all the scenarios of one command, with the gate's pins and canaries."""

    results: list[ScenarioResult] = field(default_factory=list)
    checks: list[GateCheck] = field(default_factory=list)
    broken_pins: list[Found] = field(default_factory=list)
    waivers: list[dict[str, str]] = field(default_factory=list)
    shard: str | None = None  # "1/4"
    exploration: dict[str, Any] | None = None
    interrupted: bool = False
    hash_seed: int | None = None  # the PYTHONHASHSEED of the processes that ran the code
    provenance: Provenance | None = None

    @property
    def verdict(self) -> Verdict:
        """One failure fails it. A pass needs a scenario that passed, and nothing left in doubt."""
        verdicts = {each.verdict for each in self.results} | {each.verdict for each in self.checks}
        if "fail" in verdicts:
            return "fail"
        if self.interrupted or "inconclusive" in verdicts:
            return "inconclusive"
        has_a_pass = any(each.verdict == "pass" for each in self.results)
        return "pass" if has_a_pass else "inconclusive"

    @property
    def subjects(self) -> dict[str, list[str]]:
        """The names of all the code that was tested, by role."""
        return by_role(result.scenario.subject_names for result in self.results)

    @property
    def found(self) -> list[Found]:
        return self.broken_pins + [each for result in self.results for each in result.found]

    def to_json(self) -> dict[str, Any]:
        digests = b"".join(result.hasher.digest() for result in self.results)
        workloads = [result.scenario.workload for result in self.results]
        terms = {workload.name: terms_of(workload) for workload in workloads}
        return {
            "kind": "wavetank-result",
            "format": RESULT_FORMAT,
            "verdict": self.verdict,
            "subjects": self.subjects,
            "runs": sum(result.runs for result in self.results),
            "operations": sum(result.operations for result in self.results),
            "digest": hashlib.sha256(digests).hexdigest(),
            "violations": [each.to_sighting() for each in self.found if not each.expected],
            "expected": [each.to_sighting() for each in self.found if each.expected],
            "interrupted": self.interrupted,
            "hash_seed": self.hash_seed,
            "shard": self.shard,
            "exploration": self.exploration,
            "checks": msgspec.to_builtins(self.checks),
            "waivers": self.waivers,
            "scenarios": [result.to_json() for result in self.results],
            "provenance": msgspec.to_builtins(self.provenance),
            "terms": msgspec.to_builtins(terms),
        }

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes `result.json` and returns its content.

        It is the last file of a result folder, so a folder without it is known to be partial.
        """
        result = self.to_json()
        (folder / RESULT_FILE).write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        return result


def terms_of(workload: Outline) -> Terms:
    """The meaning of each invariant, fault and mark of a workload.

    A result carries these, so that its report need not import a user's workload.
    """
    return Terms(
        {rule.name: Stated(rule.holds, rule.source, rule.harm) for rule in workload.invariants},
        {kind.name: kind.summary for kind in workload.faults},
        {name: mark.summary for name, mark in workload.marks.items()},
    )
