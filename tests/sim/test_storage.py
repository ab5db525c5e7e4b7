import asyncio
import errno
import os

import pytest

from tests.support import scripted_world
from wavetank.sim.disk import Disk
from wavetank.sim.faults import Fault
from wavetank.sim.object_store import ObjectStore
from wavetank.sim.process import Process


def after_power_loss(work, *script):
    world = scripted_world(*script)
    disk = Disk(world)
    world.run(work(disk))
    disk.lose_power(Process(world, "owner"), Fault("power-loss", "test", 1, 1), "")
    return disk.peek("f")


@pytest.mark.parametrize(
    ("sync_file", "sync_directory", "left"),
    [(True, True, b"data"), (False, True, b""), (True, False, None), (False, False, None)],
)
def test_a_power_loss_keeps_only_what_was_synced(sync_file, sync_directory, left):
    async def work(disk):
        file = await disk.open("f")
        await file.write(0, b"data")
        if sync_file:
            await file.sync()
        if sync_directory:
            await disk.sync_directory(".")

    assert after_power_loss(work) == left


def test_the_kernel_writes_back_by_itself_in_time():
    async def work(disk):
        await (await disk.open("f")).write(0, b"data")
        await asyncio.sleep(40)

    assert after_power_loss(work) == b"data"


@pytest.mark.parametrize(("pattern", "left"), [(6, b"da"), (7, b"da\0\0"), (8, b"\0\0ta")])
def test_torn_writes(pattern, left):
    async def work(disk):
        file = await disk.open("f")
        await disk.sync_directory(".")
        await file.write(0, b"data")

    assert after_power_loss(work, ("torn-write", "unsynced ./f", 1, pattern)) == left


def test_a_second_fsync_succeeds_and_saves_nothing():
    async def work(disk):
        file = await disk.open("f")
        await disk.sync_directory(".")
        await file.write(0, b"data")
        with pytest.raises(OSError, match="Input/output"):
            await file.sync()
        await file.sync()
        assert await disk.read("f") == b"data"

    assert after_power_loss(work, ("failed-fsync", "*calling fsync", 2)) == b""


def test_a_full_disk_keeps_the_start_of_a_write():
    world = scripted_world(("enospc", "*calling write", 1, 50))
    disk = Disk(world)

    async def work():
        await (await disk.open("f")).write(0, b"data")

    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        world.run(work())
    assert disk.peek("f") == b"da"


@pytest.mark.parametrize(
    ("kind", "at_once", "in_the_end"),
    [("store-503", None, None), ("lost-ack", b"v", b"v"), ("late-write", None, b"v")],
)
def test_a_failed_put_may_land(kind, at_once, in_the_end):
    world = scripted_world((kind, "*calling put", 1, 100))
    store = ObjectStore(world)

    async def work():
        with pytest.raises((TimeoutError, ConnectionError)):
            await store.put("k", b"v")
        first = store.peek("k")
        await asyncio.sleep(1)
        return first, store.peek("k")

    assert world.run(work()) == (at_once, in_the_end)
