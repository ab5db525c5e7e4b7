"""A program as one host of a system: it serves HTTP, and its exported functions can be called."""

import asyncio
import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from wavetank.errors import BadInput, unknown
from wavetank.sim.blame import Thrown
from wavetank.sim.disk import Disk
from wavetank.sim.http import Http
from wavetank.sim.watchdog import refuse
from wavetank.systems.node.app import Message, NodeApp, Receive, Send
from wavetank.systems.node.program import NO_FS, Program

DURABILITIES = "none", "process", "power"
_DECLARATION = re.compile(r"""^export const durability\b[^=]*=\s*["'`](\w*)""", re.MULTILINE)
_CALL_PATH = "/wavetank-call/"
_CALLED = "wavetank-called"  # a header of the answer


class _HostApp(NodeApp):
    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith(_CALL_PATH):
            arguments = json.loads((await receive())["body"])
            outcome = await self._outcome(scope["path"].removeprefix(_CALL_PATH), arguments)
            headers = [(_CALLED.encode(), b"true")]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": json.dumps(outcome).encode()})
        else:
            await super().__call__(scope, receive, send)

    def why_of_no_use(self) -> str:
        if self.life.call_now("describe")["functions"] and not self.life.program.export:
            return ""
        return super().why_of_no_use()

    async def _outcome(self, name: str, arguments: list[Any]) -> dict[str, Any]:
        functions = self.life.call_now("describe")["functions"]
        if name not in functions:
            self.life.refuse(f"cannot be called: {unknown('function', name, functions)}", "")
        try:
            return {"value": await self.life.call("callExport", name, arguments)}
        except Thrown as error:
            return {"name": type(error).__name__, "message": str(error), "stack": error.stack}


@cache
def factory_for(program: Program, durability: str | None = None) -> Callable[..., NodeApp]:
    """A factory of the program's application, as `Asgi` takes one.

    `durability` replaces what the file declares.
    """

    def with_a_disk(files: Disk) -> NodeApp:
        return _HostApp(program, files)

    def with_no_disk() -> NodeApp:
        return _HostApp(program, None)

    factory: Any = with_a_disk if program.uses_files else with_no_disk
    factory.durability = checked_durability(durability or _declared_by(program))
    factory.why_no_disk = NO_FS
    factory.__name__ = str(program)
    return factory  # type: ignore[no-any-return]


def checked_durability(durability: str) -> str:
    if durability not in DURABILITIES:
        raise BadInput(unknown("durability", str(durability), DURABILITIES))
    return durability


async def call_export(
    http: Http, host: str, name: str, arguments: tuple[Any, ...], timeout: float
) -> Any:
    """Calls an exported function over the network, so that it meets a request's faults."""
    url, body = f"http://{host}{_CALL_PATH}{name}", json.dumps(arguments).encode()
    async with asyncio.timeout(timeout):
        response, answer = await http.send("POST", url, {}, body), b""
        while piece := await response.read():
            answer += piece
    if _CALLED not in response.headers:
        refuse(http.world, f"calls {name} on {host}, which is no Node program; send it a request")
    outcome = json.loads(answer)
    if "value" in outcome:
        return outcome["value"]
    raise Thrown.named(outcome["name"], outcome["message"], outcome["stack"])


def _declared_by(program: Program) -> str:
    """Reads `durability` from the source, since the faults are chosen before it starts."""
    declaration = _DECLARATION.search(program.path.read_text("utf-8-sig", errors="replace"))
    return declaration[1] if declaration else "none"
