"""The drivers that deploy a probe's twin in TypeScript, in place of its Python handlers.

The probe's own declarations still say which service owns a handler. The twins are in twins/, and
reach the probe over HTTP: see twins/probe.ts.
"""

import asyncio
import contextlib
import json
from pathlib import Path

import httpx

from tests.peers.restate_server import PATIENCE, running
from tests.restate_rules.real import Real
from tests.restate_rules.simulated import Simulated
from wavetank.cli import listening
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.http import Http
from wavetank.systems.node.program import program_at
from wavetank.systems.node.toolchain import find_node
from wavetank.systems.restate.typescript import TypeScriptApp

TWINS = Path(__file__).with_name("twins")

_NO_REUSE = httpx.Limits(max_keepalive_connections=0)  # Node closes an idle connection after 5 s


class ProbeHost:
    """An ASGI application. `POST /note` with a list of arguments calls `note`, and so on."""

    def __init__(self, rt, probe_name):
        self.deployments = 0
        self._rt, self._twin = rt, probe_name.removeprefix("test_")

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        body, has_more = b"", True
        while has_more:
            message = await receive()
            body, has_more = body + message.get("body", b""), message.get("more_body")
        answer = await self._answer(scope["path"].removeprefix("/"), json.loads(body))
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": json.dumps(answer).encode()})

    async def _answer(self, question, arguments):
        rt = self._rt
        if question == "deployment":
            return {"twin": self._twin, "name": rt.object.name, "number": self.deployments}
        if question in ("gate", "seen"):
            return await getattr(rt, question)(*arguments)
        return {"note": rt.note, "keep": rt.keep, "count": rt.log.count}[question](*arguments)


class SimulatedTypeScript(Simulated):
    is_typescript = True

    def __init__(self, name):
        super().__init__(name)
        self._host = ProbeHost(self, name)
        self._program = program_at(TWINS / "serve-simulated.ts")
        Http(self.server.network).serve(
            "probe", AsgiServer(self.world, "probe", lambda: self._host)
        )

    async def deploy(self, **options):
        """A twin sets the options of its endpoint itself."""
        self._host.deployments += 1
        await self.start_endpoint(lambda: TypeScriptApp(self._program, None))


class RealTypeScript(Real):
    is_typescript = True

    def __init__(self, name, server, endpoint):
        super().__init__(f"{name}_ts", server)  # the server also has the Python probe's services
        self._host = ProbeHost(self, name)
        self._endpoint = endpoint

    async def deploy(self, **options):
        self._host.deployments += 1
        probe = {"probe": self.serve(self._host)}
        answer = await asyncio.to_thread(self._endpoint.post, "/deploy", params=probe)
        assert answer.is_success, answer.text
        await self.register(answer.json())

    def crash_after_sets(self, count):
        self._endpoint.post("/crash", params={"sets": count}).raise_for_status()


@contextlib.contextmanager
def real_endpoint(directory):
    """An HTTP client for one Node process, which serves the twins of all probes on loopback."""
    with listening.listen("127.0.0.1", 0) as listener:
        url, descriptor = listening.url_of(listener), listener.fileno()
        command = [
            find_node(),
            "--experimental-strip-types",
            TWINS / "serve-real.ts",
            str(descriptor),
        ]
        with (
            running(command, directory / "node.log", pass_fds=[descriptor]),
            httpx.Client(
                base_url=url, timeout=PATIENCE, trust_env=False, limits=_NO_REUSE
            ) as client,
        ):
            listener.close()  # so a request is refused, and does not wait, if Node has died
            yield client
