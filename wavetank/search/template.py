"""The inside of a template: the process that imports the harness once, and forks the workers.

`forking.py` says why. The command sends numbered requests, and an answer has the number of its
request. No code under test ever runs here, so each worker starts clean.
"""

import contextlib
import gc
import importlib
import os
import socket
import sys
import tempfile
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import NamedTuple

from wavetank.search import lean


class Fork(NamedTuple):
    """The worker's end of a socket follows it. The answer is the worker's process id."""

    folder: str  # the worker's own
    directory: str
    path: list[str]
    environment: dict[str, str]


class Import(NamedTuple):
    """It has no answer."""

    modules: list[str]


class Poll(NamedTuple):
    """The answer is the worker's exit status, or None if it still runs."""

    pid: int


def main(descriptor: int) -> None:
    gc.disable()  # imports leave little garbage, and to look for it takes a tenth of their time
    lean.skip_unused_parts()
    with contextlib.suppress(Exception):
        lean.import_time_machine()
    _import(["wavetank.search.jobs"])
    with socket.socket(fileno=descriptor) as own, Connection(os.dup(descriptor)) as connection:
        request, channel = _serve(own, connection)
    _become_a_worker(request, channel)


def _serve(own: socket.socket, connection: Connection) -> tuple[Fork, int]:
    """It returns only in a new worker. In the template it raises, once the command has gone."""
    while True:
        number, request = connection.recv()
        if isinstance(request, Import):
            _import(request.modules)
        elif isinstance(request, Poll):
            ended, status = os.waitpid(request.pid, os.WNOHANG)
            connection.send((number, os.waitstatus_to_exitcode(status) if ended else None))
        else:
            _, [channel], _, _ = socket.recv_fds(own, 1, 1)
            pid = os.fork()
            if pid == 0:
                return request, channel
            os.close(channel)
            connection.send((number, pid))


def _import(modules: Iterable[str]) -> None:
    for module in modules:
        # The worker that needs the module will meet the same error, and can report it.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
    gc.freeze()  # or a worker's first collection would copy every page of memory


def _become_a_worker(request: Fork, channel: int) -> None:
    from wavetank.search import worker

    os.setsid()  # so that it can be killed with all that it starts
    os.chdir(request.directory)
    os.environ.clear()
    os.environ.update(request.environment)
    tempfile.tempdir = None  # so that TMPDIR is read again
    sys.path[:] = request.path
    importlib.invalidate_caches()
    gc.enable()
    worker.main(channel, request.folder)
