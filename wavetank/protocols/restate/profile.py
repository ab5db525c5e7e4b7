"""What an application has, found out by calling each handler a few times with no fault."""

import asyncio
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import msgspec

from wavetank.protocols.restate.callers import Callers
from wavetank.protocols.restate.inputs import (
    AWAKEABLE,
    INVOCATION,
    Input,
    Path,
    inputs_of,
    with_strings,
)
from wavetank.protocols.restate.plan import CLIENT
from wavetank.protocols.restate.settings import Settings
from wavetank.protocols.restate.system import AppSystem
from wavetank.protocols.underway import Underway
from wavetank.sim.plan import Step
from wavetank.sim.process import Process
from wavetank.systems.restate import wire
from wavetank.systems.restate.wire import Frame, Type

_MOST_FRAMES = 2_000  # before handlers that never rest are stopped
_ROUNDS = 5
_SECONDS_A_ROUND = 20
_NAMING_AN_INVOCATION = {Type.SEND_SIGNAL, Type.ATTACH, Type.GET_OUTPUT}


@dataclass(frozen=True)
class Profile:
    inputs: dict[str, Input]
    lacks: dict[str, str]


_known: dict[tuple[int, bytes], tuple[Any, Profile]] = {}


def profile_of(subject: Any, settings: Settings) -> Profile:
    """Probes the application once for each settings, and remembers the result.

    The key is the subject's identity, since a list has no hash. So the entry keeps it alive.
    """
    key = id(subject), msgspec.json.encode(settings)
    if key not in _known:
        system = AppSystem(settings, subject)
        _known[key] = subject, system.probe(_Probe(system, settings).look)
    return _known[key][1]


class _Probe:
    def __init__(self, system: AppSystem, settings: Settings) -> None:
        self._system, self._settings = system, settings
        self._sent: set[int] = set()  # the types of the frames
        self._calls_outside = False
        self._frames = itertools.count(1)
        self._marked: dict[str, tuple[Input, Path]] = {}  # by the string that marks the place

    async def look(self) -> Profile:
        system, settings = self._system, self._settings
        inputs = inputs_of(system, settings)
        Process(system.world, CLIENT)
        self._callers = Callers(system, settings, inputs, Underway(system.world))
        system.endpoint.on_frame = self._hear
        system.http.on_outgoing = self._note_request
        random, numbers = Random(0), itertools.count(1)
        for turn in range(_ROUNDS):
            calls = list(inputs.items())
            if turn == _ROUNDS - 1:  # on a new key, as one handler may leave the next nothing to do
                calls.reverse()
            for name, wanted in calls:
                value = wanted.draw(random, settings.keys)
                if turn % 2 == 0 and not wanted.examples:
                    value = with_strings(value, self._marker(wanted))
                details = {"key": f"key-{turn // 2}", "input": value, "awakeables": "resolve"}
                self._callers.begin(Step(CLIENT, 0, name, f"c{next(numbers)}", details))
            await asyncio.sleep(_SECONDS_A_ROUND)
            for invocation in list(system.server.unfinished.values()):
                if invocation.setback:  # or its lock would keep the next round out
                    system.server.kill(invocation)
        return Profile(inputs, self._lacks())

    def _marker(self, wanted: Input) -> Callable[[Path, str], str]:
        """Makes each plain string unique, so that it is known again where it is used as an id."""

        def mark(path: Path, text: str) -> str:
            if text not in self._settings.keys:
                return text
            unique = f"{text}{len(self._marked)}"
            self._marked[unique] = wanted, path
            return unique

        return mark

    def _hear(self, topic: str, frame: Frame) -> None:
        self._callers.hear(topic, frame)
        self._sent.add(frame.type)
        if next(self._frames) % _MOST_FRAMES == 0:
            self._system.server.later(0, self._kill_all)
        if frame.type == Type.COMPLETE_AWAKEABLE:
            self._note_id(frame.decode().awakeable_id, AWAKEABLE)
        elif frame.type in _NAMING_AN_INVOCATION:
            self._note_id(frame.decode().invocation_id, INVOCATION)

    def _kill_all(self) -> None:
        for invocation in list(self._system.server.unfinished.values()):
            self._system.server.kill(invocation)

    def _note_id(self, text: str, placeholder: str) -> None:
        if text in self._marked:
            wanted, path = self._marked[text]
            wanted.ids[path] = placeholder

    def _note_request(self, method: str, url: str, body: bytes) -> None:
        self._calls_outside = True

    def _lacks(self) -> dict[str, str]:
        lacking = {}
        if not any(wire.is_command(kind) and kind != Type.OUTPUT for kind in self._sent):
            lacking["journal"] = "no handler was seen to use its context, so none has a journal"
        if Type.RUN not in self._sent:
            lacking["runs"] = "no handler was seen to use `run`"
        if not self._calls_outside:
            lacking["outside"] = "no handler was seen to call an outside host"
        return lacking
