"""One attempt at an invocation, on its way between Restate and the endpoint.

The round's chooser decides each fault, at a site that is named for the step and for the frame
that is about to pass, in either direction:

    append m5: set       partition holds the stream before that frame, and disconnect cuts it
    append m5: writing   the endpoint has just sent a write or begun a run: it may be killed or
                         paused, and the frames that follow die or wait with it

An invocation that no client made is named for its handler: `applyOffload: clear`.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace

from wavetank.sim import faults
from wavetank.sim.faults import DISCONNECT, Fault
from wavetank.sim.stage import Stage
from wavetank.sim.trace import NETWORK, duration
from wavetank.systems.live.http2 import Stream
from wavetank.systems.live.server import OwnedServer
from wavetank.systems.restate import wire
from wavetank.systems.restate.wire import Frame, Type

# Restate hands the headers of an ingress request to the handler, so they name its step.
STEP_HEADER = "x-wavetank-step"

# Long enough for a call of another client to fit in.
_HOLD = replace(faults.PARTITION, least=50, most=400)
_CUT = replace(DISCONNECT, least=0, most=0)

_WEIGHT_BETWEEN_WRITES = 20  # others can see the state half written there
_WEIGHT_IN_THE_BACKGROUND = 10  # an offload is one invocation in hundreds

_WRITES = (Type.SET, Type.CLEAR, Type.CLEAR_ALL)
_WORDS = {each.value: each.name.lower().replace("_", " ") for each in Type}
_WORDS |= {Type.GET_LAZY: "get", Type.GET_EAGER: "get", Type.AWAITING_ON: "wait"}
_ONCE_IN_AN_ATTEMPT = (Type.START, Type.INPUT, Type.OUTPUT, Type.END)


@dataclass
class Claim:
    """A round's claim to the invocations of one object key."""

    stage: Stage
    on_half_written: Callable[[], None]  # a fault has stopped an attempt just after a write


class Attempt:
    def __init__(self, claim: Claim, endpoint: OwnedServer | None, step: str, handler: str) -> None:
        self._claim, self._endpoint = claim, endpoint
        self._topic = step or handler
        self._weight = 1 if step else _WEIGHT_IN_THE_BACKGROUND

    async def pass_on(self, source: Stream, sink: Stream, data: bytes, last: int | None) -> None:
        """Passes one direction to its end. A cut raises a `ConnectionError`.

        `data` has been read from `source` already. `last` is the type of the frame before it.
        """
        while True:
            frames, data = wire.split(data)
            ready = b""  # frames that came together stay together, unless a fault parts them
            for frame in frames:
                if last is not None:
                    fault = self._choose(last, frame)
                    if fault:
                        await sink.write(ready)
                        ready = b""
                        await self._strike(fault, last, frame)
                ready, last = ready + frame.data, frame.type
            await sink.write(ready)
            more = await source.read()
            if not more:
                await sink.write(data)  # half a frame is for the other end to judge
                return
            data += more

    def _choose(self, last: int, frame: Frame) -> Fault | None:
        chooser, weight = self._claim.stage.chooser, self._weight
        endpoint = self._endpoint
        if endpoint and last in (*_WRITES, Type.RUN):
            menu = endpoint.menu if endpoint.is_rested else ()
            if fault := chooser.choose(menu, f"{self._topic}: writing", weight):
                # Before anything is awaited, in which time another outage could begin.
                endpoint.strike(fault, f", {_between(last, frame.type)} of {self._topic}")
                return fault
        if last in _WRITES and frame.type in _WRITES:
            weight *= _WEIGHT_BETWEEN_WRITES
        return chooser.choose((_HOLD, _CUT), f"{self._topic}: {_word(frame.type)}", weight)

    async def _strike(self, fault: Fault, last: int, frame: Frame) -> None:
        stage, where = self._claim.stage, _between(last, frame.type)
        if last in _WRITES:
            self._claim.on_half_written()
        if fault.kind == _HOLD.name:
            text = f"holds the stream for {duration(fault.amount)} {where}"
            stage.inject(fault, NETWORK, self._topic, text)
            await asyncio.sleep(fault.amount / 1000)
        elif fault.kind == _CUT.name:
            stage.inject(fault, NETWORK, self._topic, f"cuts the stream {where}")
            raise ConnectionError("the stream is cut")
        elif fault.kind == faults.ENDPOINT_CRASH.name:
            raise ConnectionError("the endpoint is dead")
        elif self._endpoint:
            await self._endpoint.until_steady()


def _word(frame_type: int) -> str:
    is_result = frame_type >= 0x8000 and frame_type != Type.SIGNAL
    return "result" if is_result else _WORDS.get(frame_type, "frame")


def _between(first: int, second: int) -> str:
    if _word(first) == _word(second):
        return f"between two {_word(first)}s"
    return f"between {_with_article(first)} and {_with_article(second)}"


def _with_article(frame_type: int) -> str:
    word = _word(frame_type)
    if frame_type in _ONCE_IN_AN_ATTEMPT:
        return f"the {word}"
    return f"an {word}" if word[0] in "aeiou" else f"a {word}"
