"""Calling a method: its inputs come from the journal, and its outputs go to it."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from wavetank_impl.asgi import Refusal
from wavetank_impl.sessions.declare import RESULT
from wavetank_impl.sessions.execution import Execution
from wavetank_impl.sessions.journal import Changed, Completed, Ending
from wavetank_impl.sessions.replay import Output
from wavetank_impl.sessions.session import SlotState
from wavetank_impl.streams import DurableStreamError, Secret
from wavetank_impl.streams.payloads import as_array
from wavetank_impl.streams.records import Appended

# An agent that never waits gets this far ahead of the disk, and no further.
_ITEMS_BETWEEN_SYNCS = 64


class Invocation:
    def __init__(self, execution: Execution, secrets: Mapping[str, Secret]) -> None:
        self._execution = execution
        self._session = execution.session
        self._secrets = secrets
        self._changes: dict[str, asyncio.Queue[Changed]] = {
            name: asyncio.Queue()
            for name, slot in self._session.slots.items()
            if slot.spec.is_input
        }
        execution.on_input = self._hear

    async def run(self) -> None:
        session, method = self._session, self._session.address.method
        given = msgspec.json.decode(session.began.arguments, type=method.arguments)
        arguments = msgspec.structs.asdict(given) | {n: self._secrets[n] for n in method.secrets}
        outputs = {}
        for slot in session.slots.values():
            if slot.spec.is_input:
                arguments[slot.spec.key] = self.items(slot)
            else:
                outputs[slot.spec.key] = slot
        result = method.function(**arguments)
        if inspect.isawaitable(result):
            result = await result
        if method.returns == "scalar":
            await self._emit(outputs[RESULT], self._encode(outputs[RESULT], result), "closed")
        elif method.returns == "stream":
            await self._pump(outputs[RESULT], result)
        elif method.returns == "record":
            await asyncio.gather(*(self._pump(s, getattr(result, k)) for k, s in outputs.items()))

    async def items(self, slot: SlotState) -> AsyncIterator[Any]:
        position = 0
        while True:
            change = await self._changes[slot.spec.name].get()
            if position < change.tail:
                chunk = self._read(slot, position)
                position += len(chunk)
                items = slot.spec.decode(as_array(chunk)) if slot.stream.is_json else [chunk]
                for item in items:
                    yield item
            if change.ending == "closed":
                return
            if change.ending or change.deleted:
                kind: Any = "cancelled" if change.ending else "gone"
                raise DurableStreamError(kind, f"the input {slot.spec.name} did not end cleanly")

    def _read(self, slot: SlotState, position: int) -> bytes:
        try:
            return slot.stream.chunk_at(position)
        except Refusal as refusal:
            self._execution.interrupt(refusal)
            raise asyncio.CancelledError from None

    def _hear(self, change: Changed) -> None:
        if change.slot in self._changes:
            self._changes[change.slot].put_nowait(change)

    async def _pump(self, slot: SlotState, items: Any) -> None:
        """Once nobody can get its items, a generator is closed where it yields, and no sooner."""
        try:
            async for item in items:
                data = self._encode(slot, item)
                if data and not await self._emit(slot, data, None):
                    if hasattr(items, "aclose"):
                        await items.aclose()
                    return
        except Exception as error:
            if not self._execution.is_replaying:
                self._execution.report_failure(error)
            await self._emit(slot, b"", "cancelled")
        else:
            await self._emit(slot, b"", "closed")

    def _encode(self, slot: SlotState, item: Any) -> bytes:
        if not slot.stream.is_json:
            return memoryview(item).tobytes()
        data = msgspec.json.encode(item)
        slot.spec.decode(as_array(data))  # raises if the item is not of the slot's type
        return data

    async def _emit(self, slot: SlotState, data: bytes, ending: Ending | None) -> bool:
        """Returns whether the slot was still open."""
        execution, session, label = self._execution, self._session, f"emit {slot.spec.name}"

        def commit(number: int) -> None:
            if not slot.is_open:
                session.add(Completed(time.time(), number, label, b""))
            elif ending == "cancelled":
                session.cancel(slot, number)
            else:
                session.write(slot, Appended(slot.stream.id, data, bool(ending)), number)

        async def perform(number: int) -> Callable[[], None]:
            if (len(slot.stream.chunks) + 1) % _ITEMS_BETWEEN_SYNCS == 0:
                await execution.persist(partial(session.store.synced, slot.stream))
            return partial(commit, number)

        return isinstance(await execution.operate(label, perform, Output(data, ending)), Changed)
