"""The agents that the scenarios host, beside the uppercase example."""

import asyncio
from typing import Any

from wavetank_impl.sessions import Agent, Stream, fork
from wavetank_impl.streams import DurableStreamError, JsonReader, JsonWriter, Retry, Secret

RETRY = Retry(retries=4, timeout=3)

worker = Agent("/workers")


@worker.method("/copy")
async def copy(source: str, target: str, each: bool, sse: bool, token: Secret) -> Stream[Any]:
    """The copy example. With `each`, it writes every value as it comes."""
    live: Any = "sse" if sse else "long-poll"
    writer = JsonWriter(object, target, auth=token, retry=RETRY)
    values = []
    async with JsonReader(object, source, live=live, auth=token, retry=RETRY) as reader:
        async for value in reader:
            values.append(value)
            if each:
                await writer.append([value])
    await writer.append([] if each else values, close=True)
    for value in values:
        yield value


@worker.method("/branch")
async def branch(
    name: str, target: str, counts: tuple[int, int], delay_ms: int, independent: bool
) -> Stream[str]:
    """Forks while it holds a writer. Each branch yields the values that were acknowledged."""
    writer = JsonWriter(str, target, retry=RETRY)
    await writer.append([name])
    is_copy = await fork("copy")
    if independent:
        writer = JsonWriter(str, target, retry=RETRY)
    await asyncio.sleep(delay_ms / 1000 if is_copy else 0.0)
    for number in range(1, counts[is_copy] + 1):
        value = f"{name} {'copy' if is_copy else 'original'} {number}"
        try:
            await writer.append([value])
        except DurableStreamError:
            return
        yield value
