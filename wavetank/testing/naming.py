"""Scenarios for code that a test passes as an object, and the names that a replay finds it by."""

import inspect
import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wavetank.errors import BadInput
from wavetank.protocols.custom.systems import has_restate
from wavetank.search import scenario as scenarios
from wavetank.search.catalog import customize, select
from wavetank.search.scenario import Scenario
from wavetank.testing.context import context

_DEFAULT_FAULTS = {"delay": 0.05, "drop": 0.05, "duplicate": 0.05, "disconnect": 0.05}
_DEFAULT_FAULTS |= {"server-crash": 0.01}
# What Restate promises to hide from a client, so that a test needs no retry loop of its own.
_DEFAULT_RESTATE_FAULTS = {"delay": 0.05, "endpoint-crash": 0.03}
# These have a place only in a handler that waits, or that has a `run`.
_IF_THEY_HAVE_A_PLACE = {"suspend": 0.03, "run-fails": 0.1, "run-fails-late": 0.1}


@dataclass(frozen=True)
class InHand(Scenario):
    """A scenario whose code under test is already imported, and so need not have a name."""

    given: Mapping[str, Any] = field(compare=False)  # by role; other roles are loaded by name
    needs_pytest: bool  # some of it has no name by which another process could load it

    @classmethod
    def of(cls, scenario: Scenario, given: Mapping[str, Any], needs_pytest: bool) -> "InHand":
        own = {role: each for role, each in given.items() if role in scenario.workload.subjects}
        fields = scenario.name, scenario.source, scenario.document, scenario.workload
        return cls(*fields, own, needs_pytest)

    def is_loaded_by_name(self) -> bool:
        return not self.needs_pytest

    def optional_faults(self) -> Collection[str]:
        is_default = self.document.adapts and self.document.workload == "custom-restate"
        return _IF_THEY_HAVE_A_PLACE if is_default else ()

    def load_subjects(self) -> dict[str, Any]:
        return self._load_all_but(self.given)

    def require_a_replay(self) -> None:
        """Raises `BadInput` if a failure of this scenario could not be replayed."""
        if self.needs_pytest and not context.test:
            raise BadInput(
                f"{self.name}: outside pytest, a replay finds code by its name. So it must be "
                "defined at the top of a module, and a test can take no argument but `sim`."
            )


def stock_scenarios(
    scenario: str, settings: Mapping[str, Any] | None, subjects: Mapping[str, Any]
) -> list[InHand]:
    """The scenarios of a name, a group or a file. Each subject is code, or its name."""
    given = {role: each for role, each in subjects.items() if not isinstance(each, str)}
    addresses = {role: address_of(each) for role, each in given.items()}
    names = {role: addresses[role] or _label(each) for role, each in given.items()}
    chosen = []
    for each in customize(select([scenario]), {**subjects, **names}):
        changed = each.with_changes(settings=each.document.settings | dict(settings or {}))
        chosen.append(InHand.of(changed, given, not all(addresses.values())))
    return chosen


def scenario_of_test(
    name: str, address: str | None, test: Any, faults: Mapping[str, float] | None
) -> InHand:
    """The scenario for a user's own test.

    With no `faults`, it has those of the default ones that its system can take.
    """
    workload, defaults = "custom", _DEFAULT_FAULTS
    if has_restate(test.system):
        workload, defaults = "custom-restate", _DEFAULT_RESTATE_FAULTS | _IF_THEY_HAVE_A_PLACE
    table = {
        "workload": workload,
        "faults": dict(defaults if faults is None else faults),
        "adapts": faults is None,
        "subject": {"test": address or (context.test.node if context.test else name)},
    }
    return InHand.of(scenarios.check(name, name, table), {"test": test}, address is None)


def address_of(subject: Any) -> str | None:
    """`module:name` or `file.py:name`, if it has a name at the top of a module."""
    home = context.home or Path.cwd()
    own = inspect.getmodule(subject) if callable(subject) else None
    for module in filter(None, (own, *reversed(list(sys.modules.values())))):
        file = getattr(module, "__file__", None)
        if not file:
            continue
        for name, value in vars(module).items():
            if value is subject:
                is_local = Path(file).is_relative_to(home) and "site-packages" not in file
                if not is_local and module.__name__ != "__main__":
                    return f"{module.__name__}:{name}"
                return f"{context.from_home(Path(os.path.relpath(file, home)))}:{name}"
    return None


def _label(subject: Any) -> str:
    kind = subject if hasattr(subject, "__qualname__") else type(subject)
    return f"{kind.__module__}:{kind.__qualname__}"
