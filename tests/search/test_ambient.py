"""The watchdog in a test's own process, what follows the seed, and exceptions that nobody hears."""

import asyncio
import gc
import io
import pdb
import sys
import threading

import pytest

from tests.search import unruly
from wavetank.search import workers
from wavetank.sim import watchdog
from wavetank.sim.ambient import Unsupported
from wavetank.sim.process import Process
from wavetank.sim.world import World


def run_on_a_node(deed):
    world = World()

    async def work():
        if asyncio.iscoroutine(result := deed()):
            await result

    async def main():
        task = Process(world, "server").spawn(work())
        while not task.done():
            await asyncio.sleep(1)

    world.run(main())


@pytest.mark.parametrize("deed", ["exits", "waits", "spins", "waits_again", "dozes_again"])
def test_the_watchdog_ends_a_run_in_this_process(deed, monkeypatch):
    monkeypatch.setattr(watchdog, "BLOCKING_SECONDS", 0.5)
    monkeypatch.setattr(watchdog, "MOST_SLEEPS", 5_000)
    with pytest.raises(Unsupported, match=rf"unruly\.py:\d+ .* # {deed}"):
        run_on_a_node(getattr(unruly, deed))
    gc.collect()


def test_a_debugger_may_wait(monkeypatch):
    class SlowTypist(io.StringIO):
        def readline(self):
            threading.Event().wait(1.5)
            return "continue\n"

    def debugged():
        pdb.Pdb(stdin=SlowTypist(), stdout=io.StringIO(), nosigint=True, readrc=False).set_trace()

    monkeypatch.setattr(watchdog, "BLOCKING_SECONDS", 0.5)
    tracer = sys.gettrace()
    try:
        run_on_a_node(debugged)
    finally:
        sys.settrace(tracer)


DRAWS = """
import os, random
from wavetank.sim.world import World

async def draw():
    before = random.random()
    import numpy.random, draws_at_import
    fresh = numpy.random.default_rng().random()
    return before, numpy.random.random(), fresh, getattr(os, "getrandom", os.urandom)(4)

results.extend(World(seed=seed).run(draw()) for seed in (1, 1, 2))
"""


def test_a_first_import_and_every_source_of_entropy_follow_the_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # and so a new worker, which has not imported numpy
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "draws_at_import.py").write_text(
        "import os, random, numpy.random\nos.urandom(9), random.random(), numpy.random.random()"
    )
    scope = {"results": [], "DRAWS": DRAWS}
    first, second, other = workers.call(eval, "exec(DRAWS) or results", scope)
    assert first == second
    assert not set(first) & set(other)


def test_a_loop_keeps_the_exceptions_that_nobody_retrieved():
    world = World()

    async def fail(name):
        raise ValueError(name)

    async def work():
        loop = asyncio.get_running_loop()
        loop.create_task(fail("pruned"))  # noqa: RUF006
        late = loop.create_task(fail("heard late"))
        for _ in range(200):
            await loop.create_task(asyncio.sleep(0))
        late.exception()
        loop.create_task(fail("last"))  # noqa: RUF006

    async def main():
        server.spawn(work())
        await asyncio.sleep(1)
        server.stop()

    server = Process(world, "server")
    world.run(main())
    assert [str(error) for loop in world.loops for error in loop.unheard()] == ["pruned", "last"]
