"""Making the standard library's clocks and randomness part of a run."""

from __future__ import annotations

import contextlib
import os
import random
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wavetank.sim import loop

if TYPE_CHECKING:
    from wavetank.sim.world import World


@contextlib.contextmanager
def ambient(world: World, seed: int) -> Iterator[None]:
    def wall_time() -> float:
        return world.processes[loop.running_node()].wall_time()

    real = time.time, os.urandom
    state = random.getstate()
    random.seed(seed)
    time.time, os.urandom = wall_time, random.randbytes
    try:
        yield
    finally:
        time.time, os.urandom = real
        random.setstate(state)
