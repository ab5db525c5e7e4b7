"""The base class of every system, which is all that the driver knows of the code under test."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from wavetank.errors import BadInput, unknown
from wavetank.sim.ambient import Unsupported
from wavetank.sim.faults import FaultKind
from wavetank.sim.scratch import private_directory
from wavetank.sim.stage import Stage
from wavetank.sim.world import World
from wavetank.systems import nodes

T = TypeVar("T")


class System:
    """Code under test, with all that it runs on. Each run has an instance of its own.

    The simplest subclass calls `serve` in its `start`, once for each node.
    """

    # The kinds of fault that a scenario may give it, and the attributes that checks may see.
    faults: tuple[FaultKind | str, ...] = nodes.FAULTS
    exposes: tuple[str, ...] = ()

    world: Stage  # a `World`, unless the system is real
    probed_storage: Mapping[str, str] | None = None  # a workload may set it

    @classmethod
    def fault_kinds(cls) -> tuple[FaultKind, ...]:
        """`faults`, with each name looked up among those that a node can take."""
        known = {kind.name: kind for kind in nodes.FAULTS}
        for name in cls.faults:
            if isinstance(name, str) and name not in known:
                raise BadInput(f"{cls.__name__}.faults: {unknown('fault kind', name, known)}")
        return tuple(known[kind] if isinstance(kind, str) else kind for kind in cls.faults)

    def start(self) -> None:
        """Creates the processes."""
        raise NotImplementedError

    def lacks(self) -> dict[str, str]:
        """Once it has started: what it does not have of the `needs` of faults, marks and checks.

        Each comes with the reason, in words that tell a user what would turn it on.
        """
        if self._nodes.have_disks:
            return {}
        return self.lacks_of_ordinary_storage()

    def lacks_of_ordinary_storage(self) -> dict[str, str]:
        """What its use of files and SQLite lacks, by a probe if one ran, or else by its start."""
        if self.probed_storage is not None:
            return dict(self.probed_storage)
        return self._nodes.world.local.lacks()

    def why_not_ready(self) -> str:
        """Why clients cannot call it yet, or "" once they can."""
        return self._nodes.why_not_ready()

    def is_idle(self) -> bool:
        """Whether the work that it does in the background has ended."""
        return True

    async def calm(self) -> None:
        """What an operator does once the faults have stopped: here, wait for each restart."""
        if self._nodes.are_served:
            await self.world.wait_until(lambda: not self.why_not_ready())

    def explain(self, topic: str) -> str:
        """What it knows of why a call does not end, if anything."""
        return self._nodes.why_not_ready()

    def diagnose(self, topic: str) -> tuple[str, tuple[str, ...]] | None:
        """The root cause of a call that does not end, as a headline and the topics to show."""
        return None

    def serve(self, name: str, build: Callable[..., object]) -> None:
        """Starts a node: an object whose async methods can be called. A crash builds it anew.

        `build` is given `call` and `files`, a simulated disk of the node's own, if it names them.
        """
        self._nodes.serve(name, build)

    async def call(self, node: str, method: str, *arguments: Any, timeout: float = 1.0) -> Any:
        """Calls a node over the network. A `TimeoutError` leaves open whether the call ran."""
        return await self._nodes.call(node, method, *arguments, timeout=timeout)

    async def boot(self) -> None:
        """Starts it, and waits with no faults until it is ready."""
        self.start()
        # Each process takes its first step before that, since pins count the place that it offers.
        loop = asyncio.get_running_loop()
        stepped = loop.create_future()
        loop.call_later(0, stepped.set_result, None)
        await stepped
        with self.world.no_faults():
            if not await self.world.wait_until(lambda: not self.why_not_ready()):
                raise Unsupported(f"with no fault at all, {self.why_not_ready()}")
        if isinstance(self.world, World):
            self.world.local.has_faults = True

    def probe(self, look: Callable[[], Awaitable[T]], seed: int = 0, at_seconds: float = 0) -> T:
        """Starts it in a world with no faults, to find out what the code has."""
        self.world = world = World(step_bound=50_000_000, seed=seed)

        async def main() -> T:
            if at_seconds:
                await asyncio.sleep(at_seconds)
            await self.boot()
            return await look()

        with private_directory():
            return world.run(main())

    @cached_property
    def _nodes(self) -> nodes.Nodes:
        assert isinstance(self.world, World), "only the simulator has nodes"
        return nodes.Nodes(self.world)
