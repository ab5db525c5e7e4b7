"""What Golem's description adds to the rules of a stream."""

from wavetank_model.general import OWN_RULE
from wavetank_model.streams import invariants as streams
from wavetank_model.verdict import GOLEM_CLIENT, GOLEM_SERVER, Invariant, cite

_REPLAY = cite("Replay", document=GOLEM_SERVER)

OUTPUT_FOLLOWS_INPUT = Invariant(
    "output-follows-input",
    "An agent's output is its input, transformed: each item once, and all of them at a clean end",
    _REPLAY,
    needs=("copying-agent",),
    harm="wrong-result",
)
CANCEL_IS_FINAL = Invariant(
    "cancel-is-final",
    "A cancel ends each open stream (slot) of its session, nothing else cancels one, and one that "
    "has ended stays closed or cancelled, as it was",
    cite("Protocol Rules", document=GOLEM_CLIENT),
    needs=("pipe-agent",),
    is_occasional=True,
    harm="wrong-result",
)
ROUTE_RULES = Invariant(
    "route-rules",
    "The URLs of an agent's method (its route) answer as documented, and refuse what its streams, "
    "types, fork rules and limits forbid",
    cite("Operation and status reference", document=GOLEM_SERVER),
    needs=("pipe-agent",),
    is_occasional=True,
    harm="nonconformance",
)
REPLAY_REPEATS_NOTHING = Invariant(
    "replay-repeats-nothing",
    "After a crash, an agent repeats no request whose result it had recorded, sends the others "
    "again unchanged, and gets no extra retries",
    _REPLAY,
    needs=("calling-agent",),
    is_occasional=True,
    harm="repeated-effect",
)
PRODUCER_DIVERGED = Invariant(
    "producer-diverged",
    "An agent and its fork do not write with the same producer id, or the server takes the appends "
    "of one for duplicates of the other's",
    cite(streams.GOLEM_SECTION, "SHOULD", GOLEM_CLIENT),
    needs=("calling-agent",),
    harm="lost-data",
)
REPLAY_GIVES_SAME = Invariant(
    "replay-gives-same",
    "When an agent is run again from its record (its journal) after a crash, it takes the same "
    "steps and gives the same outputs",
    _REPLAY,
    harm="wrong-result",
)
ACTIONS_REPLAY_ALIKE = Invariant(
    "actions-replay-alike",
    "An action of `durably` that a crash makes run again is given the same values as before",
    _REPLAY,
    is_occasional=True,
    harm="repeated-effect",
)
HISTORY_EQUALS_STREAM = Invariant(
    "history-equals-stream",
    "A conversation that an agent fills from a stream holds exactly the messages of that stream",
    OWN_RULE,
    harm="wrong-result",
)

OWN = (
    OUTPUT_FOLLOWS_INPUT,
    CANCEL_IS_FINAL,
    ROUTE_RULES,
    REPLAY_REPEATS_NOTHING,
    PRODUCER_DIVERGED,
)
INVARIANTS = (*streams.INVARIANTS, *OWN)
