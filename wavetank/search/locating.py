"""Finding the project of a failure, from wherever its result folder is now.

A failure file names code as the command did, such as `app/chat.py:chat`. That means something only
in the folder where the command ran, which is called the project here.
"""

import contextlib
import json
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from wavetank.search.failure import Failure
from wavetank.search.scenario import Scenario
from wavetank.systems.node.program import names_a_program


def code_names(scenario: Scenario) -> list[str]:
    return [scenario.document.workload, *scenario.subject_names.values()]


def found_in(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of the names that lead from this folder to a file or a package."""
    exists = os.path.exists  # unlike `Path.exists`, it takes any text, however long
    return [name for name in names if any(exists(folder / path) for path in _paths(name))]


def files_of(folder: Path, name: str) -> list[str]:
    """The files in this folder that a name leads to."""
    return [path for path in _paths(name) if os.path.isfile(folder / path)]  # noqa: PTH113


def names_in(definition: Mapping[str, object], replaced: Collection[str]) -> list[str]:
    """The code of a recorded scenario, leaving out the roles replaced."""
    subjects = definition.get("subject")
    subjects = subjects if isinstance(subjects, dict) else {}
    names = [str(name) for role, name in subjects.items() if role not in replaced]
    return [*names, str(definition.get("workload"))]


def missing(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if _paths(name) and not found_in(folder, [name])]


def missing_from(folder: Path, saved: Failure, replaced: Collection[str]) -> list[str]:
    """The code of a failure that this folder does not have, leaving out the roles replaced."""
    return missing(folder, _names_of(saved, replaced))


def project_with(names: Collection[str], file: Path) -> Path:
    """The likely folder that lacks the fewest of these names, and the first in a tie."""
    return min(_likely_folders(file), key=lambda each: len(missing(each, names)))


def project_of(saved: Failure, file: Path, replaced: Collection[str]) -> Path:
    return project_with(_names_of(saved, replaced), file)


def advice(file: Path, command: str) -> str:
    """What to do if the code of a failure cannot be loaded."""
    recorded = _provenance_beside(file)
    commit = f", at commit {recorded['commit']}" if recorded.get("commit") else ""
    return (
        f"A replay needs the code under test{commit}. Name the folder of your checkout in which "
        f"wavetank is run:\n    {command} --project DIR"
    )


def anchored(name: str) -> str:
    """The name of a file's code, so that it still holds in another working directory."""
    is_a_file = _file_of(name) is not None
    return str(Path.cwd() / name) if is_a_file and found_in(Path.cwd(), [name]) else name


def _names_of(saved: Failure, replaced: Collection[str]) -> list[str]:
    names = names_in(saved.definition, replaced)
    return [*names, saved.origin.node] if saved.origin else names


def _file_of(name: str) -> str | None:
    """The file in `file.py:attribute`, `file.py::test`, `file.ts` or `file.ts:export`."""
    source = name.partition("::")[0]
    if source.endswith(".py"):
        return source
    before = source.rpartition(":")[0]
    if before.endswith(".py") or names_a_program(before):
        return before
    return source if names_a_program(source) else None


def _paths(name: str) -> list[str]:
    """Where the code of this name would be, from the project. A built-in name is nowhere."""
    if file := _file_of(name):
        return [file]
    module, colon, attribute = name.partition(":")
    if not colon or not attribute.isidentifier():
        return []
    path = module.replace(".", "/")
    return [f"{path}.py", f"{path}/__init__.py"]


def _likely_folders(file: Path) -> Iterator[Path]:
    """Where the project of a failure file may be, the likeliest first.

    A project that holds the result folder wins over the recorded one, which may be a copy.
    """
    yield Path.cwd()
    # Anyone could have put a file into such a folder as /tmp.
    yield from (each for each in file.resolve().parents if not each.stat().st_mode & stat.S_IWOTH)
    if project := _provenance_beside(file).get("project"):
        yield Path(str(project))


def _provenance_beside(file: Path) -> Mapping[str, object]:
    """The provenance in the `result.json` that a failure file belongs to, or an empty one.

    A failure lies one folder below its result, and that of a pin two.
    """
    for folder in file.resolve().parents[:3]:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            return dict(json.loads((folder / "result.json").read_bytes())["provenance"])
    return {}
