"""Real data folders, with a size limit, a count of reads, or an end at a chosen call."""

import errno
import os
import shutil

from wavetank_impl.files import LocalFiles


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def size_of(folder):
    return sum(map(len, contents(folder).values()))


def as_if_killed(folder, copy):
    """What a kill would leave now, while the server goes on."""
    shutil.copytree(folder, copy)
    return copy


def until(http, condition):
    """Lets the server's work in the background go on."""
    for _ in range(3_000):
        if condition():
            return
        http.wait(0.01)
    raise AssertionError("it does not come to pass")


class Watched(LocalFiles):
    """`before_change` is called before each call that changes the folder."""

    def __init__(self, root, capacity=None, before_change=lambda: None):
        super().__init__(root)
        self.root, self.capacity, self.before_change = root, capacity, before_change
        self.read_bytes = self.read_from_data_files = 0

    def read_at(self, path, offset, size):
        self.read_bytes += len(data := super().read_at(path, offset, size))
        if path.startswith("streams.data/"):
            self.read_from_data_files += len(data)
        return data

    async def read(self, path):
        return self.read_at(path, 0, -1)

    async def rename(self, source, target):
        self.before_change()
        await super().rename(source, target)

    async def remove(self, path):
        self.before_change()
        await super().remove(path)

    async def open(self, path, *, truncate=False):
        self.before_change()
        file = await super().open(path, truncate=truncate)

        async def write(offset, data):
            self.before_change()
            fits = len(data)
            if self.capacity is not None:
                used = sum(_size(each) for each in self.root.rglob("*"))
                end = os.fstat(file.fileno()).st_size + max(0, self.capacity - used)
                fits = max(0, end - offset)
            os.pwrite(file.fileno(), data[:fits], offset)
            if fits < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        file.write = write
        return file


def _size(path):
    try:
        return 0 if path.is_dir() else path.stat().st_size
    except FileNotFoundError:  # another thread has removed it
        return 0
