import asyncio
import contextvars

import pytest

from wavetank.sim import faults
from wavetank.sim.disk import Disk
from wavetank.sim.faults import Fault
from wavetank.sim.process import Process
from wavetank.sim.world import Unfinished, World


def fault(kind, amount):
    return Fault(kind.name, "test", 1, amount)


def test_a_day_passes_on_the_simulated_clock():
    async def main():
        await asyncio.sleep(86_400)
        return asyncio.get_running_loop().time()

    assert World().run(main()) == 86_400


def test_ready_callbacks_run_first_in_first_out_unless_cancelled():
    async def main():
        loop, order = asyncio.get_running_loop(), []
        handles = [loop.call_soon(order.append, number) for number in range(5)]
        handles[2].cancel()
        await asyncio.sleep(0)
        return order

    assert World().run(main()) == [0, 1, 3, 4]


def test_timeouts_task_groups_and_threads_work():
    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(3):
                await asyncio.Event().wait()
        async with asyncio.TaskGroup() as group:
            task = group.create_task(asyncio.to_thread(sum, [1, 2]))
        return task.result(), asyncio.get_running_loop().time()

    assert World().run(main()) == (3, 3.001)


def test_a_finally_block_of_a_crashed_process_reaches_no_disk():
    world = World()
    disk, node, unwound = Disk(world), Process(world, "node"), []

    async def victim():
        try:
            await asyncio.sleep(10)
        finally:
            unwound.append(True)
            await disk.open("farewell")

    async def main():
        node.spawn(victim())
        await asyncio.sleep(1)
        node.crash(fault(faults.SERVER_CRASH, 100), "")
        was_up = node.up
        await asyncio.sleep(60)
        return was_up, node.up

    assert world.run(main()) == (False, True)
    assert unwound
    assert disk.peek_names(".") == []


def test_a_finally_block_of_a_crashed_process_runs_in_the_context_of_its_task():
    world = World()
    node, variable, seen = Process(world, "node"), contextvars.ContextVar("v", default=""), []

    async def victim():
        variable.set("its own")
        try:
            await asyncio.sleep(10)
        finally:
            seen.append(variable.get())

    async def main():
        node.spawn(victim())
        await asyncio.sleep(1)
        node.crash(fault(faults.SERVER_CRASH, 100), "")

    world.run(main())
    assert seen == ["its own"]


def test_a_paused_process_meets_its_timers_late():
    world = World()
    node = Process(world, "node")

    async def sleeper():
        await asyncio.sleep(1)
        return asyncio.get_running_loop().time()

    async def main():
        task = node.spawn(sleeper())
        await asyncio.sleep(0.5)
        node.pause(fault(faults.SERVER_PAUSE, 4_000), "")
        await asyncio.sleep(10)
        return task.result()

    assert world.run(main()) == 4.5


@pytest.mark.parametrize(("amount", "jump"), [(2_000, 2.0), (3_001, -3.001)])
def test_skew_moves_one_wall_clock(amount, jump):
    world = World()
    skewed, other = Process(world, "skewed"), Process(world, "other")
    skewed.skew_clock(fault(faults.CLOCK_SKEW, amount), "")
    assert skewed.wall_time() - other.wall_time() == pytest.approx(jump, abs=1e-5)


def test_a_deadlock_is_reported():
    with pytest.raises(Unfinished, match="every task waits"):
        World().run(asyncio.Event().wait())


def test_a_busy_loop_meets_the_step_bound():
    async def spin():
        while True:
            await asyncio.sleep(0)

    with pytest.raises(Unfinished, match="1,000 steps"):
        World(step_bound=1_000).run(spin())


def test_an_error_in_a_harness_task_ends_the_run():
    world = World()

    async def broken():
        raise KeyError("oops")

    async def main():
        Process(world, "node").spawn(broken())
        await asyncio.sleep(1)

    with pytest.raises(KeyError, match="oops"):
        world.run(main())
