"""A program that uses Restate's TypeScript SDK, as an endpoint's application.

The faults and checks that sdk.py brings to Python's handlers reach these through the hooks of
node/js/child/restate.ts.
"""

from collections.abc import Awaitable
from typing import Any

from wavetank.sim import blame
from wavetank.sim.disk import Disk
from wavetank.systems.node.app import Message, NodeApp, Receive, Send
from wavetank.systems.node.program import Program
from wavetank.systems.node.toolchain import how_to_install
from wavetank.systems.restate import sdk
from wavetank.systems.restate.endpoint import Stream


class TypeScriptApp(NodeApp):
    def __init__(self, program: Program, disk: Disk | None) -> None:
        super().__init__(program, disk)
        self._is_watched = False
        self.life.services["run"] = self._run
        self.life.listeners |= {"sdkIsWatched": self._note_watched, "effect": self._note_effect}
        self.life.listeners["awakeable"] = self._note_awakeable

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not self._is_watched:
            advice = how_to_install(self.life.program.path, "@restatedev/restate-sdk@latest")
            problem = "does not import @restatedev/restate-sdk, or a version that is too old"
            self.life.refuse(f"{problem}; {advice}", "")
        await super().__call__(scope, receive, send)

    def _note_watched(self) -> None:
        self._is_watched = True

    def _run(self, request_id: int, count: int, closure_id: int) -> Awaitable[Any]:
        async def closure() -> None:
            await self.life.call("closure", closure_id)

        stream = _current_stream()
        return stream.run(count, closure) if stream else closure()

    def _note_awakeable(self, awakeable_id: str, stack: str) -> None:
        if stream := _current_stream():
            stream.note_awakeable(awakeable_id, self.life.program.places_in(stack))

    def _note_effect(self, what: str, stack: str, replaying: list[str]) -> None:
        if stream := _current_stream():
            place = blame.innermost_own(self.life.program.places_in(stack))
            stream.note_effect(what, place, stream.invocation_id in replaying)


def _current_stream() -> Stream | None:
    """None for what follows from the program's start, such as a timer of its own."""
    stream = sdk.current_stream.get()
    return stream if isinstance(stream, Stream) else None
