"""The rules of the offload protocol, each with the part of its description that it comes from."""

from wavetank_model.verdict import Invariant

NO_LOST_MESSAGE = Invariant(
    "no-lost-message",
    "Every acknowledged append is in each history that began after it, and in the last",
    "Read contract (MUST)",
)
NO_DUPLICATE_MESSAGE = Invariant(
    "no-duplicate-message",
    "An append retried with its idempotency key, within the key's retention, appears at most once",
    "Restate's idempotency keys (MUST)",
)
HISTORY_IS_PREFIX = Invariant(
    "history-is-prefix",
    "Each view, rebuilt by the read contract, is a prefix of one order that respects real time",
    "Read contract (MUST)",
)
ARCHIVE_BEFORE_RECLAIM = Invariant(
    "archive-before-reclaim",
    "A segment that has left hot state has a whole, readable file",
    "Offload protocol (MUST)",
)
ARCHIVE_IMMUTABLE = Invariant(
    "archive-immutable", "A committed file never changes", "What is stored (MUST)"
)
SEALED_RESERVATION = Invariant(
    "sealed-reservation",
    "A reservation covers only sealed segments, and two never overlap",
    "Offload protocol (MUST)",
)
HOT_STATE_BOUNDED = Invariant(
    "hot-state-bounded",
    "After the faults stop and two more segments fill, hot state is back within its bound",
    "What is stored (SHOULD)",
)
BACKLOG_DRAINS = Invariant(
    "backlog-drains",
    "After the faults stop, hot state returns to its bound with no further append",
    "What is stored (SHOULD)",
)
APPEND_NEVER_WAITS = Invariant(
    "append-never-waits-for-archive",
    "Appends finish while the archive hangs",
    "Offload protocol (MUST)",
)
EVENTUALLY_DELIVERED = Invariant(
    "eventually-delivered", "Once the faults stop, every call ends", "Restate's retries (MUST)"
)

INVARIANTS = (
    NO_LOST_MESSAGE,
    NO_DUPLICATE_MESSAGE,
    HISTORY_IS_PREFIX,
    ARCHIVE_BEFORE_RECLAIM,
    ARCHIVE_IMMUTABLE,
    SEALED_RESERVATION,
    HOT_STATE_BOUNDED,
    BACKLOG_DRAINS,
    APPEND_NEVER_WAITS,
    EVENTUALLY_DELIVERED,
)
