"""What a method is declared to be, and what a session of it holds."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

JSON = "application/json"

Policy = tuple[str | None, str | None]  # Stream-TTL and Stream-Expires-At
NO_EXPIRY: Policy = None, None


class Flow(NamedTuple):
    """All that has passed through a slot. On a slot of bytes, each item is a chunk."""

    items: list[Any]
    ending: str = ""  # "closed" or "cancelled"


class SlotRule(NamedTuple):
    is_input: bool
    content_type: str = JSON
    fits: Callable[[Any], bool] = lambda item: True


class Endpoint(NamedTuple):
    """`behaviour` maps arguments and inputs to all that the agent would give, by output.

    Its result under the name "" says whether a method with no output has returned.
    """

    base: str
    slots: Mapping[str, SlotRule]
    behaviour: Callable[[dict[str, Any], dict[str, Flow]], dict[str, Flow]]
    in_path: Mapping[str, Any] = {}  # the arguments that `base` holds
    in_query: Mapping[str, str] = {}  # key: parameter
    types: Mapping[str, type] = {}  # of the other arguments
    defaults: Mapping[str, Any] = {}
    takes_writes: bool = True
    takes_slot_deletes: bool = True
    takes_cancels: bool = True

    @property
    def is_bound_by_url(self) -> bool:
        return set(self.types) <= set(self.in_query.values())


class Limits(NamedTuple):
    body_bytes: int
    messages: int
    forks: int
    fork_bytes: int


@dataclass
class Slot:
    items: list[Any] = field(default_factory=list)
    ending: str = ""
    is_deleted: bool = False

    @property
    def is_open(self) -> bool:
        return not (self.ending or self.is_deleted)


class Moment(NamedTuple):
    """The slots just after a client changed them, and their lengths once the agent had answered."""

    slots: dict[str, Slot]
    lengths: dict[str, int]


class Origin(NamedTuple):
    """How a fork was asked for."""

    source: str
    position: int | None
    sub_offset: int
    body: bytes
    closes: bool
    policy: Policy


@dataclass
class Session:
    endpoint: Endpoint
    arguments: dict[str, Any]
    policy: Policy
    origin: Origin | None = None
    source_offsets: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.slots = {name: Slot() for name in self.endpoint.slots}
        self.past: list[Moment] = []
        self.producers: set[tuple[str, str]] = set()  # by slot and id; each sends one append
        # By slot: the number of items before each offset that the server has given.
        self.offsets: dict[str, dict[str, int]] = {name: {"-1": 0} for name in self.slots}

    def append(self, name: str, items: list[Any], closes: bool) -> None:
        slot = self.slots[name]
        slot.items = slot.items + items
        slot.ending = "closed" if closes else ""

    def cancel(self) -> None:
        for slot in self.slots.values():
            if slot.is_open:
                slot.ending = "cancelled"

    def note_moment(self) -> None:
        self.past.append(Moment(copied(self.slots), self._lengths()))

    def let_agent_run(self) -> None:
        """Brings the outputs to where the agent comes to rest, given its inputs so far.

        Once nobody can get its items, an output's generator is closed at its next one.
        """
        self.note_moment()
        inputs = {
            name: Flow(slot.items, slot.ending or ("cancelled" if slot.is_deleted else ""))
            for name, slot in self.slots.items()
            if self.endpoint.slots[name].is_input
        }
        has_returned = True
        for name, flow in self.endpoint.behaviour(self.arguments, inputs).items():
            slot = self.slots.get(name, Slot())
            if slot.is_open:
                slot.items, slot.ending = flow
            has_returned &= bool(flow.ending) or len(flow.items) > len(slot.items)
        if has_returned:
            self.cancel()
        self.past[-1].lengths.update(self._lengths())

    def past_until(self, name: str, length: int) -> list[Moment]:
        """Returns the moments up to and including the one that took a slot to this length."""
        if not length:
            return []
        for count, moment in enumerate(self.past, 1):
            if moment.lengths[name] >= length:
                return self.past[:count]
        return []

    def _lengths(self) -> dict[str, int]:
        return {name: len(slot.items) for name, slot in self.slots.items()}


def copied(slots: Mapping[str, Slot]) -> dict[str, Slot]:
    return {name: copy(slot) for name, slot in slots.items()}
