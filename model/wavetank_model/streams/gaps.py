"""The reasons for which the model leaves an operation unjudged.

Each reason is a `Gap`. A check that cannot decide records one in the tally, so that the output can
say what was not checked, and why.
"""

from typing import NamedTuple

from wavetank_model.streams import invariants as rules
from wavetank_model.verdict import Invariant


class Gap(NamedTuple):
    """`why` holds no path or number, so that the counts of many runs add up.

    A gap that `hides_data` could conceal lost or invented data. Besides its own `rules`, it is
    charged to those about data that each operation would have borne on.
    """

    why: str
    rules: tuple[Invariant, ...] = ()
    hides_data: bool = False


def blind(why: str, *also: Invariant) -> Gap:
    """A gap in which the model knows neither what a stream held nor the order of its answers."""
    return Gap(why, (rules.LINEARIZABLE, *also), hides_data=True)


# It is not known which stream an operation met.
NO_CREATION = blind("the history lacks the PUT that created the stream")
UNANSWERED_PUT = blind("a PUT with no answer may have created the stream anew")
RACING_PUTS = blind("two PUTs that each created the stream overlapped")
RACING_LIVES = blind("the operation overlapped the end of one stream and the creation of the next")
CACHED_LIFE = blind("a cache may have answered with a page of an earlier stream at the path")

# It is not known what the stream held.
UNLIKE_PUTS = blind("any of several different PUTs with no answer may have created the stream")
UNKNOWN_SOURCE = blind("the fork's source is not known up to the cut", rules.FORK_ISOLATION)
UNKNOWN_TYPE = blind("the stream's PUT has no content type, or a body that does not fit it")
UNDEFINED_CONTENT = Gap(
    "the stream is a fork at an offset that its source never gave, or has no known type",
    hides_data=True,
)
ALIKE_APPENDS = blind("two appends to the stream cannot be told apart by their bodies")
AFTER_VIOLATION = blind("a violation left the stream's content in doubt")
UNPLACED_READ = Gap("the read covers offsets whose place in the stream is unknown", hides_data=True)
NEVER_READ = Gap("no read or HEAD checked any append to the stream", hides_data=True)
GONE_UNTIMED = Gap(
    "the stream is gone, and with no epoch its deadline cannot be timed",
    (rules.NO_LOST_MESSAGE,),
    hides_data=True,
)

# The protocol leaves the answer open, or the history holds no evidence either way.
UNREAD_APPEND = Gap("no later read or HEAD covered the append", (rules.NO_LOST_MESSAGE,))
FOREIGN_OFFSET = Gap(
    "the read began at an offset that the stream never gave", (rules.GAPLESS_READ,)
)
DROPPED_START = Gap("the server may have dropped the start of the stream", (rules.GAPLESS_READ,))
UNMATCHED_304 = Gap("the history lacks the page that the 304 repeats", (rules.TRUE_EOF,))
READ_AHEAD = Gap("the reader may have seen appends that had no answer", (rules.GAPLESS_READ,))
STALE_TAIL = Gap("an old answer told the reader that it was up to date", (rules.COMPLETE_CATCH_UP,))
ALREADY_GONE = Gap("the stream was gone when the read first asked", (rules.COMPLETE_CATCH_UP,))
UNSETTLED_WRITE = Gap(
    "an append with no answer may have changed this one's answer", (rules.LINEARIZABLE,)
)
UNKNOWN_PRODUCER = Gap(
    "an unknown producer that starts above zero may get any answer", (rules.IDEMPOTENT_PRODUCER,)
)
FORGOTTEN_PRODUCER = Gap(
    "the server may have forgotten the producer", (rules.IDEMPOTENT_PRODUCER, rules.EPOCH_FENCING)
)
FORK_REFUSED = Gap("no search found whether the fork had to be refused", (rules.LINEARIZABLE,))
NO_EPOCH = Gap("with no epoch, a deadline cannot be timed", (rules.EXPIRES_ON_TIME,))
ACROSS_OUTAGE = Gap("expiry is not timed across an outage", (rules.EXPIRES_ON_TIME,))
MIXED_EXPIRY = Gap("only some of the streams at the path expire", (rules.EXPIRES_ON_TIME,))
RETRY_DATE = Gap("Retry-After is not a number of seconds", (rules.HONOURS_RETRY_AFTER,))

# The answer says nothing of the stream, and its cause cannot be seen from outside.
_CAUSE = (rules.FAILS_ONLY_FOR_CAUSE,)
NOT_AUTHORIZED = Gap("the server refused access", _CAUSE)
LIMITED = Gap("the server refused for a limit of its own", _CAUSE)
MALFORMED = Gap("the server refused a request that may be malformed or unsupported", _CAUSE)
SERVER_ERROR = Gap("a fault may explain the server's error", _CAUSE)
REDIRECTED = Gap("the answer is a redirection, or is not final", _CAUSE)

# What the fast check leaves open, and a search over orders decides.
SEARCHABLE = (
    *(UNANSWERED_PUT, RACING_PUTS, RACING_LIVES, UNLIKE_PUTS, UNKNOWN_SOURCE, UNKNOWN_TYPE),
    *(ALIKE_APPENDS, UNPLACED_READ, FOREIGN_OFFSET, UNSETTLED_WRITE, MIXED_EXPIRY, MALFORMED),
)
