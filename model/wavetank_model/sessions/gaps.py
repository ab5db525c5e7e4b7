"""The reasons that sessions add for leaving an operation unjudged."""

from wavetank_model.sessions.invariants import CANCEL_IS_FINAL, OUTPUT_FOLLOWS_INPUT, ROUTE_RULES
from wavetank_model.streams import invariants as streams
from wavetank_model.streams.gaps import Gap, blind

EXPIRING = blind(
    "the session may expire, so its slots may have had several lives", OUTPUT_FOLLOWS_INPUT
)
STREAM_OFF_ROUTE = blind("the stream is not a slot of the route")
UNKNOWN_SLOT = Gap("the content of the input or the output is not known", (OUTPUT_FOLLOWS_INPUT,))
UNKNOWN_ORIGIN = Gap("the input that the fork inherited is not known", (streams.FORK_ISOLATION,))
EXPIRING_FORK = Gap("a fork may have inherited any expiry", (streams.EXPIRES_ON_TIME,))
RENEWED_BUDGET = Gap("a restart or an expiry may have renewed the rate limit", (ROUTE_RULES,))
UNREADABLE_MANIFEST = Gap("the session's manifest cannot be read", (CANCEL_IS_FINAL,))
OFF_ROUTE = Gap("the URL is not a session or a slot of the route", (ROUTE_RULES,))
