"""The reasons that sessions add for leaving an operation unjudged."""

from wavetank_model.sessions.invariants import CANCEL_IS_FINAL, OUTPUT_FOLLOWS_INPUT, ROUTE_RULES
from wavetank_model.streams import invariants as streams
from wavetank_model.streams.gaps import Gap, blind

MANY_READINGS = blind(
    "there are too many ways in which the session may have expired", OUTPUT_FOLLOWS_INPUT
)
AFTER_VIOLATION = blind("a violation left it in doubt which session was there")
READ_ACROSS_LIVES = blind("the reader went on into a session that had been created again")
STREAM_OFF_ROUTE = blind("the stream is not a slot of the route")
UNKNOWN_SLOT = Gap("the content of the input or the output is not known", (OUTPUT_FOLLOWS_INPUT,))
UNKNOWN_ORIGIN = Gap("the input that the fork inherited is not known", (streams.FORK_ISOLATION,))
NO_EPOCH = Gap("with no epoch, a session's deadline cannot be timed", (streams.EXPIRES_ON_TIME,))
RENEWED_BUDGET = Gap("a restart may have renewed the rate limit", (ROUTE_RULES,))
UNREADABLE_MANIFEST = Gap("the session's manifest cannot be read", (CANCEL_IS_FINAL,))
OFF_ROUTE = Gap("the URL is not a session or a slot of the route", (ROUTE_RULES,))
