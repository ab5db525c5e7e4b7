"""Calling the reader, the writer or the handle of one step, and noting how each call ends."""

import asyncio
import contextlib
import traceback
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from wavetank.protocols.stream_clients.script import Call
from wavetank.protocols.stream_clients.stream import Stream
from wavetank.protocols.streams import payloads
from wavetank.protocols.streams.library import Target
from wavetank.sim.ambient import Unsupported
from wavetank_model.streams.dialogue import Dialogue, Use

_MOST_RESENDS = 3
_MOST_ITEMS = 20_000  # far more than any stream holds
_RESEND_SECONDS = 0.01


class Caller:
    def __init__(
        self, topic: str, library: Any, target: Target, stream: Stream, dialogue: Dialogue
    ) -> None:
        self._topic, self._library, self._target = topic, library, target
        self._stream, self._script, self._dialogue = stream, stream.script, dialogue
        self._appends = 0

    async def read(self, part: str) -> None:
        """`part` is the adapter's method."""
        stream, script = self._stream, self._script
        position = stream.edges[len(stream.edges) // 2] if script.start == "middle" else 0
        offset = {"start": "-1", "now": "now"}.get(script.start) or stream.offset(position)
        self._dialogue.offset = offset
        self._dialogue.starts = stream.nows if offset == "now" else [position]
        stream.expect_appends()
        arguments = (offset, script.live) if part == "reader" else (offset,)
        reader = None
        try:
            with self._use(part) as use:
                if (reader := getattr(self._library, part)(self._target, *arguments)) is None:
                    self._dialogue.uses.clear()
                    return
                if script.idle_ms:
                    await asyncio.sleep(script.idle_ms / 1000)
                await self._misuse(reader)
                use.has_ended = await self._take(reader, use)
        finally:
            if reader is not None:
                use.result = getattr(reader, "offset", None)
                with contextlib.suppress(Exception):
                    await reader.aclose()

    async def write(self) -> None:
        script, writer = self._script, None
        with self._use("writer"):
            writer = self._library.writer(self._target, script.producer, script.epoch)
        if not self._dialogue.uses[-1].has_returned:
            return
        self._dialogue.uses.clear()
        if writer is None:
            return
        for group in _overlapping(script.calls):
            calls = [call for call in group if hasattr(writer, call.method)]
            uses = await self._at_once(writer, calls)
            if not all(use.has_returned for use in uses) and not await self._resend(writer, uses):
                return

    async def manage(self) -> None:
        self._stream.exists = False
        handle = self._library.handle(self._target)
        for call in self._script.calls:
            if not hasattr(handle, call.method):
                continue
            if call.method == "head" and self._script.closes_apart:
                self._stream.closed = self._stream.exists
            with self._use(call.method) as use:
                use.may_fail = call.method == "delete" and not use.before.exists
                if call.method == "create":
                    values, use.ttl = self._values("c1", call), call.ttl
                    use.items = list(values)
                    await handle.create(values, call.ttl)
                else:
                    use.result = await getattr(handle, call.method)()
            if not use.has_returned:  # its request may still land
                return

    async def _take(self, reader: Any, use: Use) -> bool:
        """Whether the reader ended by itself."""
        count = 0
        async for item in reader:
            if isinstance(item, bytes | bytearray) and not self._target.is_json:
                use.items += item
            else:
                use.items.append(item)
            count += 1
            if count in (self._script.stop_after, _MOST_ITEMS):
                return False
        return True

    async def _misuse(self, reader: Any) -> None:
        if self._script.misuse == "iterate-twice":
            aiter(reader)
        elif self._script.misuse == "two-tasks":
            pulls = anext(reader), anext(reader)
            for outcome in await asyncio.gather(*pulls, return_exceptions=True):
                if isinstance(outcome, Exception) and not isinstance(outcome, StopAsyncIteration):
                    raise outcome

    async def _at_once(self, writer: Any, calls: list[Call]) -> list[Use]:
        uses, before = self._dialogue.uses, len(self._dialogue.uses)
        async with asyncio.TaskGroup() as group:
            for call in calls:
                if call.overlap_ms:
                    await asyncio.sleep(call.overlap_ms / 1000)
                group.create_task(self._call(writer, call, len(calls) == 1))
        return uses[before:]

    async def _call(self, writer: Any, call: Call, is_alone: bool) -> None:
        method: Callable[[], Awaitable[object]] = getattr(writer, call.method)
        was_closed = any(each.closes for each in self._dialogue.uses)
        with self._use(call.method) as use:
            use.is_alone, use.may_fail = is_alone, was_closed
            use.closes = call.close or call.method == "close_stream"
            if call.method == "append":
                self._appends += 1
                values = self._values(f"a{self._appends}", call)
                use.items = list(values)
                method = partial(writer.append, values, close=call.close)
            await method()

    async def _resend(self, writer: Any, uses: list[Use]) -> bool:
        """Whether the writer may go on. Only a lone call says which append is pending."""
        requests = self._dialogue.requests
        for _ in range(_MOST_RESENDS if hasattr(writer, "retry_pending") else 0):
            status = requests[-1].status if requests else 400
            if self._script.drill or (status and status < 500 and status != 429):
                return False
            await asyncio.sleep(_RESEND_SECONDS)
            with self._use("retry_pending") as use:
                use.is_alone = False  # it may first wait for an earlier Retry-After
                if len(uses) == 1:
                    use.items, use.closes = uses[0].items, uses[0].closes
                await writer.retry_pending()
            if use.has_returned:
                return len(uses) == 1
        return False

    def _values(self, name: str, call: Call) -> Any:
        details = {"flavour": call.flavour, "count": call.count}
        values = payloads.values(self._script.kind, name, details)
        return values if call.count else values[:0]

    @contextlib.contextmanager
    def _use(self, method: str) -> Iterator[Use]:
        stream, state = self._stream, self._stream.state()
        use = Use(name=self._topic, method=method, start=stream.now(), before=state, after=state)
        self._dialogue.uses.append(use)
        use.has_ended = True
        try:
            yield use
        except Unsupported:
            raise
        except Exception as error:
            use.kind = str(getattr(error, "kind", ""))
            use.error = "".join(traceback.format_exception_only(error)).strip()
        except BaseException:
            use.has_ended, use.is_stuck = False, True
            raise
        finally:
            use.end, use.after = stream.now(), stream.state()


def _overlapping(calls: tuple[Call, ...]) -> list[list[Call]]:
    groups: list[list[Call]] = []
    for call in calls:
        if call.overlap_ms is None or not groups:
            groups.append([])
        groups[-1].append(call)
    return groups
