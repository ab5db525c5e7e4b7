"""Real servers: in this process, or as child processes on loopback."""

import asyncio
import contextlib
import re
import sys
from types import SimpleNamespace

import httpx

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


class Served:
    """A server in this process, behind a blocking client."""

    def __init__(self, runner, build):
        self._run, self._build, self.app = runner.run, build, None

    def start(self):
        app = self._build()
        self._run(app.start())
        self.app = app
        self._client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")
        return self

    def stop(self):
        if self.app:
            self._run(self.app.stop())
            self.app = None

    def restart(self):
        self.stop()
        self.start()

    def wait(self, seconds):
        self._run(asyncio.sleep(seconds))

    def __call__(self, method, url, body=b"", **headers):
        headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        return self._run(self._client.request(method, url, content=body, headers=headers))
