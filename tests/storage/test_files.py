"""Ordinary files in the run's directory meet the faults of a disk."""

import asyncio
import contextlib
import ctypes
import errno
import fcntl
import logging
import os
import shutil
import tempfile
import threading
from os import fsync as fsync_bound_at_import
from pathlib import Path

import aiofiles
import aiofiles.os
import pytest

from tests.storage.host import on_a_host
from wavetank.sim.scratch import LocalArchive


def contents():
    return LocalArchive().contents()


def sync(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fsync_bound_at_import(descriptor)
    finally:
        os.close(descriptor)


def with_open():
    with open("a", "w") as file:  # noqa: PTH123
        print("data", end="", file=file)


def with_os():
    descriptor = os.open("a", os.O_CREAT | os.O_WRONLY)
    try:
        os.writev(descriptor, [b"da", b"ta"])
    finally:
        os.close(descriptor)


def with_pathlib():
    Path("a").absolute().write_bytes(b"data")


def with_shutil():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "source").write_bytes(b"data")
        shutil.copy(f"{folder}/source", "a")


def with_tempfile():
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as file:
        file.write(b"data")
    shutil.move(file.name, "a")


async def with_aiofiles():
    async with aiofiles.open("b", "wb") as file:
        await file.write(b"data")
    await aiofiles.os.rename("b", "a")


every_way = pytest.mark.parametrize(
    "write", [with_open, with_os, with_pathlib, with_shutil, with_tempfile, with_aiofiles]
)


@every_way
@pytest.mark.parametrize(
    ("synced", "left"),
    [("", {}), ("a", {}), (".", {"a": b""}), ("a.", {"a": b"data"})],
    ids=["nothing", "the file", "its directory", "both"],
)
def test_a_power_loss_leaves_what_was_synced(write, synced, left):
    async def test(host):
        await host.do(write)
        await host.do(lambda: list(map(sync, synced)))
        host.lose_power()
        assert contents() == left
        assert host.world.local.unfaulted() == []

    on_a_host(test)


@every_way
def test_a_crash_leaves_all_that_was_written(write):
    async def test(host):
        await host.do(write)
        host.crash()
        assert contents() == {"a": b"data"}

    on_a_host(test)


@every_way
@pytest.mark.parametrize(("kind", "code"), [("eio", errno.EIO), ("enospc", errno.ENOSPC)])
def test_a_write_can_fail(write, kind, code):
    async def test(host):
        with pytest.raises(OSError, match=os.strerror(code)):
            await host.do(write)

    on_a_host(test, (kind, "*: calling write"))


def test_a_full_disk_keeps_part_of_a_write():
    async def test(host):
        with pytest.raises(OSError, match="No space"):
            await host.do(with_pathlib)
        assert contents() == {"a": b"da"}

    on_a_host(test, ("enospc", "job: calling write", 1, 50))


def test_a_power_loss_can_tear_a_write_and_the_story_says_what_was_lost():
    async def test(host):
        await host.do(lambda: (with_pathlib(), sync(".")))
        host.lose_power()
        assert contents() == {"a": b"da"}
        assert host.world.events[-1].text == "loses what was not synced of a"

    on_a_host(test, ("torn-write", "unsynced ./a", 1, 6))


def test_a_write_with_o_sync_is_durable_once_it_returns_and_no_sooner():
    def write():
        descriptor = os.open("a", os.O_CREAT | os.O_WRONLY | os.O_SYNC)
        sync(".")
        os.write(descriptor, b"one")
        os.write(descriptor, b"two")

    async def test(host):
        await host.do(write)
        assert contents() == {"a": b"one"}

    on_a_host(test, ("power-loss", "job: write", 2, 1))


def test_what_a_crash_drops_cannot_store_its_last_words():
    class Store:
        def __del__(self):
            Path("a").write_text("flushed")

    async def test(host):
        held = [Store()]
        host.process.on_crash.append(held.clear)
        host.crash()
        assert contents() == {}

    on_a_host(test)


def test_a_second_fsync_does_not_save_what_a_failed_one_forgot():
    def write():
        with_pathlib()
        with contextlib.suppress(OSError):
            sync("a")
        sync("a")
        sync(".")

    async def test(host):
        await host.do(write)
        assert contents() == {"a": b"data"}
        host.lose_power()
        assert contents() == {"a": b""}

    on_a_host(test, ("failed-fsync", "job: calling fsync"))


@pytest.mark.parametrize(
    ("site", "left"),
    [
        ("before open", {}),
        ("open", {"staged": b""}),
        ("write", {"staged": b"one"}),
        ("before rename", {"staged": b"one"}),
        ("rename", {"a": b"one"}),
    ],
)
@pytest.mark.parametrize("in_a_thread", [False, True])
def test_a_crash_lands_inside_synchronous_code_and_nothing_later_is_stored(site, left, in_a_thread):
    def write():
        try:
            with Path("staged").open("wb") as file:
                file.write(b"one")
                file.flush()
                Path("staged").rename("a")
                file.write(b"two")
        except BaseException:
            Path("staged").unlink(missing_ok=True)
            Path("folder").mkdir()
            Path("last words").write_text("oh")

    async def job():
        try:
            await asyncio.to_thread(write) if in_a_thread else write()
        except BaseException:
            await asyncio.sleep(1)
        finally:
            Path("even later").write_text("oh")

    async def test(host):
        assert await host.do(job) == "died"
        await asyncio.sleep(5)
        assert LocalArchive().save() == left

    on_a_host(test, ("server-crash", f"job: {site}", 1, 1))


def test_a_crash_drops_what_a_file_object_had_buffered_and_frees_its_lock():
    held = []

    def write():
        held.append(Path("a").open("ab"))  # noqa: SIM115
        fcntl.flock(held[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
        held[-1].write(b"buffered")

    async def test(host):
        await host.do(write)
        host.crash()
        await host.do(write)
        held[0].close()
        assert contents() == {"a": b""}

    on_a_host(test)


@pytest.mark.parametrize("kind", ["threading", "flock"])
def test_a_thread_waits_in_simulated_time_for_a_lock_that_is_held_over_a_slow_call(kind):
    def append(lock, text):
        with lock or contextlib.nullcontext(), Path("a").open("a") as file:
            if not lock:
                fcntl.flock(file, fcntl.LOCK_EX)
            os.fsync(file.fileno())
            file.write(text)

    async def job():
        lock = threading.Lock() if kind == "threading" else None
        await asyncio.gather(*(asyncio.to_thread(append, lock, text) for text in "12"))

    async def test(host):
        await host.do(job)
        assert contents() == {"a": b"12"}

    on_a_host(test, ("slow-storage", "job: calling fsync", 1, 60_000))


def test_a_power_loss_spares_what_another_machine_wrote():
    async def test(host):
        Path("of the test").write_text("kept")
        await host.do(lambda: Path("of the test").read_text())
        host.lose_power()
        assert contents() == {"of the test": b"kept"}

    on_a_host(test)


def test_the_names_of_temporary_files_are_the_same_in_each_run():
    def name():
        with tempfile.NamedTemporaryFile(suffix=str(os.getpid())) as file:
            return Path(file.name)

    first, second = (on_a_host(lambda host: host.do(name)) for _ in range(2))
    assert first.name == second.name
    assert not first.parent.exists()


def test_a_log_gets_no_fault_and_is_no_storage():
    def log():
        with contextlib.closing(logging.FileHandler("server.log")) as handler:
            handler.emit(logging.makeLogRecord({"msg": "hello"}))

    async def test(host):
        await host.do(log)
        assert host.world.local.unfaulted() == []
        assert "disk" in host.world.local.lacks()

    on_a_host(test)


def test_files_that_no_fault_reaches_are_named(tmp_path):
    def write():
        libc = ctypes.CDLL(None)
        descriptor = libc.creat(b"native.db", 0o600)
        libc.write(descriptor, b"data", 4)
        libc.close(descriptor)
        (tmp_path / "a").write_text("data")

    async def test(host):
        await host.do(write)
        host.lose_power()
        assert contents() == {"native.db": b"data"}
        return host.world.local.unfaulted()

    native, outside = on_a_host(test)
    assert native.startswith("no fault reaches native.db, which native code writes; `wavetank live")
    assert f"{tmp_path}/a, which is outside the run's directory" in outside
