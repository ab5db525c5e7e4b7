"""A run as plain data: its seed, its clients' steps, and the faults that struck.

The plan is what is shrunk, saved in a failure file, and replayed.
"""

from typing import Annotated, Any

import msgspec

from wavetank.sim.faults import Fault


class Step(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A client starts this at `at_ms`, or as soon after that as its previous step has ended."""

    client: str
    at_ms: Annotated[int, msgspec.Meta(ge=0)]
    action: str
    name: str  # a letter and a number, unique in the plan: "m5"
    details: dict[str, Any] = {}

    @property
    def topic(self) -> str:
        return f"{self.action} {self.name}"


class Plan(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    seed: int
    steps: list[Step]
    faults: list[Fault]
