"""The harms that can befall a user of Durable Streams. Each of the `rules` guards against one."""

from wavetank_model.verdict import Invariant

NO_LOST_MESSAGE = Invariant(
    "no-lost-message",
    "Acknowledged data stays readable until it is deleted or expires",
    "4 (MUST)",
)
IDEMPOTENT_PRODUCER = Invariant(
    "idempotent-producer",
    "One (id, epoch, seq) takes effect at most once, and exactly once if acknowledged",
    "5.2.1 (MUST; across a crash, SHOULD)",
    needs=("producer",),
    is_occasional=True,
)
EPOCH_FENCING = Invariant(
    "epoch-fencing",
    "An old epoch writes nothing after a newer one has",
    "5.2.1 (MUST)",
    needs=("producer",),
    is_occasional=True,
)
ATOMIC_APPEND = Invariant(
    "atomic-append",
    "A batch, with its close, lands whole or not at all",
    "4.1, 5.2 (MUST)",
    is_occasional=True,
)
STABLE_OFFSETS = Invariant(
    "stable-offsets",
    "Offsets grow, and each keeps its meaning across restarts and forks",
    "8 (MUST)",
)
GAPLESS_READ = Invariant(
    "gapless-read", "A resuming reader gets each item once, in order", "5.6, 8 (MUST)"
)
PAYLOAD_INTACT = Invariant("payload-intact", "An item reads back as written", "4, 9.1 (MUST)")
TRUE_EOF = Invariant(
    "true-eof",
    "A clean end means closed and fully read; nothing else ends cleanly",
    "5.6 to 5.8 (MUST)",
)
COMPLETE_CATCH_UP = Invariant(
    "complete-catch-up",
    "A catch-up read that ends cleanly gave all that was acknowledged before it began",
    "5.6 (MUST)",
    needs=("catch-up",),
    is_occasional=True,
)
CLOSED_IS_FINAL = Invariant(
    "closed-is-final",
    "A close is never undone",
    "4.1 (MUST)",
    needs=("close",),
    is_occasional=True,
)
DELETE_IS_FINAL = Invariant(
    "delete-is-final",
    "A delete is never undone",
    "5.4 (MUST)",
    needs=("delete",),
    is_occasional=True,
)
EXPIRES_ON_TIME = Invariant(
    "expires-on-time",
    "A stream is gone once its TTL or deadline has passed",
    "5.1 (MUST)",
    needs=("expiry",),
    is_occasional=True,
)
FORK_ISOLATION = Invariant(
    "fork-isolation",
    "A fork is its source's prefix plus its own writes, whatever befalls the source",
    "4.2 (MUST)",
    needs=("fork",),
    is_occasional=True,
)
LINEARIZABLE = Invariant(
    "linearizable",
    "Some order of the operations, respecting real time, explains every answer",
    "4, 5 (MUST)",
)
COMPLETE_ANSWERS = Invariant(
    "complete-answers",
    "An answer states the offset, closure, cursor and freshness that a client needs to go on",
    "5.1 to 5.8 (MUST)",
)
FAILS_ONLY_FOR_CAUSE = Invariant(
    "fails-only-for-cause",
    "A sound request is not refused, and with no fault no client or agent fails",
    "5 (MUST)",
)
REFUSES_BAD_REQUESTS = Invariant(
    "refuses-bad-requests",
    "A malformed request is refused with 400, and changes nothing",
    "4.2, 5, 9.1 (MUST)",
    is_occasional=True,
)
PROMPT_LIVE_READS = Invariant(
    "prompt-live-reads",
    "A live read waits when there is nothing to tell, and only then",
    "5.7, 5.8, 8 (MUST)",
    is_occasional=True,
)
CACHES_MOVE_ON = Invariant(
    "caches-move-on",
    "ETags and cursors let a cache save work, and never keep it on an old answer",
    "10.1 (MUST)",
    is_occasional=True,
)
TAIL_NOT_CACHED = Invariant(
    "tail-not-cached",
    "No cache is told to keep an answer that only says where the tail is",
    "5.5, 8, 10.1 (SHOULD)",
    is_occasional=True,
)
UP_TO_DATE_AT_TAIL = Invariant(
    "up-to-date-at-tail",
    "A page that stops short of the tail does not say that it is up to date",
    "5.6 (SHOULD)",
)
PENDING_APPEND_UNCHANGED = Invariant(
    "pending-append-unchanged",
    "An uncertain append is resent with the same tuple, body and close flag",
    "Golem's writer (MUST)",
    needs=("producer",),
    is_occasional=True,
)
HONOURS_RETRY_AFTER = Invariant(
    "honours-retry-after",
    "No retry comes sooner than the server asked",
    "Golem's reader and writer (MUST)",
    is_occasional=True,
)
EVENTUALLY_DELIVERED = Invariant(
    "eventually-delivered",
    "Once the faults stop, every call ends and every reader reaches the tail",
    "5.7, 5.8 (MUST)",
)

INVARIANTS = (
    NO_LOST_MESSAGE,
    IDEMPOTENT_PRODUCER,
    EPOCH_FENCING,
    ATOMIC_APPEND,
    STABLE_OFFSETS,
    GAPLESS_READ,
    PAYLOAD_INTACT,
    TRUE_EOF,
    COMPLETE_CATCH_UP,
    CLOSED_IS_FINAL,
    DELETE_IS_FINAL,
    EXPIRES_ON_TIME,
    FORK_ISOLATION,
    LINEARIZABLE,
    COMPLETE_ANSWERS,
    FAILS_ONLY_FOR_CAUSE,
    REFUSES_BAD_REQUESTS,
    PROMPT_LIVE_READS,
    CACHES_MOVE_ON,
    TAIL_NOT_CACHED,
    UP_TO_DATE_AT_TAIL,
    PENDING_APPEND_UNCHANGED,
    HONOURS_RETRY_AFTER,
    EVENTUALLY_DELIVERED,
)
