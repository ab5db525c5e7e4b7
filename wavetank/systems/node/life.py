"""One life of a program, as the simulator sees it: commands go in, and actions come out.

The child keeps no track of who asked for what. An action is carried out in the context of the
command that led to it, so a file call has the topic of its request, and so has all that follows.
"""

import asyncio
import errno
import random
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any, NoReturn

from wavetank.sim import blame
from wavetank.sim.blame import Place, Thrown, Unsupported
from wavetank.sim.blocking import block_on
from wavetank.sim.clock import MS
from wavetank.sim.loop import current_loop, settle
from wavetank.sim.unwinding import Fenced
from wavetank.systems.node.child import Child, Died, child_for
from wavetank.systems.node.program import Program

_LONGEST_PAUSE_SECONDS = 1


class Life:
    """One execution of a program. It belongs to the calling process, and ends with it."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.is_loaded = False  # the program's file has been evaluated to its end
        self.on_death: Callable[[str, list[Place]], None] | None = None  # or else the run ends
        # What the program can ask for, by name. Each is given the id of the request too.
        self.services: dict[str, Callable[..., Awaitable[Any]]] = {"sleep": _sleep}
        # What the program can say.
        self.listeners: dict[str, Callable[..., None]] = {
            "loaded": self._note_loaded,
            "returned": self._note_result,
            "threw": self._note_error,
            "cancel": self._cancel,
            "print": self._print,
            "refuse": self.refuse,
            "uncaught": self._note_uncaught,
            "exits": self._note_exit,
            "listening": _ignore,
            "sdkIsWatched": _ignore,
            "effect": _ignore,
            "awakeable": _ignore,
            "aborts": _ignore,
            "commands": _ignore,
        }
        loop = current_loop()
        self._world, self._process = loop.world, loop.world.processes[loop.node]
        self._child: Child | None = None
        self._is_blocked = False
        self._ids = count(1)
        self._results: dict[int, asyncio.Future[Any]] = {}  # of our calls
        self._serving: dict[int, asyncio.Future[Any]] = {}  # its requests
        loop.at_death.append(self.end)

    @property
    def is_alive(self) -> bool:
        return self._child is not None

    def start(self) -> None:
        try:
            self._child = child_for(self.program)
        except Died as death:
            self._abort(Unsupported(f"Node does not start: it {death}"))
        self.tell("start", [random.getrandbits(32) for _ in range(4)], self._world.explains)

    async def settle_down(self, is_ready: Callable[[], bool], seconds: float) -> None:
        """Waits until it is ready, is dead, has nothing left to wait for, or is out of time."""
        pause = 0.001
        while self._serving and not is_ready() and seconds > 0:
            await asyncio.sleep(pause)
            seconds -= pause
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def end(self) -> None:
        child, self._child = self._child, None
        while self._serving:
            self._serving.popitem()[1].cancel()
        if child:
            child.release()

    def tell(self, command: str, *arguments: Any) -> None:
        if self._child:
            self._step(command, 0, arguments)

    def call(self, command: str, *arguments: Any) -> asyncio.Future[Any]:
        """Sends a command, and returns the future of its result. An error comes as a `Thrown`."""
        if self._child is None:
            raise Fenced
        call_id = next(self._ids)
        self._results[call_id] = result = current_loop().create_future()
        self._step(command, call_id, arguments)
        return result

    def call_now(self, command: str, *arguments: Any) -> Any:
        """Sends a command that takes no simulated time, and returns its result."""
        return self.call(command, *arguments).result()

    def refuse(self, what: str, stack: str) -> NoReturn:
        if self._child:
            self._child.kill()
        self._abort(Unsupported(self.accuse(self.program.places_in(stack), what)))

    def accuse(self, places: list[Place], what: str) -> str:
        return blame.accuse(places, what) if places else f"{self.program.path} {what}"

    def _step(self, command: str, call_id: int, arguments: tuple[Any, ...]) -> None:
        """Sends a command, and carries out the actions that come back.

        If the program is blocked in the last, as in a synchronous file call, this waits for its
        outcome and sends that as the next command.
        """
        if self._is_blocked:  # only a client's program is shared by several processes
            self.refuse("makes a synchronous file call, which a client library must not", "")
        is_blocked = True
        while is_blocked and self._child:
            clocks = self._process.wall_time_ns() / 1e6, self._world.clock.now_us / MS
            try:
                is_blocked, actions = self._child.exchange((command, call_id, *clocks, arguments))
            except Died as death:
                self._abort(Unsupported(f"the Node process that runs {self.program.path} {death}"))
            blocking = actions.pop() if is_blocked else None
            for name, request_id, given in actions:
                if request_id:
                    self._serve(request_id, self.services[name](request_id, *given))
                else:
                    self.listeners[name](*given)
            if blocking:
                name, request_id, given = blocking
                self._is_blocked = True
                outcome = block_on(_outcome_of(self.services[name](request_id, *given)))
                self._is_blocked = False
                command, call_id, arguments = "settle", 0, (request_id, *outcome)

    def _serve(self, request_id: int, work: Awaitable[Any]) -> None:
        self._serving[request_id] = future = asyncio.ensure_future(work)
        future.add_done_callback(partial(self._answer, request_id))

    def _answer(self, request_id: int, future: asyncio.Future[Any]) -> None:
        if self._serving.pop(request_id, None) is None:
            return
        try:
            outcome = None, future.result()
        except (OSError, Thrown) as error:
            self.tell("settle", request_id, _failure_of(error), None)
        else:
            self.tell("settle", request_id, *outcome)

    def _cancel(self, request_id: int) -> None:
        if future := self._serving.pop(request_id, None):
            future.cancel()

    def _print(self, stream: str, text: str) -> None:
        getattr(sys, stream).write(self.program.with_source_lines(text))

    def _note_loaded(self) -> None:
        self.is_loaded = True

    def _note_result(self, call_id: int, value: Any) -> None:
        settle(self._results.pop(call_id), value)

    def _note_error(self, call_id: int, text: str, stack: str) -> None:
        settle(self._results.pop(call_id), self.program.thrown(text, stack))

    def _note_uncaught(self, text: str, stack: str) -> None:
        error = self.program.thrown(text, stack)
        if self._world.escapes and not self.on_death:
            self._abort(error)
        self._die(f"throws {text}, and nothing catches it, so Node exits", list(error.stack))

    def _note_exit(self, status: int, stack: str) -> None:
        self._die(f"exits with status {status}", self.program.places_in(stack))

    def _die(self, what: str, places: list[Place]) -> None:
        if self.on_death is None:
            self._abort(Unsupported(self.accuse(places, what) + self._circumstances()))
        self.on_death(what, places)
        self.end()

    def _circumstances(self) -> str:
        kinds = ", ".join(dict.fromkeys(fault.kind for fault in self._world.fired))
        if not kinds:
            return ""
        return f"\nThat was in seed {self._world.seed}, after these faults: {kinds}"

    def _abort(self, error: BaseException) -> NoReturn:
        self._world.abort(error)
        self.end()
        raise error


def _sleep(request_id: int, milliseconds: int) -> asyncio.Future[None]:
    loop = current_loop()
    due = loop.create_future()
    loop.call_later(milliseconds / 1000, settle, due, None)
    return due


async def _outcome_of(work: Awaitable[Any]) -> tuple[dict[str, Any] | None, Any]:
    try:
        return None, await work
    except OSError as error:
        return _failure_of(error), None


def _failure_of(error: Exception) -> dict[str, Any]:
    """The error as plain data, with the fields that Node gives that of a system call."""
    if isinstance(error, OSError) and error.errno:
        code, message = errno.errorcode[error.errno], str(error.strerror).lower()
        return {"message": message, "code": code, "errno": -error.errno}
    return {"message": str(error)}


def _ignore(*_: object) -> None:
    pass
