"""A program that uses Restate's TypeScript SDK, as an endpoint's application.

The faults and checks that sdk.py brings to Python's handlers reach these through the hooks of
node/js/child/restate.ts.
"""

from collections.abc import Awaitable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from wavetank.sim import blame
from wavetank.sim.disk import Disk
from wavetank.sim.explaining import code_in
from wavetank.sim.loop import current_loop
from wavetank.systems.node.app import Message, NodeApp, Receive, Send
from wavetank.systems.node.files import WRITES
from wavetank.systems.node.program import Program
from wavetank.systems.node.toolchain import how_to_install
from wavetank.systems.restate import sdk, wire
from wavetank.systems.restate.endpoint import Stream

# By the method of the SDK's context that makes each.
_COMMANDS = {
    "set": wire.Type.SET,
    "clear": wire.Type.CLEAR,
    "genericCall": wire.Type.CALL,
    "genericSend": wire.Type.SEND,
}


class TypeScriptApp(NodeApp):
    def __init__(self, program: Program, disk: Disk | None) -> None:
        super().__init__(program, disk)
        self._is_watched = False
        self._serve_file = self.life.services["file"]
        self.life.services |= {"run": self._run, "file": self._file}
        self.life.listeners |= {"sdkIsWatched": self._note_watched, "effect": self._note_effect}
        self.life.listeners |= {"awakeable": self._note_awakeable, "aborts": self._note_abort}
        self.life.listeners["commands"] = self._note_command
        self._aborted_at: WeakKeyDictionary[Stream, str] = WeakKeyDictionary()  # a stack

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and not self._is_watched:
            advice = how_to_install(self.life.program.path, "@restatedev/restate-sdk@latest")
            problem = "does not import @restatedev/restate-sdk, or a version that is too old"
            self.life.refuse(f"{problem}; {advice}", "")
        if stream := _current_stream():
            send = partial(self._send_with_stack, stream, send)
        await super().__call__(scope, receive, send)

    async def _send_with_stack(self, stream: Stream, send: Send, message: Message) -> None:
        """The SDK's core reports a journal mismatch with no stack, so with no line of the user."""
        if stream in self._aborted_at and message.get("body"):
            frames, rest = wire.split(message["body"])
            body = b"".join(_with_stack(each, self._aborted_at[stream]).data for each in frames)
            message = message | {"body": body + rest}
        await send(message)

    def _note_abort(self, stack: str) -> None:
        if stream := _current_stream():
            self._aborted_at.setdefault(stream, stack)  # the handler runs on, and later calls fail

    def _note_command(self, method: str, invocation_id: str, stack: str) -> None:
        stream = _current_stream()
        if stream and stream.invocation_id == invocation_id:
            stream.note_command(_COMMANDS[method], code_in(self.life.program.places_in(stack)))

    def _note_watched(self) -> None:
        self._is_watched = True

    def _run(self, request_id: int, count: int, closure_id: int) -> Awaitable[Any]:
        async def closure() -> None:
            await self.life.call("closure", closure_id)

        stream = _current_stream()
        return stream.run(count, closure) if stream else closure()

    async def _file(self, request_id: int, name: str, arguments: list[Any], stack: str) -> Any:
        """Nothing cancels a closure in JavaScript, so it writes on after its attempt is lost."""
        result = await self._serve_file(request_id, name, arguments, stack)
        stream = _current_stream()
        if name in WRITES and stream and stream.is_lost:
            current_loop().world.marks.add("abandoned-write-landed")
        return result

    def _note_awakeable(self, awakeable_id: str, stack: str) -> None:
        if stream := _current_stream():
            stream.note_awakeable(awakeable_id, self.life.program.places_in(stack))

    def _note_effect(self, what: str, stack: str, replaying: list[str]) -> None:
        if stream := _current_stream():
            place = blame.innermost_own(self.life.program.places_in(stack))
            stream.note_effect(what, place, stream.invocation_id in replaying)


def _with_stack(frame: wire.Frame, stack: str) -> wire.Frame:
    if frame.type != wire.Type.ERROR:
        return frame
    error = frame.decode()
    if error.code != wire.JOURNAL_MISMATCH:
        return frame
    error.stack = stack
    return wire.pack(frame.type, error)


def _current_stream() -> Stream | None:
    """Returns the stream of the attempt that is running.

    Returns None for what follows from the program's start, such as a timer of its own.
    """
    stream = sdk.current_stream.get()
    return stream if isinstance(stream, Stream) else None
