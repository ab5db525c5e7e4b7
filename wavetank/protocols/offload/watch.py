"""Following every write to state and to the archive, for the checks and the marks.

Clients see only answers. A `Watch` hears each change inside the simulated Restate and its archive,
and passes it to the model, which follows where each message is stored.
"""

from posixpath import dirname

from wavetank.protocols.offload.system import OffloadSystem
from wavetank.systems.restate.archive import Changes
from wavetank.systems.restate.invocation import Slot
from wavetank_model.check import Judgement
from wavetank_model.offload.ledger import Ledger
from wavetank_model.offload.published import META_KEY, Conversation, Meta
from wavetank_model.offload.writes import Writes
from wavetank_model.verdict import quote


class Watch:
    """`published` are the conversations whose state is known to have the published layout."""

    def __init__(self, system: OffloadSystem, published: tuple[str, ...] = ()) -> None:
        self.ledger = Ledger()
        self.writes: Writes | None = None  # counted only once this is set
        self.judgement = Judgement()
        self.conversations = {key: Conversation(key, self.judgement) for key in published}
        self.levels: list[tuple[float, int, int]] = []  # time, hot messages, reclaimed messages
        self._system, self._world = system, system.world
        system.server.on_state = self._state_changed
        system.archive.on_change = self._files_changed

    def describe(self, key: str) -> str:
        conversation = self.conversations[key]
        meta = conversation.meta
        files = self.ledger.files_holding(set(conversation.stored_messages()))
        return (
            f"{quote(key)}: {meta.message_sequence} messages, head {meta.head_segment}, "
            f"tail {meta.tail_segment}, {len(files)} files"
        ) + (f" in {dirname(files[0])}" if files else "")

    def _state_changed(self, slot: Slot, value: bytes | None) -> None:
        time, ledger = self._world.stamp(), self.ledger
        events = self._world.events
        by = events[-1].topic if events else ""  # the server has just recorded this write
        if left := ledger.state_changed(slot, value):
            self._system.archive.look()
            ledger.reclaim(time, left, by)
        self.levels.append((time, len(ledger.hot), len(ledger.reclaimed)))
        conversation = self.conversations.get(slot.key)
        if conversation and slot.service == self._system.conversation.name:
            before = conversation.meta
            conversation.state_changed(time, slot.name, value, by)
            if slot.name == META_KEY:
                self._mark(before, conversation.meta)

    def _mark(self, before: Meta, after: Meta) -> None:
        if before.offload and after.head_segment == before.head_segment:
            self._world.marks.add("append-during-offload")
        elif before.offload and after.head_segment > before.head_segment + 1:
            self._world.marks.add("backlog-committed")

    def _files_changed(self, changed: Changes, writer: str | None) -> None:
        time = self._world.stamp()
        self.ledger.files_changed(time, changed, writer)
        if self.writes:
            self.writes.files_changed(time, changed, writer)
        if writer is not None:
            for conversation in self.conversations.values():
                conversation.files_changed(time, changed, writer)
