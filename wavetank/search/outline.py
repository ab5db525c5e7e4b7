"""A workload's declarations as plain data, which a command can hold without importing any code."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from wavetank.errors import BadInput
from wavetank.protocols.stock import HOMES, WORKLOADS
from wavetank.protocols.workload import Mark, Workload
from wavetank.search import forking, workers
from wavetank.search.subjects import load_subject
from wavetank.sim.faults import FaultKind
from wavetank.systems.system import System
from wavetank_model.check import Check
from wavetank_model.verdict import Invariant


@dataclass(frozen=True)
class Outline:
    name: str  # a stock name, or "file.py:attribute"
    faults: tuple[FaultKind, ...] = field(compare=False)  # a copy of a kind is not equal to it
    invariants: tuple[Invariant, ...]
    marks: dict[str, Mark]
    subjects: dict[str, tuple[str, ...]]  # by role: the short names, with the default first
    defaults: Any

    @property
    def settings(self) -> Any:
        """The type that a scenario's `[settings]` must fit."""
        if not isinstance(self.defaults, dict):
            return type(self.defaults)
        fields = [(name, type(value), value) for name, value in self.defaults.items()]
        return msgspec.defstruct("Settings", fields, frozen=True, forbid_unknown_fields=True)


def outline_of(name: str) -> Outline:
    return _remembered(name, Path.cwd())


@cache
def _remembered(name: str, folder: Path) -> Outline:
    if name not in WORKLOADS:
        return workers.call(_outline, name)
    module, _ = HOMES[name]
    forking.import_soon(module)  # for the workers, while this process imports it too
    return _outline(name)


def load_workload(name: str) -> type[Workload]:
    """It imports a user's file, so only a worker may call it."""
    workload = load_subject(name, WORKLOADS, "workload")
    if problem := _problem_of(workload):
        raise BadInput(f"{name} cannot be the workload: {problem}")
    return workload  # type: ignore[no-any-return]


def subjects_of(workload: type[Workload]) -> dict[str, dict[str, Any]]:
    """Unless a workload has roles of its own, the code under test is its whole system."""
    named = {role: dict(names) for role, names in workload.subjects.items()}
    return named or {"system": {workload.talks_to.__name__: workload.talks_to}}


def _outline(name: str) -> Outline:
    workload = load_workload(name)
    return Outline(
        name,
        workload.talks_to.fault_kinds(),
        tuple(check.invariant for check in workload.all_checks()),
        dict(workload.marks),
        {role: tuple(names) for role, names in subjects_of(workload).items()},
        workload.defaults,
    )


def _problem_of(workload: Any) -> str | None:
    if not (isinstance(workload, type) and issubclass(workload, Workload)):
        return "it is not a subclass of wavetank.Workload"
    system = getattr(workload, "talks_to", None)
    if not (isinstance(system, type) and issubclass(system, System)):
        return "its `talks_to` is not a subclass of wavetank.System"
    if not isinstance(workload.checks, tuple | list) or not workload.checks:
        return "it has no tuple of `checks`, so nothing could fail"
    for check in workload.checks:
        if not (isinstance(check, Check) and hasattr(check, "name") and hasattr(check, "judge")):
            return f"{check!r} is not an instance of a wavetank.Check with a `name` and a `judge`"
    names = [check.name for check in workload.all_checks()]
    if repeated := [name for name in names if names.count(name) > 1]:
        return f"two checks have the name {repeated[0]}"
    return None
