"""Results that each worker of one command would otherwise compute for itself."""

import fcntl
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from wavetank.sim.watchdog import waits_for_a_child

T = TypeVar("T")

# Names a folder that only the command's user can write, and that ends with the command.
FOLDER_VARIABLE = "WAVETANK_SHARED_WORK"


@waits_for_a_child
def _wait_for(lock: IO[bytes]) -> None:
    fcntl.flock(lock, fcntl.LOCK_EX)


def once_for_all_workers(key: str, compute: Callable[[], T]) -> T:
    """`key` holds all that the result depends on. A second worker waits for the first."""
    if FOLDER_VARIABLE not in os.environ:
        return compute()
    path = Path(os.environ[FOLDER_VARIABLE], hashlib.sha256(key.encode()).hexdigest())
    with path.with_suffix(".lock").open("wb") as lock:
        _wait_for(lock)
        if not path.exists():
            # Under another name first, since a worker can be killed at any moment.
            path.with_suffix(".new").write_bytes(pickle.dumps(compute()))
            path.with_suffix(".new").rename(path)
    result: T = pickle.loads(path.read_bytes())
    return result
