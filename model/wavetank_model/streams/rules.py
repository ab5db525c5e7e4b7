"""What PROTOCOL.md demands of a server, in its sections 4, 5 and 8 to 10.

A rule is a MUST if the text says so, or states it as how the protocol works, as its lists of
statuses do. A SHOULD is here only if its breach can lose or repeat data.
"""

from wavetank_model.streams import invariants
from wavetank_model.verdict import Rule, Unobservable

# The stream, and its close.
DURABLE = Rule(
    "durable",
    "4",
    "MUST",
    "Acknowledged data stays until its stream is deleted or expires",
    invariants.NO_LOST_MESSAGE,
)
SAME_BYTES = Rule(
    "same-bytes",
    "4, 8",
    "MUST",
    "An offset names one place, and the data there never changes",
    invariants.STABLE_OFFSETS,
)
AS_WRITTEN = Rule(
    "as-written",
    "4, 5.8, 9.1",
    "MUST",
    "A read gives the bytes that were written, and on a JSON stream each message whole, with "
    "one level of a batch flattened",
    invariants.PAYLOAD_INTACT,
)
ONE_ORDER = Rule(
    "one-order",
    "4",
    "MUST",
    "Each request takes effect at one moment before its answer, and a refused one never",
    invariants.LINEARIZABLE,
)
STATES_TYPE = Rule(
    "states-type",
    "4, 5.1, 5.5, 9.1.5",
    "MUST",
    "A PUT, a HEAD and a page of data state the stream's content type",
    invariants.COMPLETE_ANSWERS,
)
CLOSE_IS_FINAL = Rule(
    "close-is-final",
    "4.1, 5.2",
    "MUST",
    "A closed stream stays closed, says so at its tail, and refuses appends with 409",
    invariants.CLOSED_IS_FINAL,
)
WHOLE_APPEND = Rule(
    "whole-append",
    "4.1, 5.2",
    "MUST",
    "The body of a request and its close take effect together and whole",
    invariants.ATOMIC_APPEND,
)
TRUE_CLOSES = Rule(
    "true-closes",
    "4.1, 5.1, 5.3",
    "MUST",
    "`Stream-Closed: true`, in any case of letters, closes a stream, and the answer confirms it",
    invariants.COMPLETE_ANSWERS,
)
ONLY_TRUE_CLOSES = Rule(
    "only-true-closes",
    "4.1",
    "MUST",
    "Any other value of `Stream-Closed` counts as no header, and closes nothing",
    invariants.TRUE_EOF,
)

# Forks.
FORK_IS_PREFIX = Rule(
    "fork-is-prefix",
    "4.2, 5.7, 5.8, 8",
    "MUST",
    "A fork holds its source's data up to where it was cut, at the same offsets, "
    "and then only its own",
    invariants.FORK_ISOLATION,
)
FORK_OUTLIVES_SOURCE = Rule(
    "fork-outlives-source",
    "4.2",
    "MUST",
    "A fork lives on, even if its source is deleted or expires",
    invariants.FORK_ISOLATION.doing("lost-data"),
)
FORK_IS_CREATED = Rule(
    "fork-is-created",
    "4.2",
    "MUST",
    "A valid request for a fork creates it, with its source's content type if it states none",
    invariants.FAILS_ONLY_FOR_CAUSE,
)
FORK_TYPE = Rule(
    "fork-type",
    "4.2",
    "MUST",
    "A fork with another content type than its source's gets 409",
    invariants.REFUSES_BAD_REQUESTS,
)
FORK_NEEDS_SOURCE = Rule(
    "fork-needs-source",
    "4.2",
    "MUST",
    "A fork of a stream that does not exist gets 404, and a fork of a deleted one 409",
    invariants.DELETE_IS_FINAL,
)
FORK_WITHIN_SOURCE = Rule(
    "fork-within-source",
    "4.2, 5.1",
    "MUST",
    "A fork whose offset or sub-offset lies past its source's tail gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
FORK_OFFSET_FORM = Rule(
    "fork-offset-form",
    "4.2",
    "MUST",
    "A fork at a malformed offset gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
SUB_OFFSET_NEEDS_SOURCE = Rule(
    "sub-offset-needs-source",
    "5.1",
    "MUST",
    "A PUT with a sub-offset and no source gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
SUB_OFFSET_FORM = Rule(
    "sub-offset-form",
    "4.2",
    "MUST",
    "A sub-offset that is no whole number from 0 gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
FORK_STARTS_OPEN = Rule(
    "fork-starts-open",
    "4.2",
    "MUST",
    "A fork of a closed stream starts open",
    invariants.FORK_ISOLATION,
)
FORK_EXPIRY = Rule(
    "fork-expiry",
    "4.2",
    "MUST",
    "A fork that states no expiry takes its source's",
    invariants.EXPIRES_ON_TIME,
)
FORK_HAS_NO_PRODUCERS = Rule(
    "fork-has-no-producers",
    "4.2",
    "MUST",
    "A fork does not inherit the epochs and sequence numbers of its source's producers",
    invariants.IDEMPOTENT_PRODUCER.doing("wrong-result"),
)
FORK_HAS_NO_STREAM_SEQ = Rule(
    "fork-has-no-stream-seq",
    "4.2",
    "MUST",
    "A fork does not inherit its source's `Stream-Seq`",
    invariants.FAILS_ONLY_FOR_CAUSE,
)
SOFT_DELETE = Rule(
    "soft-delete",
    "4.2, 5.4",
    "MUST",
    "A deleted stream that has forks answers 410, and a PUT to it 409",
    invariants.FORK_ISOLATION,
)
CLEAN_UP = Rule(
    "clean-up",
    "4.2, 5.4",
    "MUST",
    "A deleted stream goes for good once its last fork is gone",
    invariants.DELETE_IS_FINAL.doing("waste"),
)

# Creation, metadata and expiry.
SAME_PUT = Rule(
    "same-put",
    "4.2, 5.1",
    "MUST",
    "A PUT that matches the stream or fork that it finds gets 200",
    invariants.FAILS_ONLY_FOR_CAUSE,
)
OTHER_PUT = Rule(
    "other-put",
    "4.2, 5.1",
    "MUST",
    "A PUT that differs in content type, expiry, source or fork offset from the stream "
    "that it finds gets 409",
    invariants.REFUSES_BAD_REQUESTS,
)
PUT_CLOSURE = Rule(
    "put-closure",
    "5.1",
    "MUST",
    "A PUT whose `Stream-Closed` differs from the stream that it finds gets 409",
    invariants.CLOSED_IS_FINAL,
)
TTL_FORM = Rule(
    "ttl-form",
    "5.1",
    "MUST",
    "A TTL with a sign, a leading zero, a point or an exponent gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
DEADLINE_FORM = Rule(
    "deadline-form",
    "5.1",
    "MUST",
    "A deadline that is no RFC 3339 time gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
TTL_WITH_DEADLINE = Rule(
    "ttl-with-deadline",
    "5.1",
    "MUST",
    "A PUT with both a TTL and a deadline is refused or taken, as the server has declared",
    invariants.REFUSES_BAD_REQUESTS,
)
TTL_SLIDES = Rule(
    "ttl-slides",
    "4, 5.1",
    "MUST",
    "A stream lasts until its deadline, or for its whole TTL after each read or write",
    invariants.EXPIRES_ON_TIME.doing("lost-data"),
)
EXPIRES = Rule(
    "expires",
    "4, 5.1",
    "MUST",
    "A stream is gone after its deadline, or its TTL with no read or write; a HEAD is neither",
    invariants.EXPIRES_ON_TIME,
)
STATES_EXPIRY = Rule(
    "states-expiry",
    "5.5",
    "MUST",
    "A TTL or a deadline that a HEAD states is the stream's",
    invariants.COMPLETE_ANSWERS,
)
STATES_OFFSET = Rule(
    "states-offset",
    "5.1 to 5.7",
    "MUST",
    "A success, and the 409 of a closed stream, carry `Stream-Next-Offset`",
    invariants.COMPLETE_ANSWERS,
)
SERVES_SOUND_REQUESTS = Rule(
    "serves-sound-requests",
    "5, 8, 9.1.3",
    "MUST",
    "A valid request, such as a read from `-1` or `now` or a PUT of `[]`, is not refused",
    invariants.FAILS_ONLY_FOR_CAUSE,
)

# Appends, producers and deletes.
APPEND_TYPE = Rule(
    "append-type",
    "5.2",
    "MUST",
    "An append with another content type than the stream's gets 409",
    invariants.REFUSES_BAD_REQUESTS,
)
APPEND_NEEDS_TYPE = Rule(
    "append-needs-type",
    "5.2",
    "MUST",
    "An append with no content type is refused",
    invariants.REFUSES_BAD_REQUESTS,
)
CLOSE_IGNORES_TYPE = Rule(
    "close-ignores-type",
    "5.2",
    "MUST",
    "A close with no body is not refused for its content type",
    invariants.FAILS_ONLY_FOR_CAUSE,
)
STREAM_SEQ_GROWS = Rule(
    "stream-seq-grows",
    "5.2",
    "MUST",
    "An append gets 409 exactly when its `Stream-Seq` is not above the last, compared byte by byte",
    invariants.LINEARIZABLE,
)
APPEND_NEEDS_BODY = Rule(
    "append-needs-body",
    "5.2",
    "MUST",
    "A POST with neither a body nor a close gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
APPEND_IS_TAKEN = Rule(
    "append-is-taken",
    "5.2, 5.2.1",
    "MUST",
    "A valid append to an open stream is written",
    invariants.FAILS_ONLY_FOR_CAUSE,
)
TUPLE_IS_WHOLE = Rule(
    "tuple-is-whole",
    "5.2.1",
    "MUST",
    "A request with some producer headers but not all, or with an empty id, gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
TUPLE_NUMBERS = Rule(
    "tuple-numbers",
    "5.2.1",
    "MUST",
    "An epoch or a sequence number that is no whole number from 0 to 2^53 - 1 gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
OLD_EPOCH = Rule(
    "old-epoch",
    "5.2.1",
    "MUST",
    "An append from a producer's old epoch gets 403, with the current one in `Producer-Epoch`",
    invariants.EPOCH_FENCING,
)
NEW_EPOCH = Rule(
    "new-epoch",
    "5.2.1",
    "MUST",
    "A producer's first append in a new epoch gets 400 unless its sequence number is 0",
    invariants.IDEMPOTENT_PRODUCER.doing("nonconformance"),
)
DUPLICATE = Rule(
    "duplicate",
    "5.2.1",
    "MUST",
    "An append whose producer id, epoch and sequence number were written before gets 204 and "
    "writes nothing, even if its copies race; no other append is taken for such a duplicate",
    invariants.IDEMPOTENT_PRODUCER,
)
DUPLICATE_AFTER_CRASH = Rule(
    "duplicate-after-crash",
    "5.2.1",
    "SHOULD",
    "A producer's sequence number is stored in one step with its data, so that no crash lets a "
    "retry write the data twice",
    invariants.IDEMPOTENT_PRODUCER,
)
SEQUENCE_GAP = Rule(
    "sequence-gap",
    "5.2.1",
    "MUST",
    "An append gets 409, with the sequence number expected, exactly when its producer skips one",
    invariants.IDEMPOTENT_PRODUCER.doing("wrong-result"),
)
STATES_TUPLE = Rule(
    "states-tuple",
    "5.2.1",
    "MUST",
    "The answer to a producer states its epoch and sequence number",
    invariants.COMPLETE_ANSWERS,
)
DELETE_IS_FINAL = Rule(
    "delete-is-final",
    "5.4",
    "MUST",
    "A deleted stream and its data are gone, for every method",
    invariants.DELETE_IS_FINAL,
)

# Reads.
READS_IN_ORDER = Rule(
    "reads-in-order",
    "5.6, 8",
    "MUST",
    "A read gives the data from its offset on, and from `-1` or with no offset that is all of it",
    invariants.GAPLESS_READ,
)
OFFSET_FORM_ASKED = Rule(
    "offset-form-asked",
    "5.6",
    "MUST",
    "A read from a malformed offset gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
UP_TO_DATE = Rule(
    "up-to-date",
    "5.6 to 5.8, 8",
    "MUST",
    "A read that reaches the end of the stream says that it is up to date",
    invariants.COMPLETE_ANSWERS,
)
UP_TO_DATE_ONLY_AT_TAIL = Rule(
    "up-to-date-only-at-tail",
    "5.6",
    "SHOULD",
    "A page with more data behind it does not say that it is up to date",
    invariants.UP_TO_DATE_AT_TAIL,
)
SAYS_CLOSED = Rule(
    "says-closed",
    "5.6 to 5.8, 8",
    "MUST",
    "A read that reaches the end of a closed stream says that it is closed",
    invariants.CLOSED_IS_FINAL,
)
CLOSED_ONLY_AT_END = Rule(
    "closed-only-at-end",
    "4.1, 5.6",
    "MUST",
    "A reader is told that a stream is closed only if it is, and only after all of its data",
    invariants.TRUE_EOF,
)
LIVE_NEEDS_OFFSET = Rule(
    "live-needs-offset",
    "5.7, 5.8",
    "MUST",
    "A live read with no offset gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
POLL_WAITS = Rule(
    "poll-waits",
    "5.7, 8",
    "MUST",
    "A long-poll gets 200 only with data; with none it waits, or gets 204",
    invariants.PROMPT_LIVE_READS,
)
DATA_AT_ONCE = Rule(
    "data-at-once",
    "5.7, 5.8",
    "MUST",
    "A live read gets data as soon as there is any, also what a fork inherited",
    invariants.PROMPT_LIVE_READS,
)
CLOSE_AT_ONCE = Rule(
    "close-at-once",
    "5.7, 5.8, 8",
    "MUST",
    "A live read at the end of a closed stream is told so at once",
    invariants.PROMPT_LIVE_READS,
)
EVENTS_TYPE = Rule(
    "events-type",
    "5.8",
    "MUST",
    "An event stream has the content type `text/event-stream`",
    invariants.COMPLETE_ANSWERS,
)
BASE64_HEADER = Rule(
    "base64-header",
    "5.8",
    "MUST",
    "An event stream says `base64` exactly when its stream holds neither text nor JSON",
    invariants.PAYLOAD_INTACT,
)
BASE64_FORM = Rule(
    "base64-form",
    "5.8",
    "MUST",
    "Binary data in an event stream is standard base64, with its padding",
    invariants.PAYLOAD_INTACT,
)
CONTROL_OFFSET = Rule(
    "control-offset",
    "5.8",
    "MUST",
    "A control event is a JSON object with `streamNextOffset`",
    invariants.COMPLETE_ANSWERS,
)
EVENTS_END = Rule(
    "events-end",
    "5.8",
    "MUST",
    "An event stream ends after the control event that says closed",
    invariants.PROMPT_LIVE_READS,
)

# Offsets, JSON and caches.
OFFSETS_GROW = Rule(
    "offsets-grow",
    "8",
    "MUST",
    "Later data has a greater offset, compared byte by byte",
    invariants.STABLE_OFFSETS,
)
OFFSETS_STAY_VALID = Rule(
    "offsets-stay-valid",
    "8",
    "MUST",
    "An offset that a stream gave is valid for as long as the stream lives",
    invariants.STABLE_OFFSETS,
)
OFFSET_FORM = Rule(
    "offset-form",
    "8",
    "MUST",
    "An offset holds none of `,&=?/`, and is neither `-1` nor `now`",
    invariants.STABLE_OFFSETS,
)
NOW_SKIPS_DATA = Rule(
    "now-skips-data",
    "8",
    "MUST",
    "A read from `now` starts at the tail, and gives nothing that was there before",
    invariants.GAPLESS_READ,
)
EMPTY_ARRAY = Rule(
    "empty-array",
    "9.1.3",
    "MUST",
    "A POST of `[]` to a JSON stream gets 400",
    invariants.REFUSES_BAD_REQUESTS,
)
VALID_JSON = Rule(
    "valid-json",
    "9.1.4",
    "MUST",
    "A body that is not JSON gets 400 on a JSON stream",
    invariants.REFUSES_BAD_REQUESTS,
)
ONE_ARRAY = Rule(
    "one-array",
    "8, 9.1",
    "MUST",
    "A page of a JSON stream is one array, also when it is empty or spans the cut of a fork",
    invariants.PAYLOAD_INTACT,
)
HAS_ETAG = Rule(
    "has-etag",
    "10.1",
    "MUST",
    "A page has an `ETag`, unless it was read from `now`",
    invariants.CACHES_MOVE_ON,
)
NOT_MODIFIED = Rule(
    "not-modified",
    "10.1",
    "MUST",
    "A catch-up read gets 304, with no body, exactly when its `If-None-Match` matches",
    invariants.CACHES_MOVE_ON,
)
ETAG_VARIES = Rule(
    "etag-varies",
    "10.1",
    "MUST",
    "An `ETag` changes with the data of its page, and with a close",
    invariants.CACHES_MOVE_ON,
)
HAS_CURSOR = Rule(
    "has-cursor",
    "5.7, 5.8, 10.1",
    "MUST",
    "A long-poll and a control event carry a cursor while the stream is open",
    invariants.COMPLETE_ANSWERS,
)
CURSOR_ADVANCES = Rule(
    "cursor-advances",
    "10.1",
    "MUST",
    "A cursor never goes back, and is greater than the one that the client sent",
    invariants.CACHES_MOVE_ON,
)
TAIL_NOT_CACHED = Rule(
    "tail-not-cached",
    "5.5, 8, 10.1",
    "SHOULD",
    "A HEAD, a read from `now` and the 204 of a long-poll may not be kept by a cache",
    invariants.TAIL_NOT_CACHED,
)

# The MUSTs that no client can hold a server to.
PRECEDENCE_IS_DOCUMENTED = Unobservable(
    "5.1",
    "A server that takes both a TTL and a deadline documents which wins",
    "It is about prose. The model lets either end the stream.",
)
SCOPE_IS_DOCUMENTED = Unobservable(
    "5.2",
    "A server documents the scope of `Stream-Seq`",
    "It is about prose. A server that declares its scope is held to it.",
)
SOURCE_DOES_NOT_WAKE_FORK = Unobservable(
    "5.7",
    "An append to a source does not end a long-poll on its fork",
    "A long-poll may time out at any moment. One that gives the source's data breaks `fork-"
    "is-prefix`.",
)
