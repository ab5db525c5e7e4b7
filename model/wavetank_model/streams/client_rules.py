"""What the protocol, and Golem's description, ask of a client."""

from wavetank_model.streams.invariants import (
    ATOMIC_APPEND,
    COMPLETE_CATCH_UP,
    EVENTUALLY_DELIVERED,
    FAILS_ONLY_FOR_CAUSE,
    GAPLESS_READ,
    GOLEM_SECTION,
    HONOURS_RETRY_AFTER,
    IDEMPOTENT_PRODUCER,
    NO_LOST_MESSAGE,
    PAYLOAD_INTACT,
    PENDING_APPEND_UNCHANGED,
    TRUE_EOF,
)
from wavetank_model.verdict import GOLEM_CLIENT, Invariant, Rule, Unobservable, cite

# A breach of these two need not harm any data on the server at hand.
SOUND_REQUESTS = Invariant(
    "sound-requests",
    "A client's requests carry the offset, cursor and headers that the protocol asks for",
    cite("5.1, 5.2, 5.7, 5.8, 8, 10.1"),
    needs=("client-part",),
    harm="nonconformance",
)
GOLEM_CONTRACT = Invariant(
    "golem-contract",
    "A client that follows Golem retries, fails and refuses as Golem's does",
    cite(GOLEM_SECTION, document=GOLEM_CLIENT),
    needs=("golem",),
    harm="nonconformance",
)
TRUE_RESULTS = Invariant(
    "true-results",
    "A client's create, head and delete report what the server has done and said",
    cite("5.1, 5.4, 5.5"),
    needs=("handle",),
    harm="wrong-result",
)


def _must(name: str, section: str, invariant: Invariant, text: str) -> Rule:
    if section == "Golem":
        return Rule(name, GOLEM_SECTION, "MUST", text, invariant, GOLEM_CLIENT)
    return Rule(name, section, "MUST", text, invariant)


# The requests of a writer.
TYPE_MATCHES = _must(
    "writer-sends-the-type", "5.2", SOUND_REQUESTS, "An append has its stream's content type"
)
BODY_IS_SOUND = _must(
    "writer-sends-sound-bodies",
    "5.2, 9.1.3, 9.1.4",
    SOUND_REQUESTS,
    "An append is empty only if it closes; to a JSON stream it is valid JSON, and not `[]`",
)
STREAM_SEQ_GROWS = _must(
    "writer-raises-stream-seq",
    "5.2",
    SOUND_REQUESTS,
    "Each Stream-Seq of a writer is above its last, byte by byte",
)
CLOSES_WHEN_ASKED = _must(
    "writer-closes-only-when-asked",
    "4.1",
    SOUND_REQUESTS,
    "A writer closes its stream only when asked to, and not when it is disposed of",
)
TUPLE_IS_WHOLE = _must(
    "writer-sends-whole-tuples",
    "5.2.1",
    SOUND_REQUESTS,
    "The three producer headers come together or not at all",
)
TUPLE_IN_RANGE = _must(
    "writer-keeps-tuples-in-range",
    "5.2.1",
    SOUND_REQUESTS,
    "A producer's id is not empty, and its epoch and sequence are integers from 0 to 2^53-1",
)
STARTS_AT_ZERO = _must(
    "writer-starts-at-zero",
    "4.2, 5.2.1",
    SOUND_REQUESTS,
    "A producer starts at sequence 0 in each epoch and on each stream, a fork included",
)
NUMBERS_IN_TURN = _must(
    "writer-numbers-in-turn",
    "5.2.1",
    IDEMPOTENT_PRODUCER.doing("nonconformance"),
    "A producer's sequence grows by one with each batch",
)
RESENDS_UNCHANGED = _must(
    "writer-resends-unchanged",
    "Golem",
    PENDING_APPEND_UNCHANGED,
    "An append that got no answer is sent again with the same producer headers, body and close "
    "flag, before any other",
)

# What a writer tells its caller.
RETURNS_WHEN_WRITTEN = _must(
    "writer-returns-when-written",
    "4, 5.2",
    NO_LOST_MESSAGE,
    "An append returns only once the server has acknowledged its messages",
)
RETURNS_WHEN_CLOSED = _must(
    "writer-returns-when-closed",
    "4.1, 5.3",
    ATOMIC_APPEND,
    "A call that closes the stream returns only once the server has acknowledged the close",
)
WRITES_EACH_ONCE = _must(
    "writer-writes-each-item-once",
    "5.2.1",
    IDEMPOTENT_PRODUCER,
    "A writer puts the items of a call in the stream once, however often it must send them",
)
WRITES_AS_GIVEN = _must(
    "writer-keeps-values",
    "4, 9.1.2",
    PAYLOAD_INTACT,
    "A writer appends what it was given and nothing else, with each value as one message",
)

# Creating, looking and deleting.
TTL_IS_DECIMAL = _must(
    "client-writes-ttl-in-decimal",
    "5.1",
    SOUND_REQUESTS,
    "Stream-TTL is a decimal integer, with no sign, point, exponent or leading zero",
)
CREATES_AS_ASKED = _must(
    "client-creates-as-asked",
    "5.1",
    TRUE_RESULTS,
    "A create returns only once the stream exists, with the type, TTL and content asked for",
)
DELETES_AS_ASKED = _must(
    "client-deletes-as-asked", "5.4", TRUE_RESULTS, "A delete returns only once the stream is gone"
)
REPORTS_HEAD = _must(
    "client-reports-metadata",
    "5.5",
    TRUE_RESULTS,
    "A head gives the stream's existence, tail and closure as the server stated them",
)

# The requests of a reader.
LIVE_HAS_OFFSET = _must(
    "reader-gives-an-offset", "5.7, 5.8", SOUND_REQUESTS, "A live read has an offset"
)
RECONNECTS_AT_LAST = _must(
    "reader-reconnects-at-the-last-offset",
    "5.8",
    SOUND_REQUESTS,
    "After an event stream, a reader goes on from the last streamNextOffset",
)
STOPS_WHEN_CLOSED = _must(
    "reader-stops-when-closed",
    "5.8",
    SOUND_REQUESTS,
    "A reader does not connect again after streamClosed",
)
OFFSETS_ARE_OPAQUE = _must(
    "reader-keeps-offsets-opaque",
    "8",
    SOUND_REQUESTS,
    "A reader does not interpret, construct or change an offset",
)
OFFSETS_ARE_ENCODED = _must(
    "reader-encodes-offsets", "8", SOUND_REQUESTS, "An offset in a query is URL-encoded"
)
USES_NEXT_OFFSET = _must(
    "reader-uses-the-next-offset",
    "8",
    SOUND_REQUESTS,
    "A reader goes on from Stream-Next-Offset, so it asks for `now` only once",
)
ECHOES_CURSOR = _must(
    "reader-echoes-the-cursor",
    "10.1",
    SOUND_REQUESTS,
    "A live read carries the cursor of the live answer before it",
)

# What a reader gives its caller.
TAKES_LEGAL_ANSWERS = _must(
    "client-takes-legal-answers",
    "5",
    FAILS_ONLY_FOR_CAUSE,
    "A client takes every form of answer, page and event that the protocol allows",
)
NEEDS_NO_LAST_CURSOR = _must(
    "reader-needs-no-cursor-when-closed",
    "5.6 to 5.8",
    FAILS_ONLY_FOR_CAUSE,
    "A reader tolerates an answer with no cursor when that says closed",
)
READS_EVERY_PAGE = _must(
    "reader-takes-every-page",
    "5.6",
    COMPLETE_CATCH_UP,
    "A catch-up read goes on until an answer says that it is up to date",
)
ENDS_WHEN_CLOSED = _must(
    "reader-ends-only-when-closed",
    "5.7",
    TRUE_EOF,
    "A reader ends cleanly only when told that the stream is closed, and after all of its data",
)
ONLY_TRUE_CLOSES = _must(
    "reader-takes-only-true-for-closed",
    "4.1",
    TRUE_EOF,
    "A Stream-Closed with any value but `true` counts as absent",
)
DECODES_BASE64 = _must(
    "reader-decodes-base64",
    "5.8",
    PAYLOAD_INTACT,
    "A reader decodes data events when stream-sse-data-encoding says base64",
)
JOINS_BASE64 = _must(
    "reader-joins-base64",
    "5.8",
    FAILS_ONLY_FOR_CAUSE,
    "A reader joins the lines of a data event, without their breaks, before it decodes base64",
)
KEEPS_VALUES = _must(
    "reader-keeps-values", "5.8, 9.1", PAYLOAD_INTACT, "A reader gives each item as it was sent"
)
GIVES_EACH_ONCE = _must(
    "reader-gives-each-item-once",
    "5.8, 8",
    GAPLESS_READ,
    "A reader gives the items after its offset, each once and in order",
)
DRAINS_FIRST = _must(
    "reader-drains-before-its-checkpoint",
    "Golem",
    GAPLESS_READ,
    "The offset from which a reader would resume (its checkpoint) moves "
    "only past items that it has given",
)

# Every client.
CALLS_END = _must(
    "client-ends-its-calls",
    "5.2, 5.7, 5.8",
    EVENTUALLY_DELIVERED,
    "With no fault left, a call ends, and so does a reader whose stream is closed or gone",
)
WAITS_AS_ASKED = _must(
    "client-honours-retry-after",
    "Golem",
    HONOURS_RETRY_AFTER,
    "No retry comes sooner than Retry-After asks",
)

# For an adapter that sets `follows_golem`.
ERROR_KINDS = _must(
    "golem-error-kinds", "Golem", GOLEM_CONTRACT, "An error has the kind that its cause has"
)
RETRIES = _must(
    "golem-retries",
    "Golem",
    GOLEM_CONTRACT,
    "A timeout, a broken connection, a 429 and a 5xx are retried up to the limit, and nothing else",
)
BACKOFF = _must(
    "golem-backoff",
    "Golem",
    GOLEM_CONTRACT,
    "The pause before a retry doubles from 100 ms up to its cap, or is Retry-After if that is more",
)
TIMEOUTS = _must(
    "golem-timeouts",
    "Golem",
    GOLEM_CONTRACT,
    "A request is given up at its timeout, and a reader at its deadline",
)
IDLE_DELAY = _must(
    "golem-idle-delay",
    "Golem",
    GOLEM_CONTRACT,
    "A reader waits 100 ms after a long-poll that brought nothing, and not after data",
)
SAFE_URLS = _must(
    "golem-urls",
    "Golem",
    GOLEM_CONTRACT,
    "A URL needs HTTPS unless its host is local (as in section 12.11 of the protocol), holds no "
    "credentials, and is used as given",
)
SECRETS = _must(
    "golem-secrets",
    "Golem",
    GOLEM_CONTRACT,
    "A token is sent as a bearer with each request, and no error shows it",
)
SIZE_LIMITS = _must(
    "golem-size-limits",
    "Golem",
    GOLEM_CONTRACT,
    "A batch above the limit is refused, and one at the limit is not",
)
MODE_MATCHES = _must(
    "golem-mode-matches-type",
    "Golem",
    GOLEM_CONTRACT,
    "A reader of JSON takes only application/json, a reader of bytes only other types, "
    "and neither takes a change of type",
)
CHECKS_ANSWERS = _must(
    "golem-checks-answers",
    "Golem",
    GOLEM_CONTRACT,
    "A malformed answer, or one that acknowledges another epoch or sequence number, is an error",
)
REFUSES_MISUSE = _must(
    "golem-refuses-misuse",
    "Golem",
    GOLEM_CONTRACT,
    "A call that cannot be right is refused before anything is sent, and no other is",
)
ONE_AT_A_TIME = _must(
    "golem-one-at-a-time",
    "Golem",
    GOLEM_CONTRACT,
    "A writer has one request under way at a time",
)

# What no check can judge.
FORK_HAS_THE_TYPE = Unobservable(
    "4.2",
    "A client gives a fork its source's content type, or none",
    "The application chooses that type, and a library only passes it on.",
)
FORK_OFFSET_IS_KNOWN = Unobservable(
    "8",
    "Stream-Fork-Offset is an offset that the server has returned",
    "The application chooses that offset, and a library only passes it on.",
)
OFFSETS_ARE_KEPT = Unobservable(
    "8",
    "A client should persist its offset, to resume after a restart",
    "The application stores it. `reader-drains-before-its-checkpoint` judges what it is given.",
)
