"""`[tool.wavetank]` in pyproject.toml."""

import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import msgspec

from wavetank.errors import BadInput
from wavetank.search.catalog import choose, customize
from wavetank.search.live.target import LiveTarget
from wavetank.search.scenario import Scenario, Seeds, convert

FILE = Path("pyproject.toml")


class Waiver(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    invariant: str
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    scenarios: str = "*"


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    scenarios: list[str] | None = None
    handlers: str | None = None
    server: str | None = None
    client: str | None = None
    runtime: str | None = None
    system: str | None = None
    seeds: Seeds | None = None
    time: str | None = None
    pins: str = "wavetank-pins"
    waivers: list[Waiver] = []
    live: list[LiveTarget] = []

    @property
    def subjects(self) -> dict[str, str]:
        roles = "handlers", "server", "client", "runtime", "system"
        return {role: name for role in roles if (name := getattr(self, role))}

    def overridden(self, options: Mapping[str, Any]) -> "Config":
        given = {name: value for name, value in options.items() if value}
        budget = {"seeds": None, "time": None} if given.keys() & {"seeds", "time"} else {}
        return msgspec.structs.replace(self, **(budget | given))

    def simulated(self, assignments: list[str]) -> list[Scenario]:
        """With only a live target named, there is nothing of the user's to simulate."""
        if self.scenarios == [] or (self.scenarios is None and self.live and not self.subjects):
            return []
        return customize(choose(self.scenarios or [], self.subjects), self.subjects, assignments)

    def waive(self, scenario: Scenario) -> Scenario:
        names = [w.invariant for w in self.waivers if _covers(w, scenario)]
        return (
            scenario.with_changes(allow=(*scenario.document.allow, *names)) if names else scenario
        )

    def check_waivers(self, scenarios: list[Scenario]) -> None:
        for waiver in self.waivers:
            if not any(_covers(waiver, scenario) for scenario in scenarios):
                problem = f'"{waiver.invariant}" is no invariant of a scenario "{waiver.scenarios}"'
                raise BadInput(f"{FILE}: tool.wavetank.waivers: {problem}")


def load() -> Config:
    try:
        document = tomllib.loads(FILE.read_text(encoding="utf-8-sig")) if FILE.exists() else {}
        table = document.get("tool", {}).get("wavetank", {})
        for key, kind in ("waivers", Waiver), ("live", LiveTarget):
            entries = table.get(key) if isinstance(table, dict) else None
            for index, entry in enumerate(entries if isinstance(entries, list) else ()):
                convert(entry, kind, f"tool.wavetank.{key}[{index}]")
        config = convert(table, Config, "tool.wavetank")
    except (BadInput, OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise BadInput(f"{FILE}: {error}") from None
    return config


def _covers(waiver: Waiver, scenario: Scenario) -> bool:
    is_known = any(rule.name == waiver.invariant for rule in scenario.workload.invariants)
    is_expected = waiver.invariant in scenario.document.expect
    return is_known and not is_expected and fnmatchcase(scenario.name, waiver.scenarios)
