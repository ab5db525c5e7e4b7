"""Watching replays: where one differs from its journal, and what it does to the outside world.

Restate resumes a handler by running it again against its journal. So the handler must take the same
steps each time, and an effect outside a `run` may happen twice.
"""

import functools
import os
import sys
from pathlib import Path
from typing import Any

from wavetank.sim import blame, watchdog
from wavetank.sim.happenings import Changed
from wavetank.systems.restate import entries, sdk, wire
from wavetank.systems.restate.endpoint import Endpoint, Stream, is_in_run
from wavetank.systems.restate.invocation import Invocation, Setback
from wavetank.systems.restate.server import Server
from wavetank_model.restate import Effect, Mismatch, Replays

_WRITING = os.O_WRONLY | os.O_RDWR


class ReplayWatch:
    def __init__(self, server: Server) -> None:
        self.seen = Replays()
        self._server = server
        server.on_setback = self._note_setback
        server.world.local.on_commit = _note_commit
        _hear_file_writes()

    def watch(self, endpoint: Endpoint) -> None:
        endpoint.on_replay = self._count
        endpoint.on_effect = self._note_effect

    def _count(self) -> None:
        self.seen.count += 1

    def _note_setback(self, invocation: Invocation, setback: Setback) -> None:
        is_known = any(each.topic == invocation.topic for each in self.seen.mismatches)
        if setback.failure.code == wire.JOURNAL_MISMATCH and not is_known:
            self._server.process.record(invocation.topic, Changed("the replay does not match"))
            self.seen.mismatches.append(mismatch(invocation, setback, self._server.world.stamp()))

    def _note_effect(self, stream: Stream, what: str, place: str, is_replayed: bool) -> None:
        time = self._server.world.stamp()
        effect = Effect(
            time, stream.topic, stream.handler, stream.attempt, what, place, is_replayed
        )
        self.seen.effects.append(effect)


def mismatch(invocation: Invocation, setback: Setback, time: float) -> Mismatch:
    sides = entries.both_sides(setback.failure.message, invocation.journal)
    return Mismatch(time, invocation.topic, invocation.call.code_name, *sides, setback.place)


def note_request(method: str, url: str, body: bytes) -> None:
    """Notes a request that a handler sends outside a `run`. This is `Http.on_outgoing`.

    Only the method and the host are kept, since the path and query may differ at each attempt.
    """
    if stream := _stream_outside_a_run():
        _note_python_effect(stream, f"sends a {method} to {url.split('/')[2]}")


def _note_commit(what: str) -> None:
    if stream := _stream_outside_a_run():
        _note_python_effect(stream, f"commits {what}")


def _note_python_effect(stream: Stream, what: str) -> None:
    place = blame.innermost_own(watchdog.stack(sys._getframe()))
    stream.note_effect(what, place, sdk.is_replaying())


def _stream_outside_a_run() -> Stream | None:
    stream = sdk.current_stream.get()
    return stream if isinstance(stream, Stream) and not is_in_run.get() else None


@functools.cache
def _hear_file_writes() -> None:
    """Once, since Python cannot take such a hook away again."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and arguments[2] & _WRITING:
        _note_file("writes", arguments[0])
    elif event == "os.rename":
        _note_file("replaces", arguments[1])


def _note_file(verb: str, path: Any) -> None:
    stream = _stream_outside_a_run()
    if stream is None or isinstance(path, int) or blame.is_housekeeping():
        return
    file = Path(os.fsdecode(path))
    if file.is_relative_to("/dev") or file.is_dir():  # a file with no name opens its directory
        return
    if file.is_relative_to(Path.cwd()):
        file = file.relative_to(Path.cwd())  # each run has another working directory
    stream.record(Changed(f"{verb} {file.name}"))
    _note_python_effect(stream, f"{verb} {file}")
