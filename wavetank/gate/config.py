"""The gate's settings: `[tool.wavetank]` in pyproject.toml, checked, and applied to scenarios."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import msgspec

from wavetank.errors import BadInput
from wavetank.gate import project
from wavetank.gate.project import FILE
from wavetank.search.catalog import choose, customize, with_setting
from wavetank.search.live.target import LiveTarget
from wavetank.search.scenario import Scenario, Seeds, convert
from wavetank.search.spans import seconds

DEFAULT_PINS = "wavetank-pins"
_DEEPEST = 30


class Waiver(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    invariant: str
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    scenarios: str = "*"


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    scenarios: list[str] | None = None
    handlers: str | None = None
    server: str | None = None
    client: str | None = None
    app: str | None = None
    runtime: str | None = None
    system: str | None = None
    seeds: Seeds | None = None
    time: str | None = None
    pins: str = DEFAULT_PINS
    settings: dict[str, Any] = {}
    waivers: list[Waiver] = []
    live: list[LiveTarget] = []

    @property
    def subjects(self) -> dict[str, str]:
        roles = "handlers", "server", "client", "app", "runtime", "system"
        return {role: name for role in roles if (name := getattr(self, role))}

    def overridden(self, options: Mapping[str, Any]) -> "Config":
        """With the options of the command line. A budget there replaces both kinds of budget."""
        given = {name: value for name, value in options.items() if value}
        if "seeds" in given or "time" in given:
            given = {"seeds": None, "time": None} | given
        return msgspec.structs.replace(self, **given)

    def simulated(self, assignments: list[str]) -> list[Scenario]:
        """With only a live target named, there is nothing of the user's to simulate."""
        if self.scenarios == [] or (self.scenarios is None and self.live and not self.subjects):
            return []
        scenarios = choose(self.scenarios or [], self.subjects)
        for key, value in self.settings.items():
            scenarios = with_setting(scenarios, key, value, f"{FILE}: tool.wavetank.settings")
        return customize(scenarios, self.subjects, assignments)

    def waive(self, scenario: Scenario) -> Scenario:
        return scenario.allowing(
            {w.invariant: w.reason for w in self.waivers if _covers(w, scenario)}
        )

    def check_pins(self) -> None:
        """The default folder may be absent, since git keeps no empty folder."""
        is_unused = Path(self.pins) == Path(DEFAULT_PINS) and not os.path.lexists(self.pins)
        if not (is_unused or os.path.isdir(self.pins)):  # noqa: PTH112  # it never raises
            raise BadInput(f'{FILE}: tool.wavetank.pins: there is no folder "{self.pins}"')

    def check_waivers(self, scenarios: list[Scenario]) -> None:
        for waiver in self.waivers:
            if not any(_covers(waiver, scenario) for scenario in scenarios):
                problem = f'"{waiver.invariant}" is no invariant of a scenario "{waiver.scenarios}"'
                raise BadInput(f"{FILE}: tool.wavetank.waivers: {problem}")


def load() -> Config:
    table = project.table()
    try:
        if isinstance(table, dict):
            _check_entries(table, "waivers", Waiver)
            _check_entries(table, "live", LiveTarget)
        config = convert(table, Config, "tool.wavetank")
        _check_values(table, "tool.wavetank")
        for span in config.time, *(target.time for target in config.live):
            seconds(span, "time")
    except BadInput as error:
        raise BadInput(f"{FILE}: {error}") from None
    return config


def _check_entries(table: dict[str, Any], key: str, kind: type) -> None:
    """One by one, so that a misspelt key in an entry gets a hint."""
    if isinstance(entries := table.get(key), list):
        for index, entry in enumerate(entries):
            convert(entry, kind, f"tool.wavetank.{key}[{index}]")


def _check_values(value: Any, path: str, depth: int = 0) -> None:
    """An empty text, as a template leaves for a missing variable, must not mean the default."""
    if depth > _DEEPEST:
        raise BadInput(f"{path} is nested too deeply")
    if isinstance(value, str) and not value.strip() and ".settings." not in path:
        raise BadInput(f"{path} is empty")
    if isinstance(value, str) and "\0" in value:
        raise BadInput(f"{path} holds a null character")
    if isinstance(value, int) and value.bit_length() > 63:
        raise BadInput(f"{path} is too large")
    if isinstance(value, dict):
        for key, inner in value.items():
            _check_values(inner, f"{path}.{key}", depth + 1)
    if isinstance(value, list):
        for index, inner in enumerate(value):
            _check_values(inner, f"{path}[{index}]", depth + 1)


def _covers(waiver: Waiver, scenario: Scenario) -> bool:
    is_known = any(rule.name == waiver.invariant for rule in scenario.workload.invariants)
    is_expected = waiver.invariant in scenario.document.expect
    return is_known and not is_expected and fnmatchcase(scenario.name, waiver.scenarios)
