"""Agents as users write them, sound and faulty."""

import asyncio
import datetime
import enum
import itertools
import logging
import random
import time
import uuid
from dataclasses import dataclass, field
from decimal import Decimal
from time import monotonic
from typing import Annotated, Literal, NamedTuple, TypedDict

import httpx
import msgspec

from wavetank_impl.sessions import Agent, Stream, durably, fork
from wavetank_impl.streams import JsonReader, JsonWriter, Secret

TICKETS = itertools.count()


def alone(function, path="/run"):
    agent = Agent("/agents/{who}")
    agent.method(path)(function)
    return agent


async def charge(key):
    return None


@dataclass
class Stamped:
    word: str
    id: uuid.UUID = field(default_factory=uuid.uuid4)


@alone
async def fresh_id(words: Stream[str]) -> Stream[str]:
    tag = uuid.uuid4().hex
    async for word in words:
        yield f"{tag} {word}"


@alone
async def default_id(words: Stream[str]) -> Stream[Stamped]:
    async for word in words:
        yield Stamped(word)


@alone
async def this_year(words: Stream[str]) -> int:
    year = datetime.date.today().year
    return year + len([word async for word in words])


@alone
async def elapsed(chunks: Stream[bytes]) -> Stream[bytes]:
    began = monotonic()
    async for chunk in chunks:
        yield b"%f %s" % (monotonic() - began, chunk)


@alone
async def coin(numbers: Stream[int]) -> Stream[int]:
    async for number in numbers:
        if random.random() < 0.5:
            await asyncio.sleep(1)
        yield number


@alone
async def fresh_key(numbers: Stream[int]) -> None:
    async for _ in numbers:
        key = uuid.uuid4()
        await durably("charge", lambda: charge(key))  # noqa: B023


@alone
async def set_order(words: Stream[str]) -> list[str]:
    return list({word async for word in words})


@alone
async def counter(words: Stream[str]) -> Stream[int]:
    async for _ in words:
        yield next(TICKETS)


@alone
async def deadlock(words: Stream[str]) -> Stream[str]:
    async for word in words:
        yield word
    await asyncio.Event().wait()


@alone
async def broken(words: Stream[str]) -> Stream[int]:
    async for word in words:
        yield int(word)


@alone
async def patterned(codes: Stream[Annotated[str, msgspec.Meta(pattern=r"^\d{4}$")]]) -> int:
    return sum([int(code) async for code in codes])


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Place(NamedTuple):
    at: datetime.datetime
    blob: bytes


class Extras(TypedDict):
    by_colour: dict[Colour, Decimal]
    by_number: dict[int, datetime.time]


class Paid(msgspec.Struct, tag=True):
    amount: Decimal
    when: Annotated[datetime.datetime, msgspec.Meta(tz=False)]


class Moved(msgspec.Struct, tag=True):
    amount: str
    places: list[Place]
    extras: Extras | None
    next: "Moved | None" = None


@dataclass
class Split:
    kinds: Stream[set[str]]
    sizes: Stream[bytes]


right = Agent("/right/{who}")


@right.method("/typed/{day}?mode={mode}&loud={loud}")
async def typed(
    who: str,
    day: datetime.date,
    mode: Literal["a", "b"],
    loud: bool,
    limits: dict[str, float],
    events: Stream[Paid | Moved],
    files: Stream[bytes],
    token: Secret,
) -> Split:
    async def kinds():
        async for event in events:
            logging.getLogger("orders").warning("at %s", time.time())
            yield {type(event).__name__, who, mode, str(day)}

    async def sizes():
        async for chunk in files:
            await asyncio.sleep(random.random())
            yield b"%d" % len(chunk)

    return Split(kinds(), sizes())


@right.method("/batches")
async def batches(numbers: Stream[float]) -> Stream[list[float]]:
    batch, coming = [], asyncio.ensure_future(anext(numbers, None))
    while True:
        if not (await asyncio.wait([coming], timeout=1))[0]:
            yield batch
            batch = []
            await asyncio.wait([coming])
        if (number := coming.result()) is None:
            return
        batch.append(number)
        coming = asyncio.ensure_future(anext(numbers, None))


@right.method("/twins")
async def twins() -> Stream[bool]:
    yield await fork("twin")
    await asyncio.sleep(86_400)
    yield True


@alone
async def endless() -> Stream[int]:
    for number in itertools.count():
        yield number


@alone
async def calling(words: Stream[str]) -> Stream[str]:
    async def ask():
        async with httpx.AsyncClient() as client:
            return (await client.get("https://words.test/today")).json()["word"]

    writer = JsonWriter(str, "https://logs.test/out")
    async with JsonReader(str, "https://logs.test/in") as reader:
        first = await anext(reader)
    async for word in words:
        await writer.append([word])
        yield first + await durably("ask", ask, str)
