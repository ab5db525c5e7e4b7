"""The harms that can befall a user of Durable Streams. Each of the `rules` guards against one."""

from wavetank_model.verdict import GOLEM_CLIENT, Invariant, cite

GOLEM_SECTION = "Read and Write Compatible URLs"  # of its manual, about its reader and its writer

NO_LOST_MESSAGE = Invariant(
    "no-lost-message",
    "Acknowledged data stays readable until it is deleted or expires",
    cite("4"),
    harm="lost-data",
)
IDEMPOTENT_PRODUCER = Invariant(
    "idempotent-producer",
    "An append that carries a producer's id, epoch and sequence number is written at most once, "
    "however often it is sent, and exactly once if it is acknowledged",
    cite("5.2.1", "MUST; across a crash, SHOULD"),
    needs=("producer",),
    is_occasional=True,
    harm="repeated-effect",
)
EPOCH_FENCING = Invariant(
    "epoch-fencing",
    "Once a producer has restarted and written with a higher epoch, its old self writes no more",
    cite("5.2.1"),
    needs=("producer",),
    is_occasional=True,
    harm="wrong-result",
)
ATOMIC_APPEND = Invariant(
    "atomic-append",
    "The messages of one append, and a close that comes with them, are stored whole or not at all",
    cite("4.1, 5.2"),
    is_occasional=True,
    harm="lost-data",
)
STABLE_OFFSETS = Invariant(
    "stable-offsets",
    "Later data has a greater offset, and an offset names the same place after a restart or a fork",
    cite("8"),
    harm="wrong-result",
)
GAPLESS_READ = Invariant(
    "gapless-read",
    "A reader gets each item once and in order, also when it resumes from an offset",
    cite("5.6, 8"),
    harm="wrong-result",
)
PAYLOAD_INTACT = Invariant(
    "payload-intact", "An item reads back as it was written", cite("4, 9.1"), harm="wrong-result"
)
TRUE_EOF = Invariant(
    "true-eof",
    "A reader ends without an error only if its stream was closed and it has read all of it",
    cite("5.6 to 5.8"),
    harm="wrong-result",
)
COMPLETE_CATCH_UP = Invariant(
    "complete-catch-up",
    "A read of what a stream holds so far (a catch-up read) gives all that was acknowledged "
    "before it began, or else fails",
    cite("5.6"),
    needs=("catch-up",),
    is_occasional=True,
    harm="wrong-result",
)
CLOSED_IS_FINAL = Invariant(
    "closed-is-final",
    "A closed stream stays closed, and says so",
    cite("4.1"),
    needs=("close",),
    is_occasional=True,
    harm="wrong-result",
)
DELETE_IS_FINAL = Invariant(
    "delete-is-final",
    "A deleted stream and its data go, and do not come back",
    cite("5.4"),
    needs=("delete",),
    is_occasional=True,
    harm="wrong-result",
)
EXPIRES_ON_TIME = Invariant(
    "expires-on-time",
    "A stream expires at its deadline, or once its time to live (TTL) has passed with no read or "
    "write, and neither sooner nor later",
    cite("5.1"),
    needs=("expiry",),
    is_occasional=True,
    harm="wrong-result",
)
FORK_ISOLATION = Invariant(
    "fork-isolation",
    "A fork holds its source's data up to where it was cut, and then only its own, whatever "
    "happens to the source",
    cite("4.2"),
    needs=("fork",),
    is_occasional=True,
    harm="wrong-result",
)
LINEARIZABLE = Invariant(
    "linearizable",
    "The answers are those of a server that handles one request at a time, each at some moment "
    "between its sending and its answer",
    cite("4, 5"),
    harm="wrong-result",
)
COMPLETE_ANSWERS = Invariant(
    "complete-answers",
    "An answer has the headers that a client needs to go on, such as the next offset and whether "
    "the stream is closed",
    cite("5.1 to 5.8"),
    harm="nonconformance",
)
FAILS_ONLY_FOR_CAUSE = Invariant(
    "fails-only-for-cause",
    "A valid request is not refused, and with no fault no client or agent fails",
    cite("5"),
    harm="wrong-result",
)
REFUSES_BAD_REQUESTS = Invariant(
    "refuses-bad-requests",
    "A request that is malformed, or does not fit its stream, is refused and changes nothing",
    cite("4.2, 5, 9.1"),
    is_occasional=True,
    harm="nonconformance",
)
PROMPT_LIVE_READS = Invariant(
    "prompt-live-reads",
    "A live read (a long-poll or an event stream) waits when there is nothing new, and only then",
    cite("5.7, 5.8, 8"),
    is_occasional=True,
    harm="stall",
)
CACHES_MOVE_ON = Invariant(
    "caches-move-on",
    "ETags and cursors let a cache save work, and never keep it on an old answer",
    cite("10.1"),
    is_occasional=True,
    harm="nonconformance",
)
TAIL_NOT_CACHED = Invariant(
    "tail-not-cached",
    "No cache is told to keep an answer that only says where the stream ends for now",
    cite("5.5, 8, 10.1", "SHOULD"),
    is_occasional=True,
    harm="nonconformance",
)
UP_TO_DATE_AT_TAIL = Invariant(
    "up-to-date-at-tail",
    "An answer that stops short of the stream's end does not say that it is up to date",
    cite("5.6", "SHOULD"),
    harm="wrong-result",
)
PENDING_APPEND_UNCHANGED = Invariant(
    "pending-append-unchanged",
    "An append that got no answer is sent again with the same producer headers, body and close "
    "flag, so that the server can tell that it is a repeat",
    cite(GOLEM_SECTION, document=GOLEM_CLIENT),
    needs=("producer",),
    is_occasional=True,
    harm="repeated-effect",
)
HONOURS_RETRY_AFTER = Invariant(
    "honours-retry-after",
    "A client does not retry sooner than the server's Retry-After asks",
    cite(GOLEM_SECTION, document=GOLEM_CLIENT),
    is_occasional=True,
    harm="waste",
)
EVENTUALLY_DELIVERED = Invariant(
    "eventually-delivered",
    "Once the faults stop, every call ends and every reader reaches the end of its stream",
    cite("5.7, 5.8"),
    harm="stall",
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
