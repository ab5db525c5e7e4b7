"""What our stream server takes in memory and time: much data, a large body, stalled readers.

It needs Linux, and 2.2 GB in the temporary folder.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

MB = 1_000_000
BYTES, JSON = {"content-type": "application/octet-stream"}, {"content-type": "application/json"}
BODIES = {
    "[1,1,…]": b"[" + b"1," * (8 * MB - 1) + b"1]",
    '[{"a": []}, …]': b"[" + b'{"a": []}, ' * (16 * MB // 11) + b"1]",
    "one string": b'"%b"' % (rb"\ud83c" * (16 * MB // 6)),
}


class Server:
    def __init__(self, process: subprocess.Popen[bytes], http: httpx.Client) -> None:
        self.process, self.http = process, http

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / MB

    def longest_wait_ms(self, work: Callable[[], object]) -> float:
        """Of the appends to another stream, one after the other, while the work goes on."""
        self.http.put("/other").raise_for_status()
        longest = 0.0
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work)
            while not working.done():
                began = time.monotonic()
                self.http.post("/other", content=b"x", headers=BYTES).raise_for_status()
                longest = max(longest, time.monotonic() - began)
            working.result()
        return longest * 1000


@contextlib.contextmanager
def serving(data: str | None = None) -> Iterator[Server]:
    """It ends with a kill."""
    with tempfile.TemporaryDirectory() as new:
        command = [sys.executable, "-m", "wavetank", "serve", "streams", "--port=0", "--data"]
        with subprocess.Popen([*command, data or new], stderr=subprocess.PIPE) as process:
            try:
                assert process.stderr
                urls = (re.search(r"http://\S+", line.decode()) for line in process.stderr)
                url = next(filter(None, urls))[0]
                with httpx.Client(base_url=url, timeout=300, trust_env=False) as http:
                    yield Server(process, http)
            finally:
                process.kill()


def much_data(streams: int = 200, appends: int = 100, size: int = 100_000) -> None:
    block = os.urandom(size)

    def fill(number: int) -> None:
        server.http.post(f"/{number % streams}", content=block, headers=BYTES).raise_for_status()

    def read_back(number: int) -> None:
        offset, left = "-1", appends
        while left > 0:
            page = server.http.get(f"/{number}?offset={offset}").raise_for_status()
            count = len(page.content) // size
            assert count
            assert page.content == block * count
            offset, left = page.headers["stream-next-offset"], left - count

    with tempfile.TemporaryDirectory() as data, ThreadPoolExecutor(8) as pool:
        with serving(data) as server:
            for number in range(streams):
                server.http.put(f"/{number}").raise_for_status()
            list(pool.map(fill, range(streams * appends)))
            print(
                f"writing {streams * appends * size / MB:,.0f} MB: peak {server.peak_mb():.0f} MB"
            )
        on_disk = sum(path.stat().st_size for path in Path(data).rglob("*"))
        seconds = []
        for folder in None, data:
            began = time.monotonic()
            with serving(folder) as server:
                server.http.head("/0")
                seconds.append(time.monotonic() - began)
        print(f"first answer: {seconds[1]:.2f} s after a kill, {seconds[0]:.2f} s with no data")
        with serving(data) as server:
            list(pool.map(read_back, range(streams)))
            print(
                f"reading all back: peak {server.peak_mb():.0f} MB; {on_disk / MB:,.0f} MB on disk"
            )


def large_bodies(name: str, at_once: int) -> None:
    def put(number: int) -> None:
        server.http.put(f"/{number}", content=BODIES[name], headers=JSON).raise_for_status()

    with serving() as server, ThreadPoolExecutor(at_once) as pool:
        wait = server.longest_wait_ms(lambda: list(pool.map(put, range(at_once))))
        print(f"{at_once} x 16 MB of {name}: peak {server.peak_mb():.0f} MB, wait {wait:.0f} ms")


def stalled_readers(readers: int = 200) -> None:
    def append() -> None:
        for _ in range(10):
            server.http.post("/s", content=bytes(MB), headers=BYTES).raise_for_status()
        time.sleep(5)

    with serving() as server, contextlib.ExitStack() as connections:
        server.http.put("/s").raise_for_status()
        for _ in range(readers):
            address = server.http.base_url.host, server.http.base_url.port
            reader = connections.enter_context(socket.create_connection(address))
            reader.sendall(b"GET /s?offset=-1&live=sse HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait, peak = server.longest_wait_ms(append), server.peak_mb()
        began = time.monotonic()
        server.process.terminate()
        assert not server.process.communicate(timeout=60)[1]
        assert server.process.returncode == 0
        seconds = time.monotonic() - began
        print(f"{readers} stalled: peak {peak:.0f} MB, wait {wait:.0f} ms, SIGTERM {seconds:.1f} s")


def main() -> None:
    for name in BODIES:
        large_bodies(name, 1)
    large_bodies("[1,1,…]", 8)
    stalled_readers()
    much_data()


if __name__ == "__main__":
    main()
