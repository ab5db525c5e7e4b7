"""Starting workers by forking a process that has already imported the harness.

To import the harness takes about a second, and to fork takes milliseconds. So each hash seed has a
*template*: an interpreter that imports the harness and nothing of the user's, and forks a worker
whenever it is asked. The command cannot be the template, since its own hash seed is not fixed.

This is the command's side, and `template.py` is the other. multiprocessing's fork server would
do the same, but a process can have only one, which shares its hash seed and its Ctrl-C.
"""

import atexit
import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from wavetank.protocols.stock import HOMES
from wavetank.search.template import Fork, Import, Poll

_BOOT = (
    "import sys; sys.path[:] = sys.argv[2:]; from wavetank.search.template import main; "
    "main(int(sys.argv[1]))"
)
# A template imports those of these that its command has, since the workers will then need them too.
_SHARED_IMPORTS = (*(module for module, _ in HOMES.values()), "networkx")
# An interpreter reads these as it starts, so a fork cannot take other values.
_READ_AT_THE_START = ("PYTHON", "LANG", "LC_", "TZ")
_POLL_SECONDS = 0.002


class Forked:
    """A worker's process, with the part of `subprocess.Popen` that is needed."""

    def __init__(self, template: "_Template", pid: int) -> None:
        self._template = template
        self._pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                self.returncode = self._template.ask(Poll(self._pid))
            except (EOFError, OSError):  # a worker does not outlive its template
                self.returncode = -signal.SIGKILL
        return self.returncode

    def wait(self, seconds: float) -> None:
        """Until it has ended, or the time is up."""
        end = time.monotonic() + seconds
        while self.poll() is None and time.monotonic() < end:
            time.sleep(_POLL_SECONDS)

    def send_signal(self, number: int) -> None:
        if self.returncode is None:  # or its id may be another process's by now
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def kill(self) -> None:
        """With whatever it has started."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGKILL)
        self.send_signal(signal.SIGKILL)  # it may be too young to have a group of its own
        self.wait(float("inf"))
        with _lock:
            self._template.workers -= 1


def fork(hash_seed: int, channel: socket.socket, folder: Path, variables: dict[str, str]) -> Forked:
    """A worker that listens on `channel`, in this process's directory, path and environment."""
    request = Fork(
        folder=str(folder),
        directory=str(Path.cwd()),
        path=list(map(str, sys.path)),
        environment=_environment(hash_seed) | variables,
    )
    with _lock:
        template = _template_for(hash_seed)
        template.workers += 1
    template.import_soon([name for name in _SHARED_IMPORTS if name in sys.modules])
    return Forked(template, template.ask(request, channel))


def prepare(hash_seed: int) -> None:
    """Returns at once. The template then does its imports while the command does its own."""
    with _lock:
        _template_for(hash_seed)


def import_soon(module: str) -> None:
    """Has each template import a module of the harness, and does not wait for that."""
    with _lock:
        for template in _templates:
            template.import_soon([module])


def stop_templates() -> None:
    with _lock:
        while _templates:
            _templates.pop().stop()


class _Template:
    def __init__(self, hash_seed: int) -> None:
        self.setting = _setting(hash_seed)
        self.workers = 0
        self._socket, theirs = socket.socketpair()
        self._connection = Connection(os.dup(self._socket.fileno()))
        self._numbers = itertools.count()
        self._asking = threading.Lock()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOT, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_environment(hash_seed),
                start_new_session=True,  # the command decides what Ctrl-C means
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def import_soon(self, modules: list[str]) -> None:
        with self._asking, contextlib.suppress(OSError):  # if it has died, it will be replaced
            self._connection.send((next(self._numbers), Import(modules)))

    def ask(self, request: Fork | Poll, channel: socket.socket | None = None) -> Any:
        with self._asking:
            number = next(self._numbers)
            self._connection.send((number, request))
            if channel:
                socket.send_fds(self._socket, [b"\0"], [channel.fileno()])
            while True:  # Ctrl-C may have left an earlier answer unread
                answered, answer = self._connection.recv()
                if answered == number:
                    return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()
        self._socket.close()


_lock = threading.Lock()
_templates: list[_Template] = []  # the one that was used last is last
atexit.register(stop_templates)


def _template_for(hash_seed: int) -> _Template:
    for template in _templates:
        if template.setting == _setting(hash_seed) and template.is_alive:
            _templates.remove(template)
            _templates.append(template)
            return template
    # One with no workers is kept, and no more, so that pins of many hash seeds do not pile them up.
    for unused in [each for each in _templates if not each.workers][:-1]:
        _templates.remove(unused)
        unused.stop()
    _templates.append(_Template(hash_seed))
    return _templates[-1]


def _environment(hash_seed: int) -> dict[str, str]:
    own = {"PYTHONHASHSEED": str(hash_seed), "PYTHONIOENCODING": "utf-8:backslashreplace"}
    return os.environ | own


def _setting(hash_seed: int) -> dict[str, str]:
    variables = _environment(hash_seed).items()
    return {name: value for name, value in variables if name.startswith(_READ_AT_THE_START)}
