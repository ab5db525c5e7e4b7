"""What Golem's description adds to the rules of a stream."""

from wavetank_model.streams import invariants as streams
from wavetank_model.verdict import Invariant

OUTPUT_FOLLOWS_INPUT = Invariant(
    "output-follows-input",
    "An agent's output is its input, transformed: each item once, and all of them at a clean end",
    "Golem's replay (MUST)",
    needs=("copying-agent",),
)
CANCEL_IS_FINAL = Invariant(
    "cancel-is-final",
    "A cancel ends every open slot, nothing else cancels one, and a slot keeps its outcome",
    "Golem's cancellation (MUST)",
    needs=("pipe-agent",),
    is_occasional=True,
)
ROUTE_RULES = Invariant(
    "route-rules",
    "A route refuses what its slots, types and fork rules forbid, and what exceeds its limits",
    "Golem's routes (MUST)",
    needs=("pipe-agent",),
    is_occasional=True,
)
REPLAY_REPEATS_NOTHING = Invariant(
    "replay-repeats-nothing",
    "Recovery repeats no request whose result was journaled, resends the others unchanged, "
    "and resets no retry budget",
    "Golem's replay (MUST)",
    needs=("calling-agent",),
    is_occasional=True,
)
PRODUCER_DIVERGED = Invariant(
    "producer-diverged",
    "No writer is acknowledged a sequence above its own, as when two branches share a producer",
    "Golem's forks (SHOULD)",
    needs=("calling-agent",),
)
REPLAY_GIVES_SAME = Invariant(
    "replay-gives-same",
    "A replay of an agent takes the steps in its journal, and gives the outputs that were served",
    "Golem's replay (MUST)",
)
ACTIONS_REPLAY_ALIKE = Invariant(
    "actions-replay-alike",
    "An action that a crash makes run again is given the same values as before",
    "Golem's replay (MUST)",
    is_occasional=True,
)
HISTORY_EQUALS_STREAM = Invariant(
    "history-equals-stream",
    "A conversation that a durable reader fills from a stream is exactly that stream",
    "Both protocols (MUST)",
)

OWN = (
    OUTPUT_FOLLOWS_INPUT,
    CANCEL_IS_FINAL,
    ROUTE_RULES,
    REPLAY_REPEATS_NOTHING,
    PRODUCER_DIVERGED,
)
INVARIANTS = (*streams.INVARIANTS, *OWN)
