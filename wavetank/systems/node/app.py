"""A program's HTTP server as an ASGI application, so that it goes wherever Python's do."""

import asyncio
import contextlib
from base64 import b64decode
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from wavetank.errors import unknown
from wavetank.sim import blame
from wavetank.sim.blame import Place
from wavetank.sim.disk import Disk
from wavetank.sim.http import HangsUp
from wavetank.sim.loop import current_loop, settle
from wavetank.systems.node.fetch import fetch
from wavetank.systems.node.files import Files
from wavetank.systems.node.life import Life
from wavetank.systems.node.program import Program

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Coroutine[Any, Any, None]]

START_SECONDS = 60


class _Answer(NamedTuple):
    """The answer to a request that the program is still serving."""

    send: Send
    ended: asyncio.Future[bool]  # with False if the program broke it off


def new_life(program: Program, disk: Disk | None) -> Life:
    """A life that has not started yet, with the network and this disk, or else an empty one."""
    life = Life(program)
    life.services["fetch"] = partial(fetch, life)
    life.services["file"] = Files(disk or Disk(current_loop().world), program).serve
    return life


class NodeApp:
    """One life of the program. The `lifespan` call of ASGI starts it."""

    def __init__(self, program: Program, disk: Disk | None) -> None:
        self.life = life = new_life(program, disk)
        self.is_listening = False
        self._why_it_died = ""
        self._ids = count(1)
        self._answers: dict[int, _Answer] = {}
        life.listeners |= {"listening": self._note_listening, "head": self._send_head}
        life.listeners |= {"output": self._send_output, "end": self._end}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._serve(scope, receive, send)
        elif problem := await self._start():
            self.life.end()
            await send({"type": "lifespan.startup.failed", "message": problem})
        else:
            await send({"type": "lifespan.startup.complete"})

    async def exported_values(self, names: Sequence[str]) -> dict[str, Any]:
        """Those of these exports that are data. A program may listen before it has loaded."""
        await self.life.settle_down(lambda: self.life.is_loaded, START_SECONDS)
        values: dict[str, Any] = self.life.call_now("exportedValues", names)
        return values

    def why_of_no_use(self) -> str:
        """The complaint about a program that has started and serves nothing."""
        program = self.life.program
        if program.export:
            return f"{program} is no Restate service, and no function from a Request to a Response"
        return (
            f"{program} starts no server, and exports no Restate service and no default `fetch` "
            "handler"
        )

    async def _start(self) -> str:
        """Starts it, and returns why that failed, or "". A fault may be why, so it is retried."""
        life, export = self.life, self.life.program.export
        life.on_death = self._note_early_death
        life.start()
        await life.settle_down(
            lambda: life.is_loaded if export else self.is_listening, START_SECONDS
        )
        if not life.is_alive:
            return self._why_it_died
        life.on_death = None
        if self.is_listening and not export:
            return ""
        if not life.is_loaded:
            return f"{life.program} does not finish loading within {START_SECONDS} s"
        names = life.call_now("describe")["names"]
        if export and export not in names:
            return f"{life.program.path.name}: {unknown('export', export, names)}"
        return "" if life.call_now("serveExports", export) else self.why_of_no_use()

    async def _serve(self, scope: Message, receive: Receive, send: Send) -> None:
        first = await receive()
        if first["type"] == "http.disconnect":
            return
        loop, exchange_id = current_loop(), next(self._ids)
        ended: asyncio.Future[bool] = loop.create_future()
        self._answers[exchange_id] = _Answer(send, ended)
        self.life.tell("request", exchange_id, _incoming(scope), first["body"], first["more_body"])
        feeding = loop.create_task(self._feed(exchange_id, receive))
        is_whole = await ended
        feeding.cancel()
        if not is_whole:
            raise HangsUp("the program ended its answer early")

    async def _feed(self, exchange_id: int, receive: Receive) -> None:
        while True:
            message = await receive()
            if message["type"] != "http.request":
                break
            self.life.tell("input", exchange_id, message["body"], message["more_body"])
        if answer := self._answers.pop(exchange_id, None):
            self.life.tell("disconnect", exchange_id)
            settle(answer.ended, True)

    def _note_listening(self) -> None:
        self.is_listening = True

    def _note_early_death(self, what: str, places: list[Place]) -> None:
        place = blame.innermost_own(places) or str(self.life.program)
        self._why_it_died = f"it {what} ({place})"

    def _send_head(self, exchange_id: int, status: int, headers: dict[str, str]) -> None:
        fields = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        self._send(
            exchange_id, {"type": "http.response.start", "status": status, "headers": fields}
        )

    def _send_output(self, exchange_id: int, piece: str) -> None:
        message = {"type": "http.response.body", "body": b64decode(piece), "more_body": True}
        self._send(exchange_id, message)

    def _end(self, exchange_id: int, is_whole: bool) -> None:
        if is_whole:
            self._send(exchange_id, {"type": "http.response.body"})
        if answer := self._answers.pop(exchange_id, None):
            settle(answer.ended, is_whole)

    def _send(self, exchange_id: int, message: Message) -> None:
        """Runs the ASGI `send` to its end at once, since the program may block next.

        That works because no `send` of the simulator ever waits.
        """
        if answer := self._answers.get(exchange_id):
            with contextlib.suppress(StopIteration):
                sending = answer.send(message)
                sending.send(None)


def _incoming(scope: Message) -> dict[str, Any]:
    target = scope["raw_path"].decode()
    if scope["query_string"]:
        target += f"?{scope['query_string'].decode()}"
    return {
        "method": scope["method"],
        "target": target,
        "headers": {name.decode(): value.decode("latin-1") for name, value in scope["headers"]},
        "port": scope["server"][1] if "server" in scope else -1,
        "wantsHttp2": scope["http_version"] == "2",
    }
