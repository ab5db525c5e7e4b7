"""One process with ordinary storage, for scripted tests."""

import asyncio

from tests.support import scripted_world
from wavetank.sim import faults
from wavetank.sim.process import Process
from wavetank.sim.scratch import private_directory
from wavetank.sim.trace import current_topic


class Host:
    def __init__(self, world):
        self.world, self.process = world, Process(world, "host")
        deaths = {
            faults.SERVER_CRASH: self.process.crash,
            faults.POWER_LOSS: self.process.lose_power,
        }
        world.local.attach(self.process, deaths)
        world.local.has_faults = True

    async def do(self, function):
        """Runs it on the host, under the topic "job". Returns "died" if the host does."""

        async def job():
            current_topic.set("job")
            result = function()
            return await result if asyncio.iscoroutine(result) else result

        await self.world.wait_until(lambda: self.process.up)
        loop = self.process.loop
        task = loop.create_task(job())
        await self.world.wait_until(lambda: task.done() or not loop.alive)
        return task.result() if loop.alive else "died"

    def crash(self):
        self.process.crash(faults.Fault("server-crash", "test", amount=1), "job")

    def lose_power(self):
        self.process.lose_power(faults.Fault("power-loss", "test", amount=1), "job")


def on_a_host(test, *script):
    """Runs `async def test(host)` in an empty directory, and returns its result."""
    world = scripted_world(*script)

    async def main():
        return await test(Host(world))

    with private_directory():
        result = world.run(main())
    assert world.chooser.missed_cues(world.fired) == []
    return result
