"""Owning a server's process group: starting, killing and pausing it."""

import asyncio
import contextlib
import itertools
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable

from wavetank.errors import BadInput
from wavetank.systems.live.proxy import Proxy

START_SECONDS = 60
_PAUSE_ONE_IN = 5
_BETWEEN_SECONDS = 1.0, 2.5


class OwnedServer:
    def __init__(self, command: str, proxy: Proxy, may_kill: bool) -> None:
        self.on_outage: Callable[[str, str], None] = lambda kind, text: None
        self.steady = asyncio.Event()
        self._command, self._proxy, self._may_kill = command, proxy, may_kill
        self._process: subprocess.Popen[bytes] | None = None
        self._output = tempfile.TemporaryFile()  # noqa: SIM115

    async def start(self) -> str | None:
        """Why it did not come up, if it did not."""
        self._output.seek(0)
        self._output.truncate()
        self._process = process = subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )
        for _ in range(START_SECONDS * 20):
            if await self._proxy.answers():
                self.steady.set()
                return None
            if process.poll():
                return f"it exited with status {process.returncode}: {self._last_words()}"
            await asyncio.sleep(0.05)
        return f"nothing answers after {START_SECONDS} s: {self._last_words()}"

    async def first_start(self) -> None:
        if await self._proxy.answers():
            raise BadInput("something answers at the URL already; stop it, or leave out --start")
        if problem := await self.start():
            raise BadInput(f"the server does not start; {problem}")

    async def disturb(self, until: asyncio.Event) -> str | None:
        """Returns why the server did not come back, if it did not."""
        random = self._proxy.random
        for count in itertools.count():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(until.wait(), random.uniform(*_BETWEEN_SECONDS))
                return None
            for _ in range(500):  # bugs hide inside a write
                if self._proxy.writes_in_flight > 1:
                    break
                await asyncio.sleep(0.002)
            self.steady.clear()
            if self._may_kill and count % _PAUSE_ONE_IN != _PAUSE_ONE_IN - 1:
                self.on_outage("server-crash", "crashes: kill -9")
                self._signal(signal.SIGKILL)
                await self._await_death()
                if problem := await self.start():
                    return problem
            else:
                self.on_outage("server-pause", "freezes")
                self._signal(signal.SIGSTOP)
                await asyncio.sleep(random.uniform(0.05, 0.5))
                self._signal(signal.SIGCONT)
                self.steady.set()
        return None

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        if self._process:
            self._process.wait()
        self._output.close()

    async def _await_death(self) -> None:
        assert self._process
        self._process.wait()
        for _ in range(200):
            if not await self._proxy.answers():
                return
            await asyncio.sleep(0.025)
        raise BadInput("the server outlives a kill of its process group; run it in the foreground")

    def _signal(self, number: int) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def _last_words(self) -> str:
        self._output.seek(0)
        return self._output.read()[-600:].decode(errors="replace").strip() or "it printed nothing"
