"""Writers and readers, for any deployment of the protocol."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import msgspec

from wavetank.protocols.base import Stamps
from wavetank.sim.trace import EventKind
from wavetank.systems.restate.ingress import Reply
from wavetank_model.offload.contract import Rebuilt, View, rebuild
from wavetank_model.offload.views import Append, Read
from wavetank_model.verdict import excerpt

_FIRST_TIMEOUT, _LONGEST_TIMEOUT = 1.0, 60.0

_decode_view = msgspec.json.Decoder(View | list[str]).decode


class Deployment(Protocol):
    def call(
        self,
        handler: str,
        key: str,
        body: bytes,
        idempotency_key: str | None,
        topic: str,
        timeout: float,
    ) -> Awaitable[Reply | None]:
        """The ingress's reply, or None if there was none in time."""

    @property
    def archive_file(self) -> Callable[[str], bytes | None]: ...

    @property
    def rebuild(self) -> Callable[[Any], list[str]] | None:
        """The handlers' own way from a view to the conversation, if they have one."""

    def archive_names(self, directory: str) -> list[str]: ...
    def record(self, client: str, topic: str, kind: EventKind, text: str) -> None: ...


class Clients:
    """Each call is retried until it gets an answer. Every try is an operation of the history."""

    def __init__(self, deployment: Deployment, now: Stamps) -> None:
        self.history: list[Append | Read] = []
        self.waiting: dict[str, str] = {}  # topic: client
        self.saw_view = self.saw_archive = False
        self._deployment = deployment
        self._now = now

    async def append(self, client: str, key: str, message: str, keyed: bool = True) -> Append:
        topic, body = f"append {message}", json.dumps(message).encode()
        self._begin(client, topic)
        timeout = _FIRST_TIMEOUT
        while True:
            append = Append(
                name=topic, start=self._now(), conversation=key, message=message, keyed=keyed
            )
            self.history.append(append)
            idempotency_key = message if keyed else None
            reply = await self._deployment.call(
                "append", key, body, idempotency_key, topic, timeout
            )
            if reply:
                break
            timeout = await self._back_off(client, topic, timeout)
        # An error proves nothing: a killed or cancelled append may have written.
        if reply.status == 200:
            append.end, append.outcome = self._now(), "ok"
        self._end(client, topic, "ok" if reply.status == 200 else _error(reply))
        return append

    async def read(self, client: str, key: str, name: str) -> Read:
        deployment, topic = self._deployment, f"history {name}"
        self._begin(client, topic)
        timeout = _FIRST_TIMEOUT
        while True:
            read = Read(name=topic, start=self._now(), conversation=key)
            self.history.append(read)
            if reply := await deployment.call("history", key, b"", None, topic, timeout):
                break
            timeout = await self._back_off(client, topic, timeout)
        if reply.status != 200:
            read.end, read.outcome, read.problem = self._now(), "fail", _error(reply)
            self._end(client, topic, read.problem)
            return read
        rebuilt, text = self._rebuild(reply.body)
        read.end, read.outcome = self._now(), "ok"
        read.messages, read.problem = rebuilt
        self._end(client, topic, text)
        return read

    def _rebuild(self, answer: bytes) -> tuple[Rebuilt, str]:
        deployment = self._deployment
        if deployment.rebuild:
            try:
                messages = list(deployment.rebuild(json.loads(answer)))
            except Exception as error:
                return Rebuilt([], f"`rebuild` raised {type(error).__name__}"), "cannot be rebuilt"
            return Rebuilt(messages), excerpt(messages)
        try:
            view = _decode_view(answer)
        except msgspec.DecodeError as error:
            return Rebuilt([], f"the answer is not a view: {error}"), "not a view"
        if isinstance(view, list):
            return Rebuilt(view), excerpt(view)
        count = view.archive.message_count if view.archive else 0
        self.saw_view, self.saw_archive = True, self.saw_archive or count > 0
        text = f"messageCount={count}, recent={excerpt(view.recent)}"
        return rebuild(view, deployment.archive_names, deployment.archive_file), text

    def note_extra_copy(self, key: str, message: str, keyed: bool) -> None:
        name, start = f"append {message}", self._now()
        self.history.append(
            Append(name=name, start=start, conversation=key, message=message, keyed=keyed)
        )

    def _begin(self, client: str, topic: str) -> None:
        self.waiting[topic] = client
        self._deployment.record(client, topic, "start", "started")

    def _end(self, client: str, topic: str, text: str) -> None:
        del self.waiting[topic]
        self._deployment.record(client, topic, "end", text)

    async def _back_off(self, client: str, topic: str, timeout: float) -> float:
        self._deployment.record(client, topic, "detail", "no answer, retries")
        await asyncio.sleep(timeout / 10)
        return min(2 * timeout, _LONGEST_TIMEOUT)


def _error(reply: Reply) -> str:
    return f"{reply.status} {reply.body[:200].decode(errors='replace')}"
