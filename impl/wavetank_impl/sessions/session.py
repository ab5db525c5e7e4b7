"""One invocation: its journal, and the state of its slots."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from wavetank_impl.asgi import Refusal
from wavetank_impl.sessions import journal
from wavetank_impl.sessions.declare import Method, SlotSpec
from wavetank_impl.sessions.journal import Began, Changed, Ending, Entry, Finished
from wavetank_impl.streams import wire
from wavetank_impl.streams.frames import UnusableLog
from wavetank_impl.streams.records import Appended, Expiry
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream

OTHER_SLOTS = "this session was stored by a method with other slots"


class Address(NamedTuple):
    method: Method
    base: str
    variables: dict[str, str]
    fork: str | None
    id: str | None
    slot: str | None

    @property
    def session_path(self) -> str:
        fork = f"/forks/{self.fork}" if self.fork else ""
        return f"{self.base}{fork}/invocations/{self.id}"


@dataclass(eq=False)
class SlotState:
    """A deleted slot keeps its data, since a replay needs it."""

    session: "Session"
    spec: SlotSpec
    stream: Stream
    ending: Ending | None = None
    deleted: bool = False
    admits_at: float = -math.inf  # its next append

    @property
    def is_open(self) -> bool:
        return not self.ending and not self.deleted


class Session:
    """One invocation of a method, with its journal and its slots.

    The journal is closed once the session has finished, so that a start need not `load` it.
    """

    least_refresh = 0.1  # of the TTL

    began: Began

    def __init__(self, store: Store, address: Address) -> None:
        self.store = store
        self.address = address
        self.path = address.session_path
        self.log = store.by_path[self.path]
        self.slots = {
            name: SlotState(self, spec, store.by_path[f"{self.path}/streams/{name}"])
            for name, spec in address.method.slots.items()
        }
        self.finished = self.log.closed
        self.length = 0  # in entries, and 0 until it is loaded
        self.on_entry: Callable[[], None] = lambda: None

    def load(self) -> "Session":
        """Reads the journal, unless it has done so. It raises a `Refusal` if that fails."""
        if self.length:
            return self
        entries, tails, length = self.entries(), dict.fromkeys(self.slots, 0), 1
        began = next(entries, None)
        if began and not (isinstance(began, Began) and began.format == journal.FORMAT):
            raise UnusableLog(f"the journal of {self.path} is not in format {journal.FORMAT}")
        for entry in entries:
            length += 1
            if isinstance(entry, Changed):
                if entry.slot not in tails:
                    raise Refusal(409, OTHER_SLOTS)
                tails[entry.slot] = entry.tail
            self._note(entry)
        has_all_data = all(slot.stream.tail == tails[name] for name, slot in self.slots.items())
        if not isinstance(began, Began) or not has_all_data:
            raise Refusal(500, "a salvage kept only part of this session, so it cannot go on")
        self.began, self.length = began, length
        return self

    @classmethod
    def create(cls, store: Store, address: Address, began: Began, expiry: Expiry) -> "Session":
        log = store.create(address.session_path, journal.CONTENT_TYPE, expiry)
        store.commit(Appended(log.id, journal.encode(began)))
        for name, spec in address.method.slots.items():
            store.create(f"{address.session_path}/streams/{name}", spec.content_type)
        return cls(store, address).load()

    def refresh(self) -> None:
        """Starts a TTL again, unless that would move the deadline by too little to be worth it."""
        ttl, left = self.log.created.expiry.ttl, self.log.seconds_left()
        if ttl and left is not None and ttl - left >= self.least_refresh * ttl:
            self.log.touch()

    def entries(self, position: int = 0) -> Iterator[Entry]:
        return (entry for entry, _ in self.entries_with_ends(position))

    def entries_with_ends(self, position: int = 0) -> Iterator[tuple[Entry, int]]:
        """Yields each entry of the journal from `position` on, with the position after it."""
        while chunk := self.log.chunk_at(position):
            position += len(chunk)
            yield journal.decode(chunk), position

    def add(self, entry: Entry, change: Appended | None = None) -> None:
        """The entry and the change to its slot are one commit."""
        self.store.commit(Appended(self.log.id, journal.encode(entry), isinstance(entry, Finished)))
        self.length += 1
        self._note(entry)
        if change:
            self.store.commit(change)
        self.on_entry()

    def write(self, slot: SlotState, record: Appended, operation: int | None = None) -> None:
        tail = slot.stream.tail + len(record.data)
        ending: Ending | None = "closed" if record.closes else None
        self.add(Changed(time.time(), slot.spec.name, tail, ending, False, operation), record)

    def cancel(self, slot: SlotState, operation: int | None = None) -> None:
        entry = Changed(
            time.time(), slot.spec.name, slot.stream.tail, "cancelled", False, operation
        )
        self.add(entry, Appended(slot.stream.id, b"", closes=True))

    def cancel_all(self) -> None:
        """Cancels each slot that is still open. One that has ended keeps its outcome."""
        for slot in self.slots.values():
            if slot.is_open:
                self.cancel(slot)

    def tombstone(self, slot: SlotState) -> None:
        entry = Changed(time.time(), slot.spec.name, slot.stream.tail, slot.ending, deleted=True)
        self.add(entry, Appended(slot.stream.id, b""))

    def manifest(self) -> dict[str, Any]:
        fork = self.began.fork
        return {
            "session": self.address.id,
            "streams": [
                {
                    "name": name,
                    "contentType": slot.spec.content_type,
                    "nextOffset": wire.offset(slot.stream.tail),
                    "closed": slot.ending is not None,
                    "cancelled": slot.ending == "cancelled",
                    "deleted": slot.deleted,
                }
                for name, slot in self.slots.items()
            ],
            "closed": not any(slot.is_open for slot in self.slots.values()),
            "fork": fork
            and {
                "sourcePath": fork.source_path,
                "forkOffset": wire.offset(fork.position),
                "subOffset": fork.sub_offset,
            },
        }

    def _note(self, entry: Entry) -> None:
        if isinstance(entry, Changed):
            slot = self.slots[entry.slot]
            slot.ending, slot.deleted = entry.ending, entry.deleted
        self.finished |= isinstance(entry, Finished)
