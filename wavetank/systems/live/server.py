"""Owning the process group of a server or of an endpoint: starting, killing and pausing it."""

import asyncio
import contextlib
import math
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import IO

from wavetank.errors import BadInput
from wavetank.sim import faults
from wavetank.sim.choices import Menu
from wavetank.sim.faults import Fault, FaultKind
from wavetank.sim.trace import duration
from wavetank.systems.live.wire import Upstream

START_SECONDS = 60

_REST_SECONDS = 1  # after an outage, so that the next one meets a server at work
_WEIGHT_WITH_NO_OVERLAP = 0.1


@dataclass(frozen=True)
class Role:
    name: str
    option: str  # that gives its command
    crash: FaultKind
    pause: FaultKind


def _role(name: str, option: str, crash: FaultKind, pause: FaultKind) -> Role:
    """A role whose outages are shorter than in the simulator, since real time is dear."""
    return Role(name, option, replace(crash, most=50), replace(pause, least=50, most=500))


SERVER = _role("server", "--start", faults.SERVER_CRASH, faults.SERVER_PAUSE)
ENDPOINT = _role("endpoint", "--endpoint-start", faults.ENDPOINT_CRASH, faults.ENDPOINT_PAUSE)


class StaysDown(Exception):
    """The server is not running, and no fault accounts for that."""

    def __init__(self, headline: str, evidence: str) -> None:
        self.headline, self.evidence = headline, evidence


class OwnedServer:
    """A process group that wavetank starts, and so may kill or pause.

    All rounds share it, so an *outage*, a kill or a pause that one of them chooses, strikes them
    all. It is *steady* between outages, and *rested* once it has been steady for a second.
    """

    def __init__(self, role: Role, command: str, upstream: Upstream, may_kill: bool) -> None:
        self.role, self.may_kill = role, may_kill
        self.listeners: list[Callable[[Fault, str, str], None]] = []  # with the node, and a text
        self.needed_at = math.inf  # no outage begins that would last past this moment
        self._command, self._upstream = command, upstream
        self._process: subprocess.Popen[bytes] | None = None
        self._output: IO[bytes] | None = None
        self._steady = asyncio.Event()
        self._steady_since = self._start_took = 0.0
        self._outage: Fault | None = None

    @property
    def is_steady(self) -> bool:
        return self._steady.is_set()

    @property
    def is_rested(self) -> bool:
        return time.monotonic() >= self._steady_since + _REST_SECONDS

    async def until_steady(self) -> None:
        while not self.is_steady:  # the next outage may begin before a waiter wakes
            await self._steady.wait()

    @property
    def menu(self) -> Menu:
        """The faults that it can take right now."""
        if not self.is_steady or time.monotonic() + self._start_took > self.needed_at:
            return ()
        return (self.role.pause, self.role.crash) if self.may_kill else (self.role.pause,)

    def weight(self, posts_in_flight: int) -> float:
        """Scales the rates of `menu`. Bugs hide where appends overlap."""
        if not self.is_rested:
            return 0
        return 1 if posts_in_flight > 1 else _WEIGHT_WITH_NO_OVERLAP

    def strike(self, fault: Fault, where: str = "") -> None:
        """Sends the signal at once, while the write is under way. `keep_up` ends the outage."""
        is_crash = fault.kind == self.role.crash.name
        text = "crashes: kill -9" if is_crash else f"freezes for {duration(fault.amount)}"
        for listener in self.listeners:
            listener(fault, self.role.name, text + where)
        self._signal(signal.SIGKILL if is_crash else signal.SIGSTOP)
        self._steady.clear()
        self._outage = fault

    async def first_start(self, seconds: float) -> None:
        name, option = self.role.name, self.role.option
        if await self._upstream.answers():
            raise BadInput(
                f"something answers at the {name}'s URL already; stop it, or leave out {option}"
            )
        if problem := await self._start(min(seconds, START_SECONDS)):
            raise BadInput(f"the {name} does not start; {problem}")
        self._become_steady()

    async def keep_up(self) -> None:
        """Ends each outage. It runs until it is cancelled, or raises `StaysDown`."""
        while True:
            while (fault := self._outage) is None:
                if problem := self._why_it_exited():
                    headline = f"The {self.role.name} exits, though nothing killed it."
                    raise StaysDown(headline, problem)
                await asyncio.sleep(0.02)
            await asyncio.sleep(fault.amount / 1000)
            await self._end_outage(fault)

    async def revive(self) -> None:
        """Once `keep_up` has ended: one more try to have it running, wherever that left it."""
        if self._outage:
            with contextlib.suppress(StaysDown):
                await self._end_outage(self._outage)
        elif self._why_it_exited():
            self.close()
            await self._start(START_SECONDS)

    async def _end_outage(self, fault: Fault) -> None:
        if fault.kind == self.role.crash.name:
            await self._await_death()
            if problem := await self._start(START_SECONDS):
                self._outage = None
                raise StaysDown(f"The {self.role.name} does not come back after a kill.", problem)
        else:
            self._signal(signal.SIGCONT)
        self._become_steady()

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        if self._process:
            self._process.wait()
        if self._output:
            self._output.close()
        self._process = self._output = None

    async def _start(self, seconds: float) -> str | None:
        """Why it did not come up, if it did not."""
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._process = subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )
        began = time.monotonic()
        while not await self._upstream.answers():
            if problem := self._why_it_exited():
                return problem
            if time.monotonic() > began + seconds:
                return f"nothing answers after {seconds:.0f} s: {self._last_words()}"
            await asyncio.sleep(0.05)
        self._start_took = time.monotonic() - began
        return None

    def _why_it_exited(self) -> str | None:
        """Its status and last output, if it has failed.

        Status 0 does not count, since a shell may end and leave the server in its group.
        """
        status = self._process.poll() if self._process else None
        if status:
            return f"it exited with status {status}: {self._last_words()}"
        return None

    def _last_words(self) -> str:
        assert self._output
        self._output.seek(0)
        return self._output.read()[-600:].decode(errors="replace").strip() or "it printed nothing"

    def _become_steady(self) -> None:
        self._outage, self._steady_since = None, time.monotonic()
        self._steady.set()

    async def _await_death(self) -> None:
        self.close()
        for _ in range(200):
            if not await self._upstream.answers():
                return
            await asyncio.sleep(0.025)
        raise BadInput(
            f"the {self.role.name} outlives a kill of its process group; run it in the foreground"
        )

    def _signal(self, number: int) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)
