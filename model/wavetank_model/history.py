"""A *history* is what the clients of one run saw: a list of operations, as defined here."""

import math
from typing import Any, Literal

import msgspec

# `fail` certainly had no effect. `unknown` may take effect at any time after its start.
Outcome = Literal["ok", "fail", "unknown"]


class Operation(msgspec.Struct, kw_only=True, tag_field="type"):
    """One request. A retry, or an extra copy that the network makes, is another operation."""

    name: str  # how a story refers to it: "append m5"
    start: float
    end: float = math.inf
    outcome: Outcome = "unknown"

    @property
    def is_served(self) -> bool:
        """Whether the code under test did the work, and did not turn the caller away."""
        return self.outcome == "ok"


class Call(Operation, kw_only=True, tag="call"):
    """One step of a workload that keeps no history of its own."""

    client: str
    action: str = ""
    details: dict[str, Any] = {}
    result: Any = None
