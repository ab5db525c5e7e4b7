"""What the checks are told of an archive: each write, and no file that a call left alone."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavetank.sim.world import World
from wavetank.systems.restate.archive import Archive


def reports_of(port, calls):
    world, reports = World(), []
    archive = Archive(world, port)
    archive.on_change = lambda changed, writer: reports.append(changed)
    world.run(calls(archive))
    return reports


async def write(archive, path, data):
    if hasattr(archive.port, "put"):
        await archive.port.put(path, data)
    else:
        await (await archive.port.open(path)).write(0, data)


@pytest.mark.parametrize("port", ["files", "objects"])
def test_a_rewrite_of_the_same_bytes_is_reported(port):
    async def calls(archive):
        for path in "aba":
            await write(archive, path, b"m1")

    written = [changed for changed in reports_of(port, calls) if any(changed.values())]
    assert written == [{"a": b"m1"}, {"b": b"m1"}, {"a": b"m1"}]


@pytest.mark.parametrize("port", ["files", "objects"])
def test_a_write_reads_no_other_file(port):
    async def calls(archive):
        archive.port.contents = lambda: pytest.fail("every file was read")
        await write(archive, "a.tmp", b"m1")
        if port == "files":
            await archive.port.rename("a.tmp", "a")
            await archive.port.remove("a.tmp")

    last = {"a.tmp": None, "a": b"m1"} if port == "files" else {"a.tmp": b"m1"}
    assert reports_of(port, calls)[-1] == last


PATHS = st.sampled_from(["a", "./b", "d", "d/a", "/d/b", "e", "e/a"])
VERBS = st.sampled_from(["open", "write", "truncate", "rename", "remove", "make_directories"])


@given(st.lists(st.tuples(VERBS, PATHS, PATHS), max_size=30))
def test_the_reports_add_up_to_what_the_disk_holds(steps):
    async def calls(archive):
        disk = archive.port
        await disk.make_directories("d")
        file = await disk.open("d/a")
        for number, (verb, path, other) in enumerate(steps):
            with contextlib.suppress(OSError):
                if verb == "open":
                    file = await disk.open(path, truncate=path == other)
                elif verb == "write":
                    await file.write(0, b"m%d" % number)
                elif verb == "truncate":
                    await file.truncate(1)
                elif verb == "rename" and path.strip("/") != other.strip("/").partition("/")[0]:
                    await disk.rename(path, other)
                elif verb != "rename":
                    await getattr(disk, verb)(path)
            assert archive.files == disk.contents()

    assert reports_of("files", calls)
