"""The writers and readers of the offload workload.

They reach the handlers through a `Deployment`, so the same clients serve the simulated Restate and
a real one.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

import msgspec

from wavetank.protocols.offload.handlers import Handlers
from wavetank.protocols.underway import Underway
from wavetank.sim.happenings import Noted
from wavetank.sim.plan import Step
from wavetank.systems.restate.ingress import Reply
from wavetank_model.offload.contract import Rebuilt, View, message_of, rebuild
from wavetank_model.offload.ledger import append_of
from wavetank_model.offload.views import Append, Read
from wavetank_model.verdict import excerpt

C = TypeVar("C", Append, Read)

_FIRST_TIMEOUT, _LONGEST_TIMEOUT = 1.0, 60.0

decode_view = msgspec.json.Decoder(View | list[Any]).decode


class Files(Protocol):
    def peek(self, path: str) -> bytes | None: ...
    def peek_names(self, directory: str) -> list[str]: ...


class Deployment(Protocol):
    handlers: Handlers

    @property
    def archive(self) -> Files: ...

    @property
    def rebuild(self) -> Callable[[Any], list[Any]] | None:
        """The handlers' own way from a view to the conversation, if they have one."""

    def request(
        self,
        handler: str,
        key: str,
        body: bytes,
        idempotency_key: str | None,
        topic: str,
        timeout: float,
    ) -> Awaitable[Reply | None]:
        """The ingress's reply, or None if there was none in time."""


class Clients:
    """Each call is retried until it gets an answer. Every try is an operation of the history."""

    def __init__(self, deployment: Deployment, underway: Underway, history: list[Any]) -> None:
        self.last_answer = b""  # of a read
        self._deployment = deployment
        self._underway, self._world = underway, underway.world
        self._history = history
        self._messages: dict[bytes, str] = {}  # by the body that carried each

    async def append(self, client: str, key: str, message: str, keyed: bool = True) -> Append:
        step, handlers = Step(client, 0, "append", message), self._deployment.handlers
        body = handlers.encode(message)
        self._messages[body] = message
        append = Append(name=step.topic, start=0, conversation=key, message=message, keyed=keyed)
        idempotency_key = message if keyed else None
        append, reply = await self._call(step, append, handlers.append, body, idempotency_key)
        # An error proves nothing: a killed or cancelled append may have written.
        if reply.status == 200:
            append.end, append.outcome = self._world.stamp(), "ok"
        self._underway.end(step, append.error or "ok")
        return append

    async def read(self, client: str, key: str, name: str) -> Read:
        step, handler = Step(client, 0, "history", name), self._deployment.handlers.history
        read = Read(name=step.topic, start=0, conversation=key)
        read, reply = await self._call(step, read, handler, b"", None)
        read.end, read.outcome, text = self._world.stamp(), "fail", read.error
        if reply.status == 200:
            self.last_answer, read.outcome = reply.body, "ok"
            (read.messages, read.problem, read.is_partial), text = self._rebuild(reply.body)
        self._underway.end(step, text)
        return read

    def note_extra_copy(self, key: str, body: bytes, keyed: bool) -> None:
        if message := self._messages.get(body):
            name, start = append_of(message), self._world.stamp()
            copy = Append(name=name, start=start, conversation=key, message=message, keyed=keyed)
            self._history.append(copy)

    async def _call(
        self, step: Step, blank: C, handler: str, body: bytes, idempotency_key: str | None
    ) -> tuple[C, Reply]:
        """Returns the try that was answered, which is a copy of `blank`, and its answer."""
        self._underway.begin(step)
        timeout = _FIRST_TIMEOUT
        while True:
            call = msgspec.structs.replace(blank, start=self._world.stamp())
            self._history.append(call)
            reply = await self._deployment.request(
                handler, call.conversation, body, idempotency_key, step.topic, timeout
            )
            if reply:
                break
            self._world.record(step.client, step.topic, Noted("no answer, retries"))
            await asyncio.sleep(timeout / 10)
            timeout = min(2 * timeout, _LONGEST_TIMEOUT)
        if reply.status != 200:
            call.error = f"{reply.status} {reply.body[:200].decode(errors='replace')}"
            call.failed_at = self._world.stamp()
        return call, reply

    def _rebuild(self, answer: bytes) -> tuple[Rebuilt, str]:
        """The conversation, and the answer in a few words."""
        deployment = self._deployment
        if deployment.rebuild:
            try:
                messages = list(map(message_of, deployment.rebuild(json.loads(answer))))
            except Exception as error:
                problem = f"`rebuild` raised {type(error).__name__}: {error}"
                return Rebuilt([], problem), "cannot be rebuilt"
            return Rebuilt(messages), excerpt(messages)
        try:
            view = decode_view(answer)
        except msgspec.DecodeError as error:
            return Rebuilt([], f"the answer is not a view: {error}"), "not a view"
        if isinstance(view, list):
            messages = list(map(message_of, view))
            return Rebuilt(messages), excerpt(messages)
        count = view.archive.message_count if view.archive else 0
        text = f"archive.messageCount={count}, recent={excerpt(list(map(message_of, view.recent)))}"
        return rebuild(view, deployment.archive.peek_names, deployment.archive.peek), text
