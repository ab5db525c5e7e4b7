"""A TypeScript or JavaScript file with all that it imports, as one script."""

import os
import re
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import msgspec

from wavetank.errors import BadInput
from wavetank.sim.blame import Place, Thrown
from wavetank.systems.node import toolchain

SUFFIXES = (".ts", ".mts", ".cts", ".tsx", ".js", ".mjs", ".cjs", ".jsx")
BUNDLE_NAME = "wavetank-bundle"  # in a stack
NO_FS = "the program does not import node:fs"

_FRAME = re.compile(rf"{BUNDLE_NAME}:(\d+):(\d+)")
_NAMED_ERROR = re.compile(r"(\w+)(?: \[\w+\])?: (.*)", re.DOTALL)  # a stack adds Node's code


class Bundle(msgspec.Struct, rename="camel"):
    """What js/tools/bundle.ts makes."""

    code: str
    # For each line of the code: from which column on it comes from which source, and which line.
    origins: list[list[tuple[int, int, int]]]
    sources: list[str]
    inputs: list[str]  # every file that went in
    files_with_paths: list[str]  # as the program sees them, with the entry first
    built_ins: list[str]  # the modules of Node that it imports
    child: str
    watchdog: str


class _Built(msgspec.Struct):
    bundle: Bundle | None = None
    problem: str = ""
    missing: list[str] = []


@dataclass(frozen=True, eq=False)
class Program:
    path: Path
    export: str  # the one to test, if the user has named one

    def __str__(self) -> str:
        return f"{self.path.name}:{self.export}" if self.export else self.path.name

    @property
    def root(self) -> Path:
        return toolchain.project_of(self.path)

    @cached_property
    def bundle(self) -> Bundle:
        printed = toolchain.run_tool("bundle.ts", self.path, self.root, toolchain.SOURCES / "child")
        built = msgspec.json.decode(printed, type=_Built)
        if built.missing:
            advice = toolchain.how_to_install(self.path, " ".join(built.missing))
            raise BadInput(f"{self} imports what is not installed ({built.problem}); {advice}")
        if built.bundle is None:
            raise BadInput(f"cannot load {self}: {built.problem}")
        return built.bundle

    @property
    def uses_files(self) -> bool:
        return not {"fs", "fs/promises"}.isdisjoint(self.bundle.built_ins)

    def places_in(self, stack: str) -> list[Place]:
        """The lines of source behind a stack that Node has printed, innermost first."""
        bundle, places = self.bundle, []
        for line, column in _FRAME.findall(stack):
            origins = bundle.origins[int(line) - 1] if int(line) <= len(bundle.origins) else []
            if not origins:
                continue
            begun = [each for each in origins if each[0] < int(column)]
            _, source, source_line = begun[-1] if begun else origins[0]
            file = bundle.sources[source]
            if Path(file).is_file():
                places.append(Place(file, source_line))
        return places

    def with_source_lines(self, text: str) -> str:
        """Each place in the bundle that the text names becomes one in a source file."""

        def source_of(frame: re.Match[str]) -> str:
            for file, line in self.places_in(frame[0]):
                return f"{os.path.relpath(file, self.root)}:{line}"
            return frame[0]

        return _FRAME.sub(source_of, text)

    def thrown(self, text: str, stack: str) -> Thrown:
        """A JavaScript error as an exception of the same name. `text` is `TypeError: it broke`."""
        named = _NAMED_ERROR.fullmatch(text)
        name, message = named.groups() if named else ("Error", text)
        return Thrown.named(name, message, self.places_in(stack))


named_programs: list[Program] = []  # in this process so far


def names_a_program(name: object) -> bool:
    """Whether it is `file.ts` or `file.ts:export`."""
    return isinstance(name, str | os.PathLike) and _split(os.fspath(name))[0].endswith(SUFFIXES)


def program_at(name: str | os.PathLike[str], *folders: Path) -> Program:
    """The program of this name, looked for in these folders and then the working directory."""
    file, export = _split(os.fspath(name))
    for folder in *folders, Path.cwd():
        if os.path.isfile(folder / file):  # noqa: PTH113 (it takes any text, however long)
            return _program((folder / file).resolve(), export)
    raise BadInput(f"cannot load {file}: there is no such file")


def program_named_by_caller(name: str | os.PathLike[str]) -> Program:
    """The program that a user's Python file names, which may lie beside that file."""
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("wavetank."):
        frame = frame.f_back
    return program_at(name, Path(frame.f_code.co_filename).parent)


def _split(name: str) -> tuple[str, str]:
    file, _, export = name.rpartition(":")
    return (file, export) if file.endswith(SUFFIXES) else (name, "")


@cache
def _program(path: Path, export: str) -> Program:
    program = Program(path, export)
    named_programs.append(program)
    return program
