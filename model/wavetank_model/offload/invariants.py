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
    "A message that has left hot state is in a whole, readable file, also after a power loss",
    "Offload protocol (MUST)",
    needs=("offload", "readable-state", "readable-archive"),
)
ARCHIVE_IMMUTABLE = Invariant(
    "archive-immutable",
    "The file of messages that have left hot state is never overwritten without them",
    "What is stored (MUST)",
    needs=("offload", "readable-state", "readable-archive"),
)
SEALED_RESERVATION = Invariant(
    "sealed-reservation",
    "A reservation covers only sealed segments, and two never overlap",
    "Offload protocol (MUST)",
    needs=("published-layout",),
)
HOT_STATE_BOUNDED = Invariant(
    "hot-state-bounded",
    "After the faults stop and two more segments fill, hot state is back within its bound",
    "What is stored (SHOULD)",
    needs=("offload", "readable-state"),
)
BACKLOG_DRAINS = Invariant(
    "backlog-drains",
    "After the faults stop, hot state returns to its bound with no further append",
    "What is stored (SHOULD)",
    needs=("check_backlog", "offload", "readable-state"),
)
ARCHIVE_WRITES_BOUNDED = Invariant(
    "archive-writes-bounded",
    "A segment is written at most three times, and once more for each fault that it meets and each "
    "second after the first of them",
    "Offload protocol (SHOULD)",
    needs=("burst", "offload", "readable-archive"),
    is_occasional=True,  # an archive in a database gives it no case
)
APPEND_NEVER_WAITS = Invariant(
    "append-never-waits-for-archive",
    "Appends finish while the archive hangs",
    "Offload protocol (MUST)",
    needs=("hang_archive", "offload", "slow-archive"),
)
EVENTUALLY_DELIVERED = Invariant(
    "eventually-delivered", "Once the faults stop, every call ends", "Restate's retries (MUST)"
)
FAILS_ONLY_FOR_CAUSE = Invariant(
    "fails-only-for-cause", "A call that no fault touched succeeds", "Offload protocol (MUST)"
)
