"""Looking through the working directory for all that wavetank can test."""

import os
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from wavetank.gate.init import in_python, in_typescript
from wavetank.gate.init.candidate import Candidate, Kind
from wavetank.protocols.stock import WORKLOADS
from wavetank.systems.node.program import SUFFIXES

_OTHERS_CODE = {"node_modules", "site-packages", "vendor", "third_party"}
_GENERATED = {"__pycache__", "build", "dist", "coverage"}
_TESTS = {"test", "tests", "__tests__", "e2e"}
_SKIPPED_FOLDERS = _OTHERS_CODE | _GENERATED | _TESTS
_SKIPPED_FILES = "test_*.py", "*_test.py", "conftest.py", "*.test.*", "*.spec.*", "*.d.ts", ".*"
_SIGNS_OF_AN_ENVIRONMENT = "pyvenv.cfg", "conda-meta"
_MOST_BYTES = 1024 * 1024  # a larger source file is generated

# Where a project has the whole, its parts are no further candidates.
_PARTS_OF = {
    Kind.DECLARED_OFFLOAD: [Kind.OFFLOAD, Kind.RESTATE_APP, Kind.RESTATE_SERVICE],
    Kind.RESTATE_APP: [Kind.RESTATE_SERVICE],
    Kind.SERVER: [Kind.SERVER_CLASS],
    Kind.AGENTS: [Kind.AGENT],
}


def find() -> list[Candidate]:
    sources = dict(_sources())
    python = {path: content for path, content in sources.items() if path.suffix == ".py"}
    scripts = {path: content for path, content in sources.items() if path.suffix in SUFFIXES}
    found = _without_parts(list(in_python.find(python)))
    found += _without_parts(list(in_typescript.find(scripts)))

    for path, content in sources.items():
        if path.suffix == ".toml" and (workload := _workload_of(content)):
            found.append(Candidate(Kind.SCENARIO, path.as_posix()))
            # The scenario says better than the defaults how its workload is to be run.
            names = workload, os.path.normpath(path.parent / workload)
            found = [each for each in found if each.kind != Kind.WORKLOAD or each.name not in names]
    return found


def _without_parts(found: list[Candidate]) -> list[Candidate]:
    kinds = {each.kind for each in found}
    parts = {part for kind in kinds for part in _PARTS_OF.get(kind, [])}
    if Kind.OFFLOAD in kinds and Kind.RESTATE_SERVICE not in kinds:
        parts.add(Kind.RESTATE_APP)  # it serves only the offload, which has more checks
    return [each for each in found if each.kind not in parts]


def _sources() -> Iterator[tuple[Path, bytes]]:
    """The project's own source files, without its tests, in a fixed order."""
    for parent, folders, files in os.walk("."):
        folders[:] = sorted(name for name in folders if _is_own(Path(parent, name)))
        for name in sorted(files):
            path = Path(parent, name)
            if path.suffix not in (".py", ".toml", *SUFFIXES) or not str(path).isprintable():
                continue
            if any(fnmatchcase(name, pattern) for pattern in _SKIPPED_FILES):
                continue
            try:
                if path.is_file() and path.stat().st_size <= _MOST_BYTES:
                    yield path, path.read_bytes()
            except PermissionError:
                continue  # the gate could not load it either


def _is_own(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS:
        return False
    return not any(os.path.lexists(folder / sign) for sign in _SIGNS_OF_AN_ENVIRONMENT)


def _workload_of(content: bytes) -> str | None:
    """The workload that a TOML file names, if it is a scenario."""
    try:
        workload = tomllib.loads(content.decode("utf-8-sig")).get("workload")
    except (ValueError, RecursionError):
        return None
    if isinstance(workload, str) and (":" in workload or workload in WORKLOADS):
        return workload
    return None
