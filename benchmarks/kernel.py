"""The kernel beside its Python peers, and two jobs beside one.

Four clients each make 1,000 round trips to one server, with 1 to 20 ms of delay each way. Each
send and each delivery is traced. `bare` is the same traffic on asyncio's tasks and futures and
SimPy's queue alone, with no trace, process or fault: a limit for any kernel that is built on those.
"""

import asyncio
import contextlib
import importlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from simpy.core import EmptySchedule

from benchmarks.installing import ROOT, python_with_the_peers
from wavetank.sim.clock import MS, Clock
from wavetank.sim.happenings import Noted
from wavetank.sim.network import Network, Socket
from wavetank.sim.process import Process
from wavetank.sim.world import World

CLIENTS, TRIPS, ROUNDS = 4, 1_000, 15


def wavetank() -> None:
    world = World()
    network = Network(world, lambda: MS + int(19 * MS * random.random()))
    server = Process(world, "server")

    async def serve(socket: Socket) -> None:
        for _ in range(TRIPS):
            number = await socket.receive()
            server.record("trip", Noted("hears"))
            server.record("trip", Noted("answers"))
            socket.send("reply", number)

    async def ask(socket: Socket) -> None:
        for number in range(TRIPS):
            socket.process.record("trip", Noted("asks"))
            socket.send("request", number)
            assert await socket.receive() == number
            socket.process.record("trip", Noted("hears"))

    async def main() -> None:
        tasks = []
        for number in range(CLIENTS):
            near, far = network.connect(Process(world, f"client-{number}"), server, "trip")
            server.spawn(serve(far))
            tasks.append(near.process.spawn(ask(near)))
        while not all(task.done() for task in tasks):
            await asyncio.sleep(1)

    world.run(main())
    assert len(world.events) == 4 * CLIENTS * TRIPS


class _BareLoop(asyncio.AbstractEventLoop):
    def __init__(self) -> None:
        self.ready: deque[tuple[Any, Any, Any]] = deque()

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        self.ready.append((context, callback, args))

    get_debug = bool


def bare() -> None:
    loop, clock = _BareLoop(), Clock()  # type: ignore[abstract]
    waiting: dict[tuple[str, int], asyncio.Future[int]] = {}

    def send(to: tuple[str, int], number: int) -> None:
        clock.after(MS + int(19 * MS * random.random()), waiting[to].set_result, number)

    async def serve(client: int) -> None:
        for _ in range(TRIPS):
            waiting["server", client] = asyncio.Future(loop=loop)
            send(("client", client), await waiting["server", client])

    async def ask(client: int) -> None:
        for number in range(TRIPS):
            waiting["client", client] = asyncio.Future(loop=loop)
            send(("server", client), number)
            assert await waiting["client", client] == number

    asyncio._set_running_loop(loop)
    tasks = [asyncio.Task(side(n), loop=loop) for side in (serve, ask) for n in range(CLIENTS)]
    with contextlib.suppress(EmptySchedule):
        while True:
            while loop.ready:
                context, callback, args = loop.ready.popleft()
                context.run(callback, *args)
            clock.step()
    asyncio._set_running_loop(None)
    assert [task.result() for task in tasks] == [None] * 2 * CLIENTS


def seedloop() -> None:
    async def scenario(world: Any) -> None:
        server = world.net.bind(CLIENTS)  # its default delay is 1 to 20 ms

        async def serve() -> None:
            for _ in range(CLIENTS * TRIPS):
                await server.send(*await server.recv())

        async def ask(endpoint: Any) -> None:
            for number in range(TRIPS):
                await endpoint.send(CLIENTS, number)
                assert (await endpoint.recv())[1] == number

        await asyncio.gather(serve(), *(ask(world.net.bind(each)) for each in range(CLIENTS)))

    importlib.import_module("seedloop").replay(scenario, seed=1)


async def _over_streams(spawn: Callable[[Any, str], Any]) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        for _ in range(TRIPS):
            writer.write(await reader.readexactly(4))
        writer.close()

    async def ask() -> None:
        reader, writer = await asyncio.open_connection("server", 80)
        for number in range(TRIPS):
            writer.write(number.to_bytes(4))
            assert await reader.readexactly(4) == number.to_bytes(4)
        writer.close()

    server = await spawn(asyncio.start_server(answer, "0.0.0.0", 80), "server")  # simulated
    await asyncio.gather(*(spawn(ask(), f"client-{number}") for number in range(CLIENTS)))
    server.close()


def detangle() -> None:
    peer = importlib.import_module("detangle")
    main = _over_streams(lambda work, host: peer.spawn(work, host=host))
    peer.run(main, seed=1, trace=True, net={"latency": (0.001, 0.02)}, max_steps=10**7)


def simloop() -> None:
    loop = importlib.import_module("simloop").SimLoop(seed=1)
    loop.net.set_defaults(latency=(0.001, 0.02))
    loop.run_until_complete(_over_streams(lambda work, host: loop.net.host(host).create_task(work)))
    loop.close()


def wall_seconds(jobs: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        run = ["run", "streams/producers", "--seeds=4000", f"--jobs={jobs}", f"--out={out}"]
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "wavetank", *run], check=True, capture_output=True)
        return time.monotonic() - began


def compare_kernels() -> None:
    rates: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for kernel in wavetank, bare, seedloop, detangle, simloop:
            began = time.process_time()
            kernel()
            rate = CLIENTS * TRIPS / (time.process_time() - began)
            rates.setdefault(kernel.__name__, []).append(rate)
    medians = {name: statistics.median(own) for name, own in rates.items()}
    for name, rate in medians.items():
        ratio = rate / medians["seedloop"]
        print(f"{name}: {rate:,.0f} round trips per CPU second, {ratio:.2f} times seedloop")


def main() -> None:
    if "--with-the-peers" in sys.argv:
        compare_kernels()
        return
    command = [str(python_with_the_peers()), "-m", "benchmarks.kernel", "--with-the-peers"]
    subprocess.run(command, cwd=ROOT, check=True)
    if "--kernel-only" not in sys.argv:
        ratios = [wall_seconds(1) / wall_seconds(2) for _ in range(3)]
        print(f"two jobs over one: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
