"""The queue of messages that the server has sent to one attempt, and the SDK has yet to read."""

import asyncio
from collections import deque
from typing import Any

Message = dict[str, Any]


class Inbox:
    """The `receive` of an ASGI request, which can also serve as the SDK's `ReceiveChannel`.

    That channel has a task that copies each message from `receive` to a queue, where the end of a
    `run` is announced too. An inbox is such a queue already, and the task would cost a tenth of a
    simulated run. Behind middleware that wraps `receive`, the SDK still uses its own channel.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._messages: deque[Message] = deque()
        self._readers: deque[asyncio.Future[None]] = deque()
        self._is_input_closed = self.is_disconnected = False
        self._closing: asyncio.Future[None] | None = None

    def put(self, body: bytes) -> None:
        """An empty body ends the input."""
        if not body:
            self._close_input()
        self._messages.append({"type": "http.request", "body": body, "more_body": bool(body)})
        self._wake_a_reader()

    def disconnect(self) -> None:
        self.is_disconnected = True
        self._close_input()
        self._wake_a_reader()

    async def __call__(self) -> Message:
        while not self._messages:
            if self.is_disconnected:
                return {"type": "http.disconnect"}
            woken = self._loop.create_future()
            self._readers.append(woken)
            try:
                await woken
            except asyncio.CancelledError:
                if not woken.cancelled():  # it was woken first, so another must read in its place
                    self._wake_a_reader()
                raise
        return self._messages.popleft()

    async def enqueue_restate_event(self, event: Message) -> None:
        self._messages.append(event)
        self._wake_a_reader()

    async def block_until_http_input_closed(self) -> None:
        if not self._is_input_closed:
            self._closing = self._loop.create_future()
            await self._closing

    async def close(self) -> None:
        self.is_disconnected = self._is_input_closed = True

    def _close_input(self) -> None:
        self._is_input_closed = True
        if self._closing and not self._closing.done():
            self._closing.set_result(None)

    def _wake_a_reader(self) -> None:
        while self._readers:
            woken = self._readers.popleft()
            if not woken.done():
                woken.set_result(None)
                return
