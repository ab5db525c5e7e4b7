"""A Node process that runs one program, and the pipes to it. See js/child/life.ts."""

import atexit
import os
import signal
import subprocess
import tempfile
from typing import Any

import msgspec

from wavetank.sim.ambient import outside_the_run
from wavetank.sim.watchdog import BLOCKING_SECONDS, waits_for_a_child
from wavetank.systems.node import toolchain
from wavetank.systems.node.program import BUNDLE_NAME, Program

Command = tuple[str, int, float, float, tuple[Any, ...]]  # its name, id, two clocks, and arguments
Action = tuple[str, int, list[Any]]  # its name, id and arguments

_MOST_IDLE = 4
_MOST_LIVES = 500  # since each leaves the process some tens of kilobytes larger
_LAST_BYTES = 600
_OPTIONS = (
    "--max-old-space-size=4096",  # above the watchdog's limit, which can name a line
    "--min-semi-space-size=16",  # most objects then die before a collection meets them
    "--no-warnings",
)

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(tuple[bool, list[Action]]).decode


class Died(Exception):
    """The child has ended, and we did not end it."""


class Child:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._lives = 0
        bundle, node = program.bundle, toolchain.find_node()
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        self._to_it, self._from_it = os.fdopen(to_it, "wb"), os.fdopen(from_it, "rb")
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`kill` closes it)
        with tempfile.NamedTemporaryFile(prefix="wavetank-", suffix=".cjs", buffering=0) as script:
            script.write(bundle.child.encode())
            self._process = subprocess.Popen(
                [node, *_OPTIONS, script.name, str(its_input), str(its_output)],
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                pass_fds=(its_input, its_output),
                env=toolchain.environment(),
            )
            _running.add(self)
            os.close(its_input)
            os.close(its_output)
            self.exchange(None)  # it speaks first, once it has read its script
        setup = {
            "bundle": bundle.code,
            "bundleName": BUNDLE_NAME,
            "files": bundle.files_with_paths,
            "watchdog": bundle.watchdog,
            "mostSeconds": BLOCKING_SECONDS,
        }
        self.exchange(("setUp", 0, 0, 0, (setup,)))

    @property
    def pid(self) -> int:
        return self._process.pid

    @waits_for_a_child
    def exchange(self, command: Command | None) -> tuple[bool, list[Action]]:
        """Returns whether the program is blocked in its last action, and all its actions."""
        try:
            if command:
                self._to_it.write(_encode(command) + b"\n")
                self._to_it.flush()
            line = self._from_it.readline()
        except BrokenPipeError:
            line = b""
        except BaseException:  # such as a Ctrl-C, after which the two would be out of step
            self.kill()
            raise
        if not line.endswith(b"\n"):
            raise Died(self._cause_of_death())
        return _decode(line)

    def release(self) -> None:
        """Ends the program's life, and keeps the process for the next if it can take one."""
        if self not in _running:
            return
        try:
            self.exchange(("die", 0, 0, 0, ()))
            _, objections = self.exchange(("cleanUp", 0, 0, 0, ()))
        except Died:
            return
        self._lives += 1
        if objections or self._lives >= _MOST_LIVES:
            self.kill()
            return
        _idle.append(self)
        if len(_idle) > _MOST_IDLE:
            _idle.pop(0).kill()

    def kill(self) -> None:
        if self in _running:
            _running.remove(self)
            self._process.kill()
            self._process.wait()
            self._to_it.raw.close()  # without what a broken pipe has left in the buffer
            self._from_it.close()
            self._errors.close()

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        self._errors.seek(0)
        last_words = self._errors.read()[-_LAST_BYTES:].decode(errors="replace").strip()
        self.kill()
        cause = f"exited with status {status}"
        if status < 0:
            cause = f"was ended by {signal.Signals(-status).name}"
        return f"{cause}: {last_words}" if last_words else cause


_running: set[Child] = set()
_idle: list[Child] = []


def child_for(program: Program) -> Child:
    """An idle child of this program, or a new one, which costs as much as a whole run."""
    for child in reversed(_idle):
        if child.program is program:
            _idle.remove(child)
            return child
    with outside_the_run():
        return Child(program)


@atexit.register
def _kill_all() -> None:
    for child in list(_running):
        child.kill()
