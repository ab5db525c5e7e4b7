"""Scenario files: their format, and their validation.

A scenario is a TOML file that names a workload, its settings, and the rate of each fault.
`Document` is what the file says, and `Scenario` is a document that has been checked.
"""

import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from wavetank.errors import BadInput, unknown
from wavetank.protocols.stock import WORKLOADS
from wavetank.search.outline import Outline, load_workload, outline_of, subjects_of
from wavetank.search.subjects import load_subject
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Step

T = TypeVar("T")

FORMAT = 1
MOST_SEEDS = 1_000_000_000

Seeds = Annotated[int, Meta(ge=1, le=MOST_SEEDS)]
_Format = Annotated[int, Meta(ge=0, le=1_000)]
Rate = Annotated[float, Meta(ge=0, le=1)]


class Cue(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of `script`: a fault that strikes the `nth` time that a site matches `at`."""

    fault: str
    at: str
    nth: Annotated[int, Meta(ge=1)] = 1
    amount: int | None = None


class Bound(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What `explore` enumerates."""

    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=100)]
    from_ms: Annotated[int, Meta(ge=0)] = 0  # the steps before this only set the stage
    kinds: tuple[str, ...] = ()
    faults: Annotated[int, Meta(ge=0, le=5)] = 1
    delays: Annotated[int, Meta(ge=0, le=5)] = 1
    longest_delay_ms: Annotated[int, Meta(ge=1, le=100)] = 8
    settings: dict[str, Any] = {}


class Document(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A scenario as it is written. A failure file holds a copy."""

    workload: str
    format: int = FORMAT
    summary: str = ""
    seeds: Seeds = 200
    max_seeds: Seeds = MOST_SEEDS
    strategy: Literal["swarm", "pct", "guided"] = "swarm"
    require: tuple[str, ...] = ()  # the marks that some run must reach
    adapts: bool = False  # a fault that the code cannot take is then only listed as not checked
    insist: tuple[str, ...] = ()  # the faults that must strike even if it `adapts`
    about: tuple[str, ...] = ()  # it is skipped if none of these can apply
    expect: tuple[str, ...] = ()  # the invariants that must break, since the code has a known bug
    allow: tuple[str, ...] = ()  # the invariants that may break
    reasons: dict[str, str] = {}  # why an invariant is allowed
    subject: dict[str, str] = {}
    settings: dict[str, Any] = {}
    faults: dict[str, Any] = {}
    script: tuple[Cue, ...] = ()
    explore: Bound | None = None


@dataclass(frozen=True)
class Scenario:
    """A document that has been checked against its workload."""

    name: str
    source: str  # the file, for error messages
    document: Document
    workload: Outline

    @property
    def settings(self) -> Any:
        return convert(self.document.settings, self.workload.settings, "settings")

    @property
    def subject_names(self) -> dict[str, str]:
        defaults = {role: next(iter(names), "") for role, names in self.workload.subjects.items()}
        return defaults | self.document.subject

    @property
    def script(self) -> list[Fault]:
        least = {kind.name: kind.least for kind in self.workload.faults}
        faults = []
        for cue in self.document.script:
            amount = least[cue.fault] if cue.amount is None else cue.amount
            faults.append(Fault(cue.fault, cue.at, cue.nth, amount))
        return faults

    @property
    def definition(self) -> dict[str, Any]:
        """The document as plain data, for a failure file.

        Every setting and subject is spelled out, so a later change of defaults is harmless.
        """
        definition: dict[str, Any] = msgspec.to_builtins(self.document)
        definition["settings"] = msgspec.to_builtins(self.settings)
        definition["subject"] = self.subject_names
        del definition["explore"]
        return definition

    def is_loaded_by_name(self) -> bool:
        """Whether another process could load all of its code from `definition`."""
        return True

    def optional_faults(self) -> Collection[str]:
        """The kinds that have a rate, and yet need not strike."""
        return ()

    def load_subjects(self) -> dict[str, Any]:
        """Imports the code under test, by role. Only a worker may call this."""
        return self._load_all_but({})

    def _load_all_but(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The code of every role, checked. Only the roles that are not given are imported."""
        workload, subjects = load_workload(self.document.workload), dict(given)
        for role, name in self.subject_names.items():
            if role not in subjects:
                subjects[role] = load_subject(name, subjects_of(workload)[role], role)
            if problem := workload.check_subject(role, subjects[role]):
                raise BadInput(f"{name} cannot be the {role}: {problem}")
        return subjects

    def with_subjects(self, chosen: Mapping[str, str]) -> "Scenario":
        """A copy with other code under test, in the roles that its workload has.

        A scenario that names its own code expects violations of that code alone. So `expect` is
        dropped if that code is replaced.
        """
        document = self.document
        own = {role: name for role, name in chosen.items() if role in self.workload.subjects}
        subject = document.subject | own
        replaced = any(subject[role] != name for role, name in document.subject.items())
        expect = () if replaced else document.expect
        return replace(
            self, document=msgspec.structs.replace(document, subject=subject, expect=expect)
        )

    def allowing(self, reasons: Mapping[str, str]) -> "Scenario":
        """A copy in which these invariants are waived too, each for its reason."""
        allow = tuple(dict.fromkeys([*self.document.allow, *reasons]))
        return self.with_changes(allow=allow, reasons=self.document.reasons | dict(reasons))

    def with_changes(self, **fields: Any) -> "Scenario":
        document = msgspec.structs.replace(self.document, **fields)
        return check(self.name, self.source, msgspec.to_builtins(document))


def parse(name: str, source: str, content: bytes) -> Scenario:
    try:
        table = tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadInput(f"{source}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{source}: not valid TOML: {error}") from None
    except RecursionError:
        raise BadInput(f"{source}: its tables or arrays are nested too deeply") from None
    except ValueError:
        raise BadInput(f"{source}: a number in it has too many digits") from None
    return check(name, source, _with_workload_beside(table, Path(source).parent))


def check(name: str, source: str, table: Mapping[str, Any]) -> Scenario:
    try:
        return Scenario(name, source, *_check(table))
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from None
    except RecursionError:
        raise BadInput(f"{source}: its tables or arrays are nested too deeply") from None


def convert(table: Any, kind: type[T], path: str) -> T:
    """msgspec's validation, reworded to name the key and, for a misspelling, the nearest one."""
    fields = getattr(kind, "__struct_encode_fields__", None)
    if fields and isinstance(table, Mapping):
        _check_names("key", table, fields, path)
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        key = (path + place.rstrip("`")).lstrip(".")
        if wrong := re.fullmatch(r"Invalid enum value '(.*)'", problem):
            choices = msgspec.json.schema(kind)["$defs"][kind.__name__]["properties"]
            problem = unknown("value", wrong[1], choices[key.rpartition(".")[2]]["enum"])
        problem = problem.replace("Object missing required field", "missing key")
        raise BadInput(f"{key}: {problem}" if key else problem) from None


def _with_workload_beside(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Resolves a workload's file beside the scenario, if there is one there.

    If not, the name is left as it is, and so refers to the working directory.
    """
    file, _, attribute = str(table.get("workload")).rpartition(":")
    if file.endswith(".py") and (folder / file).is_file():
        return table | {"workload": f"{(folder / file).as_posix()}:{attribute}"}
    return table


def _check(table: Mapping[str, Any]) -> tuple[Document, Outline]:
    if table.get("format", FORMAT) != FORMAT:
        stated = convert(table["format"], _Format, "format")
        raise BadInput(f"format: this release reads format {FORMAT}, not {stated}")
    cues = table.get("script")
    if isinstance(cues, list | tuple):
        for index, cue in enumerate(cues):
            convert(cue, Cue, f"script[{index}]")
    if table.get("explore") is not None:
        convert(table["explore"], Bound, "explore")
    document = convert(table, Document, "")
    if ":" not in document.workload:
        _check_names("workload", [document.workload], WORKLOADS, "workload")
    workload = outline_of(document.workload)
    convert(document.settings, workload.settings, "settings")
    kinds = {kind.name: kind for kind in workload.faults}
    invariants = [invariant.name for invariant in workload.invariants]
    _check_names("role", document.subject, workload.subjects, "subject")
    _check_names("fault kind", document.faults, kinds, "faults")
    _check_names("fault kind", document.insist, kinds, "insist")
    for key in "require", "about":
        _check_names("mark", getattr(document, key), [*workload.marks, *kinds, *invariants], key)
    _check_names("invariant", document.reasons, invariants, "reasons")
    _check_names("invariant", document.expect, invariants, "expect")
    _check_names("invariant", document.allow, invariants, "allow")
    if bound := document.explore:
        _check_names("fault kind", bound.kinds, kinds, "explore.kinds")
        convert(document.settings | bound.settings, workload.settings, "explore.settings")
    for name, rate in document.faults.items():
        convert(rate, Rate, f"faults.{name}")
    for index, cue in enumerate(document.script):
        _check_names("fault kind", [cue.fault], kinds, f"script[{index}].fault")
        kind = kinds[cue.fault]
        if cue.amount is not None and not kind.least <= cue.amount <= kind.most:
            raise BadInput(f"script[{index}].amount: {kind.name} takes {kind.least} to {kind.most}")
    return document, workload


def _check_names(what: str, names: Iterable[str], valid: Iterable[str], path: str) -> None:
    known = list(valid)
    for name in names:
        if name not in known:
            problem = unknown(what, name, known)
            raise BadInput(f"{path}: {problem}" if path else problem)
