"""The same calls in a run and outside one give the same results, errors and files."""

import os
import shutil
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.storage.host import on_a_host
from wavetank.sim.faults import TORN_WRITE, Fault
from wavetank.sim.scratch import LocalArchive, private_directory


def opened(path, mode, offset, data):
    with Path(path).open(mode) as file:
        file.seek(offset)
        return file.read() if mode == "rb" else (file.write(data), file.tell())


def with_descriptor(path, flags, function):
    descriptor = os.open(path, flags)
    try:
        return function(descriptor)
    finally:
        os.close(descriptor)


def write_while_moved(path, other, offset, data):
    with Path(path).open("ab", buffering=0) as file:
        Path(path).replace(other)
        return file.write(data)


def write_while_removed(path, other, offset, data):
    with Path(path).open("w+b") as file:
        Path(path).unlink()
        file.write(data)
        file.seek(0)
        return file.read()


CALLS = {
    **{
        mode: lambda path, _, offset, data, mode=mode: opened(path, mode, offset, data)
        for mode in ("rb", "wb", "ab", "xb", "r+b")
    },
    "pwrite": lambda path, _, offset, data: with_descriptor(
        path, os.O_RDWR | os.O_CREAT, lambda descriptor: os.pwrite(descriptor, data, offset)
    ),
    "write read-only": lambda path, _, offset, data: with_descriptor(
        path, os.O_RDONLY, lambda descriptor: os.write(descriptor, data)
    ),
    "fsync": lambda path, *_: with_descriptor(path, os.O_RDONLY, os.fsync),
    "truncate": lambda path, _, offset, data: os.truncate(path, offset),
    "mkdir": lambda path, *_: Path(path).mkdir(parents=True),
    "rmdir": lambda path, *_: Path(path).rmdir(),
    "unlink": lambda path, *_: Path(path).unlink(),
    "rmtree": lambda path, *_: shutil.rmtree(path),
    "list": lambda path, *_: sorted(each.name for each in Path(path).iterdir()),
    "rename": lambda path, other, *_: Path(path).rename(other),
    "link": lambda path, other, *_: Path(other).hardlink_to(path),
    "copy": lambda path, other, *_: shutil.copy(path, other),
    "write while moved": write_while_moved,
    "write while removed": write_while_removed,
}
PATHS = st.sampled_from(["a", "b", "d", "e", "d/a", "d/e", "d/e/a", "e/a", "./a", "d/../b"])
calls = st.lists(
    st.tuples(st.sampled_from(list(CALLS)), PATHS, PATHS, st.integers(0, 6), st.binary(max_size=5)),
    min_size=4,
    max_size=25,
)


def outcomes(calls):
    results = []
    for name, *arguments in calls:
        try:
            results.append(CALLS[name](*arguments))
        except OSError as error:
            results.append((type(error), error.errno))
    return results, LocalArchive().save()


@settings(max_examples=150)
@given(calls)
def test_calls_do_what_they_really_do_and_all_of_it_is_lost_unless_synced(calls):
    with private_directory():
        real = outcomes(calls)

    async def synced(host):
        assert await host.do(lambda: outcomes(calls)) == real
        assert host.world.local.unfaulted() == []
        await host.do(lambda: os.sync())
        host.lose_power()
        assert LocalArchive().save() == real[1]

    async def never_synced(host):
        await host.do(lambda: outcomes(call for call in calls if call[0] != "fsync"))
        host.lose_power()
        assert LocalArchive().save() == {}

    on_a_host(synced)
    on_a_host(never_synced)


@settings(max_examples=60)
@given(calls, calls, st.integers(1, 50))
def test_after_a_torn_power_loss_the_directory_is_what_the_simulator_takes_it_for(some, more, tear):
    async def test(host):
        host.world.chooser.choose = lambda menu, site, weight=1: torn(menu, site, tear)
        for calls in some, more:
            await host.do(lambda calls=calls: outcomes(calls))
            host.lose_power()
            assert host.world.local.unfaulted() == []

    on_a_host(test)


def torn(menu, site, amount):
    return Fault("torn-write", site, 1, amount) if menu == (TORN_WRITE,) else None
