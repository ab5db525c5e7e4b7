import asyncio

import pytest

from tests.support import scripted_world
from wavetank.sim.faults import Fault
from wavetank.sim.network import Network
from wavetank.sim.process import Process


def pair(*script):
    world = scripted_world(*script)
    return world, Network(world), Process(world, "one"), Process(world, "two")


@pytest.mark.parametrize(
    ("script", "arrivals"),
    [
        ([], ["a", "b"]),
        ([("drop", "a: request")], ["b"]),
        ([("delay", "a: request", 1, 5)], ["b", "a"]),
        ([("duplicate", "a: request", 1, 5)], ["a", "b", "a again"]),
    ],
)
def test_requests(script, arrivals):
    world, network, one, two = pair(*script)
    seen = []
    for name in "ab":
        network.request(one, two, name, lambda extra, n=name: seen.append(n + " again" * extra))
    world.run(asyncio.sleep(1))
    assert seen == arrivals


def connect(network, one, two):
    near, far = network.connect(one, two, "link")
    seen = []
    far.on_frame, far.on_reset = seen.append, lambda: seen.append("reset")
    return near, seen


def test_a_connection_keeps_its_order_through_a_delay():
    world, network, one, two = pair(("delay", "link: sending a", 1, 50))
    near, seen = connect(network, one, two)
    for name in "abc":
        near.send(name, name)
    world.run(asyncio.sleep(1))
    assert seen == ["a", "b", "c"]


@pytest.mark.parametrize("survivors", range(4))
def test_a_crash_lets_a_prefix_of_the_frames_through(survivors):
    world, network, one, two = pair()
    near, seen = connect(network, one, two)
    for name in "abc":
        near.send(name, name)
    world.clock.after(survivors * 1000, one.crash, Fault("server-crash", "test", 1, 10), "")
    world.run(asyncio.sleep(1))
    assert seen == [*"abc"[:survivors], "reset"]


def test_a_partition_loses_messages_and_stalls_connections():
    world, network, one, two = pair()
    near, seen = connect(network, one, two)
    network.partition(one, two, Fault("partition", "test", 1, 500), "")
    network.request(one, two, "lost", seen.append)
    near.send("a", "a")

    async def main():
        await asyncio.sleep(0.4)
        during = list(seen)
        await asyncio.sleep(0.2)
        return during

    assert world.run(main()) == []
    assert seen == ["a"]
