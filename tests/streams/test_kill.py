"""Real `kill -9`s under load. `python -m tests.streams.test_kill 100` makes that many."""

import asyncio
import random
import sys
import tempfile
from pathlib import Path

import httpx

from tests.servers import ours
from wavetank_impl.streams import JsonReader, JsonWriter, Retry

WRITERS = 8
PATIENT = Retry(retries=2_000, first_delay=0.02, longest_delay=0.05)


async def survive(folder, kills):
    """Returns how many messages were acknowledged."""
    chance, acknowledged, stopping = random.Random(0), [0] * WRITERS, asyncio.Event()

    async def write(url, number):
        async with JsonWriter(list, url, retry=PATIENT) as writer:
            while not stopping.is_set():
                padding = "x" * chance.choice((0, 0, 0, 50_000))
                await writer.append([[number, acknowledged[number], padding]])
                acknowledged[number] += 1

    async def some_progress():
        wanted = sum(acknowledged) + chance.randint(1, 40)
        async with asyncio.timeout(60):
            while sum(acknowledged) < wanted:
                await asyncio.sleep(0.001)

    port, writers = 0, []
    for life in range(kills + 1):
        with ours(folder, "streams", "--data", folder / "data", port=port) as server:
            port, url = httpx.URL(server.url).port, f"{server.url}/s"
            if not writers:
                httpx.put(url, headers={"content-type": "application/json"}).raise_for_status()
                writers = [asyncio.create_task(write(url, number)) for number in range(WRITERS)]
            await some_progress()
            if life == kills:
                stopping.set()
                await asyncio.gather(*writers)
                httpx.post(url, headers={"stream-closed": "true"}).raise_for_status()
                read = [message async for message in JsonReader(list, url)]
    for number, count in enumerate(acknowledged):
        assert [index for writer, index, _ in read if writer == number] == list(range(count))
    return sum(acknowledged)


def test_kills_lose_and_duplicate_nothing(tmp_path):
    assert asyncio.run(survive(tmp_path, kills=6)) >= 7


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        count = asyncio.run(survive(Path(scratch), int(sys.argv[1])))
    print(f"{sys.argv[1]} kills, {count:,} messages, none lost or duplicated")
