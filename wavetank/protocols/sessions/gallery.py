"""Agents with every kind of slot, argument and result. `routes.expected` says what each must do."""

import asyncio
import time
import uuid
from dataclasses import dataclass
from functools import partial

from wavetank_impl.sessions import Agent, Slot, Stream, durably, fork
from wavetank_impl.sessions.execution import EffectFailed

SAMPLES = Agent("/gallery/{name}")
ODDITIES = Agent("/oddities")  # which a test of any agent would rightly complain of


@dataclass
class Parts:
    scaled: Stream[int]
    shouted: Stream[bytes]


@SAMPLES.method(
    "/split?by={factor}",
    slots={"chunks": Slot("photo", "image/png"), "scaled": "products"},
    max_readers=1,
)
async def split(numbers: Stream[int], chunks: Stream[bytes], factor: int = 2) -> Parts:
    async def scaled() -> Stream[int]:
        async for number in numbers:
            if number == 0:
                raise ValueError("zero")
            yield number * factor if number > 0 else "negative"  # type: ignore[misc]

    async def shouted() -> Stream[bytes]:
        async for chunk in chunks:
            yield b""
            yield chunk.upper()

    return Parts(scaled(), shouted())


@SAMPLES.method("/total", allow_stream_delete=False, allow_invocation_delete=False)
async def total(name: str, rows: Stream[list[int]], start: int, unit: str = "m") -> str:
    async for row in rows:
        start += sum(row)
    return f"{name} {start} {unit}"


@SAMPLES.method("/first")
async def first(words: Stream[str]) -> None:
    await anext(words, None)


@SAMPLES.method("/size")
async def size(chunks: Stream[bytes]) -> bytes:
    """A result of bytes is one JSON value, in base64."""
    return b"x" * len([chunk async for chunk in chunks])


@SAMPLES.method("/tour/{laps}")
async def tour(laps: int) -> Stream[str]:
    """Tries what an agent's loop offers, and yields the name of each thing that worked."""
    loop = asyncio.get_running_loop()
    for lap in range(laps % 3):
        yield f"lap {lap}"
    began, wall = loop.time(), await durably("clock", _wall_clock, float)
    async with asyncio.timeout(86_400):
        await asyncio.sleep(0.05)
    if began + 0.05 <= loop.time() <= await durably("clock", _wall_clock, float) + 0.001:
        yield "slept"
    if began <= wall <= loop.time() - 0.049 and loop.is_running() and not loop.is_closed():
        yield "timed"
    try:
        await asyncio.wait_for(durably("hang", _hang), 0.02)
    except TimeoutError:
        yield "timed out"
    for attempt in partial(durably, "fail", _fail), partial(fork, "no id!"):
        try:
            await attempt()
        except EffectFailed:
            yield "refused"
    try:
        await asyncio.to_thread(print)
    except RuntimeError:
        yield "no threads"


@ODDITIES.method("/locked", allow_external_writes=False)
async def locked(chunks: Stream[bytes]) -> Stream[bytes]:
    async for chunk in chunks:
        yield chunk


@ODDITIES.method("/fickle")
async def fickle(words: Stream[str]) -> Stream[str]:
    """Each replay draws another mark."""
    mark = uuid.uuid4().hex
    async for _ in words:
        yield mark


@ODDITIES.method("/fickle-bytes")
async def fickle_bytes(words: Stream[str]) -> Stream[bytes]:
    mark = uuid.uuid4().hex
    async for _ in words:
        yield f"{mark},".encode()


async def _wall_clock() -> float:
    return time.time()


async def _hang() -> None:
    await asyncio.Event().wait()


async def _fail() -> None:
    raise OSError("on purpose")
