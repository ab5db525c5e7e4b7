"""Choosing scenarios by name, group or file, and applying the command line to them."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from wavetank.errors import BadInput, unknown
from wavetank.search import workers
from wavetank.search.outline import outline_of
from wavetank.search.scenario import Scenario, check, parse
from wavetank.search.subjects import load_subject
from wavetank.sim.faults import TORN_WRITE
from wavetank.systems.node.program import names_a_program

MOST_SCENARIO_BYTES = 1024 * 1024
STOCK = "stock:"
_DEFAULT_RATE = 0.01


def built_in_files() -> dict[str, Traversable]:
    root = resources.files("wavetank_data") / "scenarios"
    files = {
        f"{group.name}/{file.name.removesuffix('.toml')}": file
        for group in root.iterdir()
        for file in group.iterdir()
    }
    return dict(sorted(files.items()))


def select(wanted: Sequence[str]) -> list[Scenario]:
    """With nothing wanted, every built-in scenario."""
    files = built_in_files()
    chosen: dict[str, Scenario] = {}
    for word in wanted or list(files):
        try:
            scenarios = _find(word, files)
        except OSError as error:
            raise BadInput(f"{word}: {error.strerror}") from None
        for scenario in scenarios:
            earlier = chosen.setdefault(scenario.name, scenario)
            if earlier != scenario:  # their results could not be told apart
                raise BadInput(f"two scenarios have the name {scenario.name}; rename your file")
    return list(chosen.values())


def _find(word: str, files: Mapping[str, Traversable]) -> list[Scenario]:
    """`offload/` is the user's folder if there is one, and `stock:offload` is always built in."""
    name, path = word.removeprefix(STOCK).rstrip("/"), Path(word)
    stock = [each for each in files if name in (each, each.partition("/")[0])]
    is_folder = word not in files and path.is_dir()
    own = files_in(path, ".toml") if is_folder else []
    if stock and own and not word.endswith("/"):
        raise BadInput(
            f'"{word}" is both a folder here and a built-in group; write {word}/ or {STOCK}{word}'
        )
    if own:
        return list(map(_load, own))
    if is_folder and (word.endswith("/") or not stock):
        raise BadInput(f"the folder {word} holds no .toml file")
    if stock:
        return [parse(each, f"{each}.toml", files[each].read_bytes()) for each in stock]
    if word.rpartition(":")[0].endswith(".py"):
        return [_default_for(word)]
    if names_a_program(word):
        raise BadInput(f"{word} is code, and no scenario; give it to an option such as --handlers")
    if path.suffix.lower() == ".toml" or path.is_file():
        return [_load(path)]
    groups = {each.partition("/")[0] for each in files}
    raise BadInput(unknown("scenario", word, [*files, *groups]))


def choose(wanted: Sequence[str], subjects: Mapping[str, str]) -> list[Scenario]:
    """With nothing wanted but code to test, the scenarios that test it.

    Those that name their own subject, or expect a violation, are about something else.
    """
    scenarios = select(wanted)
    if "app" in subjects:
        scenarios = _hosting_an_app(scenarios, wanted, subjects)
    if wanted or not subjects:
        return scenarios
    wants_app = "handlers" in subjects and _names_an_app(subjects["handlers"])

    def tests_the_code(scenario: Scenario) -> bool:
        roles = subjects.keys() & scenario.workload.subjects.keys()
        is_for_apps = scenario.document.workload == "restate"
        return is_for_apps == wants_app if "handlers" in roles else bool(roles)

    return [
        each
        for each in filter(tests_the_code, scenarios)
        if not (each.document.subject or each.document.expect)
    ]


def _hosting_an_app(
    scenarios: list[Scenario], wanted: Sequence[str], subjects: Mapping[str, str]
) -> list[Scenario]:
    """Of the group `sessions`, those with agents of their own say nothing about a user's."""
    named = {word.removeprefix(STOCK) for word in wanted}
    return [
        each
        for each in scenarios
        if each.name in named
        or not each.name.startswith("sessions/")
        or subjects.keys() & each.workload.subjects.keys()
    ]


def _names_an_app(handlers: str) -> bool:
    """Whether these handlers are any Restate application, and not an offload in particular."""
    if ":" not in handlers and not names_a_program(handlers):
        return handlers in outline_of("restate").subjects["handlers"]
    try:
        return workers.call(_is_an_app, handlers)
    except BadInput:  # which is reported when the code is loaded for its scenarios
        return False


def _is_an_app(handlers: str) -> bool:
    from wavetank.protocols.restate.recognition import is_an_app  # the SDK is slow to import

    return is_an_app(load_subject(handlers, {}, "handlers"))


def customize(
    scenarios: Sequence[Scenario],
    subjects: Mapping[str, str],
    assignments: Iterable[str] = (),
    allowed: Iterable[str] = (),
) -> list[Scenario]:
    """Each option goes to the scenarios that it fits, and must fit at least one."""
    for role in subjects:
        if not any(role in scenario.workload.subjects for scenario in scenarios):
            raise BadInput(f"--{role} applies to none of the chosen scenarios")
    scenarios = [scenario.with_subjects(subjects) for scenario in scenarios]
    for assignment in assignments:
        scenarios = with_setting(scenarios, *parse_assignment(assignment), "--set")
    for name in allowed:
        rules = [{rule.name for rule in scenario.workload.invariants} for scenario in scenarios]
        if not any(name in each for each in rules):
            raise BadInput(f"--allow: {unknown('invariant', name, set().union(*rules))}")
        scenarios = [
            scenario.allowing({name: "given on the command line"}) if name in known else scenario
            for scenario, known in zip(scenarios, rules, strict=True)
        ]
    return list(scenarios)


def with_setting(
    scenarios: Sequence[Scenario], key: str, value: Any, source: str
) -> list[Scenario]:
    """`source` says where the setting comes from, for an error message."""
    keys = [_settable(scenario) for scenario in scenarios]
    if not any(key in each for each in keys):
        raise BadInput(f"{source}: {unknown('setting', key, set().union(*keys))}")
    try:
        return [
            _set(scenario, key, value) if key in settable else scenario
            for scenario, settable in zip(scenarios, keys, strict=True)
        ]
    except BadInput as error:
        raise BadInput(f"{source} {key}: {error}") from None


def parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise BadInput(f'--set takes KEY=VALUE, not "{assignment}"')
    try:
        table = tomllib.loads(f"value = {text}")
        repr(table)  # which fails on the same excesses, where the parser lets them by
    except tomllib.TOMLDecodeError:
        table = {"value": text}  # a bare word
    except RecursionError:
        raise BadInput(f"--set {key}: the value is nested too deeply") from None
    except ValueError:
        raise BadInput(f"--set {key}: the number is too large") from None
    if len(table) > 1 or not text.strip():
        raise BadInput(f"--set {key} takes one value")
    return key.strip(), table["value"]


def files_in(folder: Path, suffix: str) -> list[Path]:
    """At any depth, and with the suffix in either case."""
    found = (path for path in folder.rglob("*") if path.suffix.lower() == suffix)
    return sorted(path for path in found if not path.is_dir())


def _settable(scenario: Scenario) -> set[str]:
    workload = scenario.workload
    return {
        *workload.settings.__struct_fields__,
        *(f"faults.{kind.name}" for kind in workload.faults),
    }


def _set(scenario: Scenario, key: str, value: Any) -> Scenario:
    table, _, name = key.rpartition(".")
    table = table or "settings"
    changes = {table: getattr(scenario.document, table) | {name: value}}
    if table == "faults" and value:  # a fault that the user asks for must strike
        changes["insist"] = (*scenario.document.insist, name)
    return scenario.with_changes(**changes)


def _default_for(workload: str) -> Scenario:
    """A workload with no scenario gets every fault that its system can take."""
    rates = {kind.name: _DEFAULT_RATE for kind in outline_of(workload).faults}
    if TORN_WRITE.name in rates:
        rates[TORN_WRITE.name] = 0.5  # it has a chance only after a power loss
    return check(workload, workload, {"workload": workload, "adapts": True, "faults": rates})


def _load(path: Path) -> Scenario:
    try:
        if path.stat().st_size > MOST_SCENARIO_BYTES:
            raise BadInput(f"{path}: a scenario file is at most {MOST_SCENARIO_BYTES:,} bytes")
        return parse(path.with_suffix("").as_posix(), str(path), path.read_bytes())
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
