"""Single demands of Golem's manual, "Exposing Durable Streams over HTTP", and of its server."""

from wavetank_model.sessions.invariants import REPLAY_GIVES_SAME, ROUTE_RULES
from wavetank_model.streams import invariants as streams
from wavetank_model.verdict import GOLEM_SERVER, Invariant, Rule


def _rule(name: str, heading: str, text: str, invariant: Invariant) -> Rule:
    return Rule(name, heading, "MUST", text, invariant, GOLEM_SERVER)


STREAM_SEQ_IS_IGNORED = _rule(
    "stream-seq-is-ignored",
    "Appending and idempotent producers",
    "A stream of a session (a slot) never reads Stream-Seq, so it refuses no append for it",
    streams.FAILS_ONLY_FOR_CAUSE,
)
LASTS_ITS_TIME = _rule(
    "lasts-its-time",
    "Expiry",
    "A session lasts until its deadline, or for its whole TTL from its creation",
    streams.NO_LOST_MESSAGE,
)
USE_REFRESHES = _rule(
    "use-refreshes",
    "Expiry",
    "A GET of a slot or an accepted POST refreshes a TTL, unless that gains under 10% of it",
    streams.EXPIRES_ON_TIME.doing("lost-data"),
)
MANIFEST_REFRESHES = _rule(
    "manifest-refreshes",
    "Expiry",
    "A GET of the manifest refreshes a TTL, unless that gains under 10% of it",
    streams.EXPIRES_ON_TIME.doing("lost-data"),
)
IDLE_EXPIRES = _rule(
    "idle-session-expires",
    "Expiry",
    "A session expires when it is due, and no HEAD, PUT or output puts that off",
    streams.EXPIRES_ON_TIME,
)
ONLY_PUT_REVIVES = _rule(
    "only-put-revives",
    "Expiry",
    "Only a PUT creates an expired session again, and nothing creates an expired fork again",
    streams.DELETE_IS_FINAL,
)
ONE_EXPIRY = _rule(
    "one-expiry",
    "Expiry",
    "A session has one expiry, and a PUT of it or of a slot that states another gets 409",
    ROUTE_RULES,
)
LIMITS_AS_DECLARED = _rule(
    "limits-as-declared",
    "Operation and status reference",
    "A request gets 413 or 429 only if it may be above a limit of its route",
    streams.FAILS_ONLY_FOR_CAUSE,
)
STATUS_AS_LISTED = _rule(
    "status-as-listed",
    "Operation and status reference",
    "Each request gets the status that the state of its session calls for",
    ROUTE_RULES,
)
REPLY_AS_LISTED = _rule(
    "reply-as-listed",
    "Operation and status reference",
    "Each answer gives the headers, the manifest and the items that its session holds",
    ROUTE_RULES,
)
DECLARATIONS_ARE_CHECKED = _rule(
    "declarations-are-checked",
    "URL family",
    "A method is taken if its path, slots and limits make a URL family, and is refused otherwise",
    ROUTE_RULES,
)
DIVERGED_REPLAY_STOPS = _rule(
    "diverged-replay-stops",
    "Replay",
    "An agent does not go on from a replay that gave other outputs than its journal holds",
    REPLAY_GIVES_SAME,
)
