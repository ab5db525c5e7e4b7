"""What clients saw."""

import math
from typing import Literal

import msgspec

# `fail` certainly had no effect. `unknown` may take effect at any time after its start.
Outcome = Literal["ok", "fail", "unknown"]


class Operation(msgspec.Struct, kw_only=True, tag_field="action"):
    """One request. A retry, or an extra copy that the network makes, is another operation."""

    name: str  # how a story refers to it: "append m5"
    start: float
    end: float = math.inf
    outcome: Outcome = "unknown"
