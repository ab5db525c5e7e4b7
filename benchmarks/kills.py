"""Real `kill -9`s of our stream server, while clients append, fork and delete.

`python -m benchmarks.kills 1000` makes that many. It raises if anything is lost or repeated.
"""

import asyncio
import logging
import multiprocessing
import random
import socket
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from wavetank.cli import listening
from wavetank_impl.files import LocalFiles
from wavetank_impl.streams import Limits, StreamServer

WRITERS, FORKERS = 6, 2
MOST_TRIES = 3_000
LIMITS = Limits(memory_bytes=64 * 1024, compact_bytes=4 * 1024)  # so that files never rest


def serve(listener: socket.socket, data: Path) -> None:
    logging.disable(logging.WARNING)
    server = StreamServer(LocalFiles(data), LIMITS)
    asyncio.run(listening.serve_streams(server, listener, data, lambda: None))


class Load:
    """Each request is sent until it is answered, so the final content is known exactly."""

    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http
        self.chance = random.Random(0)
        self.counts: Counter[str] = Counter()
        self.is_stopping = False
        self.written: list[list[Any]] = [[] for _ in range(WRITERS)]
        self.kept: dict[str, list[Any]] = {}
        self.deleted: list[str] = []

    async def ask(self, method: str, path: str, body: Any = None, **sent: Any) -> httpx.Response:
        headers = {name.replace("_", "-"): str(value) for name, value in sent.items()}
        for _ in range(MOST_TRIES):
            try:
                answer = await self.http.request(method, path, json=body, headers=headers)
            except httpx.TransportError:
                self.counts["retries"] += 1
                await asyncio.sleep(0.01)
            else:
                assert answer.is_success or method in ("DELETE", "HEAD"), (path, answer.text)
                return answer
        raise AssertionError(f"{method} {path} gets no answer")

    async def append(self, path: str, producer: int, seq: int) -> tuple[list[Any], str]:
        """Returns the message, and the offset after it."""
        message = [producer, seq, "x" * self.chance.choice((0, 0, 0, 0, 500, 20_000))]
        sent = {"producer_id": producer, "producer_epoch": 0, "producer_seq": seq}
        answer = await self.ask("POST", path, [message], **sent)
        self.counts["appends"] += 1
        return message, answer.headers["stream-next-offset"]

    async def read(self, path: str) -> list[Any]:
        messages, offset = [], "-1"
        for _ in range(100_000):
            page = await self.ask("GET", f"{path}?offset={offset}")
            messages += page.json()
            offset = page.headers["stream-next-offset"]
            if "stream-up-to-date" in page.headers:
                break
        return messages

    async def delete(self, path: str) -> None:
        assert (await self.ask("DELETE", path)).status_code in (204, 404, 410)
        self.deleted.append(path)

    async def write(self, writer: int) -> None:
        written = self.written[writer]
        while not self.is_stopping:
            written.append((await self.append("/shared", writer, len(written)))[0])

    async def fork(self, forker: int) -> None:
        """Each fork is cut from the one before, which is then deleted, and so held."""
        for family in count():
            if self.is_stopping:
                return
            await self.ask("PUT", path := f"/{forker}/{family}", [])
            messages: list[Any] = []
            for _ in range(3):
                appended = [await self.append(path, 0, seq) for seq in range(3)]
                messages += [message for message, _ in appended[:2]]
                cut = {"stream_forked_from": path, "stream_fork_offset": appended[1][1]}
                await self.ask("PUT", f"{path}f", **cut)
                await self.delete(path)
                path += "f"
                self.counts["forks"] += 1
            assert await self.read(path) == messages, path
            if family % 5:
                await self.delete(path)
            else:
                self.kept[path] = messages

    async def check(self) -> None:
        shared = await self.read("/shared")
        for writer, written in enumerate(self.written):
            assert [each for each in shared if each[0] == writer] == written, f"writer {writer}"
        for path, messages in self.kept.items():
            assert await self.read(path) == messages, path
        for path in self.deleted:
            assert (await self.ask("HEAD", path)).status_code in (404, 410), path


async def survive(data: Path, kills: int) -> Counter[str]:
    # A child that has its imports already is up in milliseconds.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["wavetank.cli.listening"])
    with listening.listen("127.0.0.1", 0) as listener:
        url = listening.url_of(listener)
        async with httpx.AsyncClient(base_url=url, timeout=120, trust_env=False) as http:
            load = Load(http)
            clients = asyncio.ensure_future(_run_clients(load))
            for life in range(kills + 1):
                (server := processes.Process(target=serve, args=(listener, data))).start()
                try:
                    await _let_it_work(load, server, clients)
                    if life == kills:
                        load.is_stopping = True
                        await clients
                        await load.check()
                finally:
                    server.kill()
                    server.join()
                load.counts["kills inside a compaction"] += (data / "streams.log.new").exists()
    return load.counts


async def _run_clients(load: Load) -> None:
    await load.ask("PUT", "/shared", [])
    await asyncio.gather(*map(load.write, range(WRITERS)), *map(load.fork, range(FORKERS)))


async def _let_it_work(load: Load, server: Any, clients: asyncio.Future[None]) -> None:
    """One life in ten ends at once, which may be during the recovery."""
    wanted = load.counts["appends"] + load.chance.randint(1, 60) * (load.chance.random() > 0.1)
    async with asyncio.timeout(120):
        while load.counts["appends"] < wanted:
            assert server.is_alive(), "the server has ended by itself"
            if clients.done():
                clients.result()
            await asyncio.sleep(0.001)
    await asyncio.sleep(load.chance.uniform(0, 0.02))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        counts = asyncio.run(survive(Path(folder), int(sys.argv[1])))
    print(f"{sys.argv[1]} kills; nothing lost or repeated")
    print(", ".join(f"{number:,} {what}" for what, number in counts.items()))
