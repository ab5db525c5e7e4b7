"""An S3-like store: whole objects, strongly consistent, behind a network that can mislead."""

import errno
from posixpath import basename

from wavetank.sim.clock import MS
from wavetank.sim.faults import LATE_WRITE, LOST_ACK, SLOW_STORAGE, STORE_503, Fault
from wavetank.sim.happenings import Changed
from wavetank.sim.storage import Storage
from wavetank.sim.world import World

_READ = (SLOW_STORAGE, STORE_503)
_WRITE = (SLOW_STORAGE, STORE_503, LOST_ACK, LATE_WRITE)


class ObjectStore(Storage):
    node = "store"
    outlives_caller = True

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._objects: dict[str, bytes] = {}

    async def put(self, path: str, data: bytes) -> None:
        def put(fault: Fault | None, topic: str) -> None:
            _refuse_if_unavailable(fault)
            if fault and fault.kind == LATE_WRITE.name:
                self.world.lasting(fault.amount * MS, self._land_late, topic, path, data)
                raise TimeoutError(errno.ETIMEDOUT, "timeout, still on its way")
            self._objects[path] = data
            self.touch(path)
            if fault:
                self.world.marks.add("write-acknowledgement-lost")
                raise TimeoutError(errno.ETIMEDOUT, "timeout, though it was stored")

        await self._call("put", basename(path), _WRITE, put, data=data)

    async def read(self, path: str) -> bytes:
        def get(fault: Fault | None, topic: str) -> bytes:
            _refuse_if_unavailable(fault)
            if path not in self._objects:
                raise FileNotFoundError(errno.ENOENT, "no such object", path)
            return self._objects[path]

        data: bytes = await self._call("get", basename(path), _READ, get, is_write=False)
        return data

    def peek(self, path: str) -> bytes | None:
        return self._objects.get(path)

    def peek_names(self, directory: str) -> list[str]:
        prefix = f"{directory}/"
        below = (path.removeprefix(prefix) for path in self._objects if path.startswith(prefix))
        return sorted({path.partition("/")[0] for path in below})

    def contents(self) -> dict[str, bytes]:
        return dict(self._objects)

    save = contents

    def restore(self, saved: dict[str, bytes]) -> None:
        self._objects = dict(saved)

    def _land_late(self, topic: str, path: str, data: bytes) -> None:
        if path in self._objects:
            self.world.marks.add("late-write-over-object")
        self._objects[path] = data
        landed = Changed(f"late put {basename(path)} lands")
        self.world.trace.add(self.world.now_us, self.node, topic, landed)
        if self.world.explains:
            self.world.explain("", data)
        self.touch(path)
        self._tell("put", topic)


def _refuse_if_unavailable(fault: Fault | None) -> None:
    if fault and fault.kind == STORE_503.name:
        raise ConnectionError(errno.EAGAIN, "503 Slow Down")
