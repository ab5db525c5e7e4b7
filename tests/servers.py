"""Real servers as child processes, on loopback."""

import contextlib
import re
import sys
from types import SimpleNamespace

from tests.peers.restate_server import PEERS, running, wait_for


@contextlib.contextmanager
def announced(command, log, **options):
    """Yields the process, and the URL that it printed."""
    with running([*map(str, command)], log, **options) as process:

        def url():
            assert process.poll() is None, log.read_text()
            return re.search(r"(http://127\.0\.0\.1:\d+)\s", log.read_text())

        yield SimpleNamespace(url=wait_for(url, "the server's URL")[1], process=process)


def ours(folder, what, *options, port=0):
    command = [sys.executable, "-m", "wavetank", "serve", what, "--port", port, *options]
    return announced(command, folder / "ours.log")


def node(folder, *data):
    return announced(["node", PEERS / "server.mjs", 0, *data], folder / "node.log")
