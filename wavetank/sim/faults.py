"""What can go wrong, as plain data.

A `FaultKind` is a sort of trouble, and a `Fault` is one case of it in one run. "N" in a kind's
summary is the fault's amount. The part of the simulator that a fault disturbs makes it strike.
"""

from dataclasses import dataclass

import msgspec


@dataclass(frozen=True, eq=False)
class FaultKind:
    """A family of faults. Each fault has an amount between `least` and `most`."""

    name: str
    summary: str
    least: int = 0
    most: int = 0
    needs: tuple[str, ...] = ()  # what a system must have to take it, such as "disk"


class Fault(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One decision that differs from "no fault, no delay".

    It is addressed by what was happening (`append m5: set`) and not by its place in a sequence of
    draws, so removing one fault from a plan leaves the others where they were.
    """

    kind: str
    at: str
    nth: int = 1
    amount: int = 0


DELAY = FaultKind("delay", "A message or a retry is N ms late, and others overtake it", 1, 2_000)
DROP = FaultKind("drop", "A request or a reply is lost")
DUPLICATE = FaultKind("duplicate", "A request arrives again, N ms later", 1, 10_000)
PARTITION = FaultKind("partition", "Two nodes cannot reach each other for N ms", 10, 30_000)
DISCONNECT = FaultKind("disconnect", "A connection breaks; one end notices N ms late", 1, 10_000)
CUT = FaultKind("cut", "A connection breaks N bytes into a piece of a body", 0, 500, ("bodies",))
EARLY_END = FaultKind(
    "early-end", "A proxy ends an event stream cleanly, N bytes in", 0, 500, ("sse",)
)
RECHUNK = FaultKind(
    "rechunk", "A piece of a body arrives in two, split after N bytes", 1, 500, ("bodies",)
)
STALE_CACHE = FaultKind(
    "stale-cache", "A shared cache gives an old answer that it may keep", needs=("cacheable",)
)

SERVER_CRASH = FaultKind(
    "server-crash", "The server dies and is back in N ms", 1, 5_000, ("restarts",)
)
SERVER_PAUSE = FaultKind("server-pause", "The server freezes for N ms", 1, 10_000, ("owned",))
PEER_CRASH = FaultKind(
    "peer-crash", "A server that an agent uses dies for N ms", 1, 5_000, ("calling-agent",)
)
AGENT_CRASH = FaultKind("agent-crash", "The host of a relaying agent dies for N ms", 1, 5_000)
ENDPOINT_CRASH = FaultKind("endpoint-crash", "The endpoint dies and is back in N ms", 1, 5_000)
ENDPOINT_PAUSE = FaultKind("endpoint-pause", "The endpoint freezes for N ms", 1, 900_000)
CLOCK_SKEW = FaultKind(
    "clock-skew", "A wall clock jumps N ms: ahead if even, back if odd", 1, 60_000
)

POWER_LOSS = FaultKind(
    "power-loss", "A machine is off for N ms and drops unsynced data", 1, 5_000, ("disk", "power")
)
TORN_WRITE = FaultKind(
    "torn-write",
    "Part of the unsynced data survives a power loss",
    1,
    3_000,
    ("disk", "power", "own-files"),
)
SLOW_STORAGE = FaultKind(
    "slow-storage", "A disk or store call takes N ms longer", 1, 900_000, ("storage",)
)
EIO = FaultKind("eio", "A disk call or a commit fails with EIO", needs=("disk",))
ENOSPC = FaultKind(
    "enospc",
    "The disk is full: a write stops after N% of its bytes, or a commit fails",
    0,
    99,
    ("disk",),
)
FAILED_FSYNC = FaultKind(
    "failed-fsync", "fsync fails, and the kernel forgets the dirty pages", needs=("disk", "fsync")
)

STORE_503 = FaultKind("store-503", "The object store refuses a call", needs=("object-store",))
LOST_ACK = FaultKind(
    "lost-ack",
    "The object store keeps a write but the caller sees a timeout",
    needs=("object-store",),
)
LATE_WRITE = FaultKind(
    "late-write", "A write times out, then lands N ms later", 1, 60_000, ("object-store",)
)

SUSPEND = FaultKind("suspend", "A handler is suspended at its next wait, and later replayed")
RUN_FAILS = FaultKind(
    "run-fails", "A `run` raises before its effect, N times in a row", 1, 10, ("runs",)
)
RUN_FAILS_LATE = FaultKind(
    "run-fails-late", "A `run` raises after its effect, N times in a row", 1, 10, ("runs",)
)
CANCEL = FaultKind("cancel", "An operator cancels an invocation")
KILL = FaultKind("kill", "An operator kills an invocation")

HTTP_FAULTS = (DELAY, DROP, DUPLICATE, PARTITION, DISCONNECT, CUT, EARLY_END, RECHUNK)
DISK_FAULTS = (SLOW_STORAGE, EIO, ENOSPC, FAILED_FSYNC)
STORE_FAULTS = (STORE_503, LOST_ACK, LATE_WRITE)
