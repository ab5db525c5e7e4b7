"""The rules of the offload protocol, each with the part of its description that it comes from."""

from wavetank_model.general import OWN_RULE
from wavetank_model.verdict import OFFLOAD, Invariant, cite

_READ_CONTRACT = cite("Read contract", document=OFFLOAD)
_OFFLOAD_PROTOCOL = cite("Offload protocol", document=OFFLOAD)

NO_LOST_MESSAGE = Invariant(
    "no-lost-message",
    "Once an append is acknowledged, every later read of the history has its message",
    _READ_CONTRACT,
    harm="lost-data",
)
NO_DUPLICATE_MESSAGE = Invariant(
    "no-duplicate-message",
    "A message is in the history once, even if its append is retried with the same idempotency "
    "key while Restate still keeps that key",
    f"{_READ_CONTRACT}, with Restate's idempotency keys",
    harm="repeated-effect",
)
HISTORY_IS_PREFIX = Invariant(
    "history-is-prefix",
    "Every read of the history (the archived messages, then the recent ones) gives the "
    "conversation from its start, in the order of the appends, with no gap and no repeat",
    _READ_CONTRACT,
)
ARCHIVE_BEFORE_RECLAIM = Invariant(
    "archive-before-reclaim",
    "A message leaves Restate's state only once it is in a whole file of the archive, and that "
    "file survives a power loss",
    _OFFLOAD_PROTOCOL,
    needs=("offload", "readable-state", "readable-archive"),
    harm="lost-data",
)
ARCHIVE_IMMUTABLE = Invariant(
    "archive-immutable",
    "Once messages have left Restate's state, their file is never overwritten with other content",
    cite("What is stored", document=OFFLOAD),
    needs=("offload", "readable-state", "readable-archive"),
    harm="lost-data",
)
SEALED_RESERVATION = Invariant(
    "sealed-reservation",
    "Only full segments, which no append changes any more, are set aside (reserved) for an "
    "offload, and each only once",
    _OFFLOAD_PROTOCOL,
    needs=("published-layout",),
    harm="nonconformance",
)
HOT_STATE_BOUNDED = Invariant(
    "hot-state-bounded",
    "Offloading goes on: after the faults stop and two more segments fill, Restate's state holds "
    "fewer messages than set off an offload",
    cite("What is stored", "SHOULD", OFFLOAD),
    needs=("offload", "readable-state"),
    harm="stall",
)
BACKLOG_DRAINS = Invariant(
    "backlog-drains",
    "After the faults stop, the messages that are due for the archive are offloaded without "
    "waiting for another append",
    cite("What is stored", "SHOULD", OFFLOAD),
    needs=("check_backlog", "offload", "readable-state"),
    harm="waste",
)
ARCHIVE_WRITES_BOUNDED = Invariant(
    "archive-writes-bounded",
    "A segment is written to the archive at most three times, plus once for each fault that it "
    "meets and for each second after the first such fault",
    OWN_RULE,
    needs=("burst", "offload", "readable-archive"),
    is_occasional=True,  # an archive in a database gives it no case
    harm="waste",
)
APPEND_NEVER_WAITS = Invariant(
    "append-never-waits-for-archive",
    "An append ends even while the archive does not answer",
    _OFFLOAD_PROTOCOL,
    needs=("hang_archive", "offload", "slow-archive"),
    harm="stall",
)
EVENTUALLY_DELIVERED = Invariant(
    "eventually-delivered", "Once the faults stop, every call ends", OWN_RULE, harm="stall"
)
FAILS_ONLY_FOR_CAUSE = Invariant(
    "fails-only-for-cause", "A call that no fault touched succeeds", OWN_RULE
)
