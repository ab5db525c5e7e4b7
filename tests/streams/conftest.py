import asyncio

import httpx
import pytest

from wavetank_impl.files import LocalFiles
from wavetank_impl.streams import Limits, StreamServer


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


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(on_disk=False, **limits):
        files = LocalFiles(tmp_path) if on_disk else None
        servers.append(Served(runner, lambda: StreamServer(files, Limits(**limits))))
        return servers[-1].start()

    with asyncio.Runner() as runner:
        yield start
        for server in servers:
            server.stop()
