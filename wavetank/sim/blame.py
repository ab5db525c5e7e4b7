"""Finding the line of the code under test that is behind a problem.

Most frames of a stack belong to the harness, the standard library or installed packages. This tells
the user's own from those, so that a message can name a line to look at.
"""

import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_HARNESS = str(Path(__file__).parents[1]) + os.sep
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_RUN_FOLDER = re.compile(r"""/[^\s'"]*/wavetank-\w{8}(/|\.(?=tmp/))""")
# A log may well tell of each attempt, and an import writes its cache.
_HOUSEKEEPERS = ("logging", "loguru", "importlib", "_frozen_importlib")
_MODEL = f"{os.sep}wavetank_model{os.sep}"

# The files and folders of the code under test, which would pass for a library if it is installed.
named: set[str] = set()
_home = str(Path.cwd()) + os.sep  # a run has a working directory of its own


class Unsupported(BaseException):
    """The code under test did something that the simulator cannot take.

    It is no `Exception`, so that the code's own error handling does not hide it.
    """


class Place(NamedTuple):
    file: str
    line: int

    def accused_of(self, what: str) -> str:
        """A sentence such as `chat.py:12 opens a real socket: socket.socket()`."""
        return f"{self.file}:{self.line} {what}: {linecache.getline(self.file, self.line).strip()}"


class Thrown(Exception):
    """An error from code under test that is not Python, with its own stack."""

    stack: Sequence[Place] = ()

    @staticmethod
    def named(name: str, message: str, stack: Iterable[tuple[str, int]]) -> "Thrown":
        """An error whose class has the name of the original's, which is what a story shows."""
        error = _class_named(name)(message)
        error.stack = [Place(*each) for each in stack]
        return error


@cache
def _class_named(name: str) -> type[Thrown]:
    return type(name, (Thrown, AssertionError) if name == "AssertionError" else (Thrown,), {})


def set_home(folder: Path) -> None:
    """Sets the project's folder. A worker must, as it imported this in another directory."""
    global _home
    _home = str(folder) + os.sep


def is_under_test(file: str) -> bool:
    if _is_harness(file):
        return False
    if file.startswith(tuple(named)):
        return True
    return not (_is_installed(file) or file.startswith((_STANDARD_LIBRARY, "<")))


def accuse(stack: Iterable[Place], what: str) -> str:
    """Names the innermost line of the code under test, or else of a library, or else any.

    The stack starts with its innermost call.
    """
    places = list(stack)
    own = [each for each in places if is_under_test(each.file)]
    installed = [each for each in places if _is_installed(each.file) and not _is_harness(each.file)]
    suspects = own or installed or places
    return suspects[0].accused_of(what) if suspects else f"the code under test {what}"


def innermost_own(stack: Iterable[Place]) -> str:
    """The innermost line of the code under test, as `chat.py:12: ctx.set(…)`, or ""."""
    for file, line in stack:
        if is_under_test(file):
            return f"{short_name(file)}:{line}: {linecache.getline(file, line).strip()}"
    return ""


def short_name(file: str, home: str | None = None) -> str:
    """The file's path from the user's folder, or else from `sys.path`, or else its name."""
    home = home or _home
    if file.startswith(home) and not _is_installed(file):
        return file.removeprefix(home)
    folders = [f"{each}{os.sep}" for each in sys.path if Path(each).is_absolute()]
    if holding := [folder for folder in folders if file.startswith(folder)]:
        return file.removeprefix(max(holding, key=len))
    return Path(file).name


def without_addresses(text: str) -> str:
    """Removes memory addresses and the run's directory, which differ from run to run."""
    return _RUN_FOLDER.sub("", _ADDRESS.sub("", text))


def is_housekeeping() -> bool:
    """Whether the code under test gets to this call only through logging or an import."""
    frame: FrameType | None = sys._getframe()
    while frame and not is_under_test(frame.f_code.co_filename):
        if str(frame.f_globals.get("__name__")).startswith(_HOUSEKEEPERS):
            return True
        frame = frame.f_back
    return False


def raised_at(error: BaseException) -> list[Place]:
    if isinstance(error, Thrown):
        return list(error.stack)
    stack, entry = [], error.__traceback__
    while entry:
        stack.append(Place(entry.tb_frame.f_code.co_filename, entry.tb_lineno))
        entry = entry.tb_next
    return stack[::-1]


def _is_harness(file: str) -> bool:
    return file.startswith(_HARNESS) or _MODEL in file


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file or "node_modules" in file
