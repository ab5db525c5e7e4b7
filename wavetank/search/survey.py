"""What a scenario can test of some code, found out before its first run."""

import msgspec

from wavetank.drive import exposed
from wavetank.protocols.workload import Workload
from wavetank.systems.system import System


class Survey(msgspec.Struct, frozen=True):
    # The invariants, marks and fault kinds that cannot apply, each with the reason.
    not_checked: dict[str, str] = {}
    skipped: str = ""  # why the whole scenario cannot apply, if it cannot
    left_out: tuple[str, ...] = ()  # why some kinds of step are not played
    unseen: tuple[str, ...] = ()  # the checks that ask to see something that nothing exposes
    absent: dict[str, str] = {}  # the features that those steps need, each with the same reason


def survey_of(
    system: System, workload: Workload, declared: type[System], about: tuple[str, ...]
) -> Survey:
    """Compares what each fault, mark and check needs with what a started system lacks.

    `declared` is the kind of system that the scenario was checked against. The scenario is skipped
    if nothing that it is `about` can apply.
    """
    lacks = system.lacks() | workload.lacks()
    needs = {kind.name: kind.needs for kind in declared.fault_kinds()}
    needs |= {name: mark.needs for name, mark in workload.marks.items()}
    needs |= {check.name: check.invariant.needs for check in workload.all_checks()}
    not_checked = {}
    for name, needed in needs.items():
        if reasons := [lacks[need] for need in needed if need in lacks]:
            not_checked[name] = reasons[0]
    for kind in declared.fault_kinds():
        if kind not in system.fault_kinds():
            not_checked[kind.name] = f"{type(system).__name__} does not list it in its `faults`"
    unseen = []
    for check in workload.all_checks():
        if hidden := [name for name in check.sees if name not in exposed(system, workload)]:
            unseen.append(check.name)
            not_checked[check.name] = f"the system does not list `{hidden[0]}` in its `exposes`"
    is_pointless = bool(about) and all(name in not_checked for name in about)
    skipped = f"it is about {about[0]}, and {not_checked[about[0]]}" if is_pointless else ""
    left_out = workload.left_out()
    absent = {feature: why for feature, why in lacks.items() if why in left_out}
    return Survey(not_checked, skipped, left_out, tuple(unseen), absent)
