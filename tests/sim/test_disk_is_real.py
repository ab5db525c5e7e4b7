"""The simulated disk and `LocalFiles` answer the same calls with the same results and errors."""

import asyncio
import errno
import random
import sys

import pytest

from tests.support import scripted_world
from wavetank.sim.disk import Disk
from wavetank_impl.files import LocalFiles

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the disk has Linux's errors")

PATHS = [*("a", "b", "d", "d/a", "d/e") * 3, "d/e/a", "./a", "d//e/", "d/../a", "d/e/..", "é"]
PATHS += ["x" * 256, "d/" + "é" * 128, "nul\0"]
VERBS = ["open", "lock", "write", "rename", "make_directories"] * 2
VERBS += ["truncate", "sync", "aclose", "read", "read_at", "names", "remove", "sync_directory"]
VERBS += ["open_unique", "write_now"]


async def outcomes(files, seed):
    chance, opened = random.Random(seed), []

    async def perform(verb, path, other, number, data):
        if verb in ("write", "truncate", "sync", "aclose"):
            arguments = {"write": (number, data), "truncate": (number,)}.get(verb, ())
            return opened and await getattr(chance.choice(opened), verb)(*arguments)
        if verb == "write_now":
            return opened and chance.choice(opened).write_now(number, data)
        if verb == "open":
            return opened.append(await files.open(path, truncate=number > 4))
        if verb == "lock":
            return opened.append(await files.lock(path))
        if verb == "open_unique":  # its name is its own choice, so it gets another
            opened.append(file := await files.open_unique(path, "u" * (224 if number > 4 else 1)))
            return await files.rename(file.path, f"{path}/unique")
        if verb == "read_at":
            return files.read_at(path, number, len(data))
        return await getattr(files, verb)(path, *([other] if verb == "rename" else []))

    async def outcome(*call):
        try:
            return call[:3], await perform(*call) or None
        except (OSError, ValueError) as error:
            return call[:3], (type(error), getattr(error, "errno", None))

    found = []
    for _ in range(50):
        verb, (path, other) = chance.choice(VERBS), chance.choices(PATHS, k=2)
        data = chance.randbytes(chance.randint(0, 4))
        found.append(await outcome(verb, path, other, chance.randint(-1, 6), data))
    for path in ".", *dict.fromkeys(PATHS):
        found += [await outcome(verb, path, "", 0, b"") for verb in ("read", "names")]
    for file in opened:
        await file.aclose()
    return found


def test_the_disk_answers_as_a_real_directory_does(tmp_path):
    errors = set()
    for seed in range(60):
        (folder := tmp_path / str(seed)).mkdir()
        real, world = asyncio.run(outcomes(LocalFiles(folder), seed)), scripted_world()
        assert world.run(outcomes(Disk(world), seed)) == real, f"seed {seed}"
        errors |= {result[1] for _, result in real if isinstance(result, tuple)}
    assert {errno.errorcode[code] for code in errors if code} == {
        *("ENOENT", "EEXIST", "EISDIR", "ENOTDIR", "ENOTEMPTY"),
        *("ENAMETOOLONG", "EINVAL", "EBADF", "EAGAIN", "EBUSY"),
    }
