"""The clients of any agent. Each repeats a request until it has a final answer."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from wavetank.protocols.sessions.apps.inputs import inputs_of
from wavetank.protocols.sessions.retrying import until_answered
from wavetank.protocols.streams.requests import Requests
from wavetank_impl.sessions.declare import Method, SlotSpec
from wavetank_impl.streams.payloads import is_json
from wavetank_model.sessions.served import Served
from wavetank_model.streams.history import Exchange

_VARIABLE = re.compile(r"\{(\w+)\}")
_ANY_NAME = "demo"  # for a variable of the mount that no parameter takes


@dataclass(eq=False)
class Caller:
    """The clients of one session."""

    requests: Requests
    method: Method
    id: str
    path: str = ""
    is_started: bool = False
    is_cancelled: bool = False
    sequences: dict[str, int] = field(default_factory=dict)  # by slot: the next of its producer
    appended: dict[str, list[Any]] = field(default_factory=dict)  # by slot, if acknowledged
    senders: dict[str, list[str]] = field(default_factory=dict)  # the append of each of those
    served: list[Served] = field(default_factory=list)

    async def start(self, arguments: dict[str, Any]) -> Exchange:
        body = dict(arguments)

        def in_path(variable: re.Match[str]) -> str:
            return quote(_as_text(body.pop(variable[1], _ANY_NAME)), safe="")

        self.path = f"{_VARIABLE.sub(in_path, self.method.template)}/invocations/{self.id}"
        query = {
            key: _as_text(body.pop(name))
            for key, name in self.method.query.items()
            if isinstance(body.get(name), str | int | float)
        }
        answer = await self._ask("PUT", "", urlencode(query), {}, msgspec.json.encode(body))
        self.is_started = answer.status in (200, 201)
        return answer

    async def append(self, slot: SlotSpec, items: list[Any], closes: bool) -> Exchange:
        sequence = self.sequences.get(slot.name, 0)
        headers = {"content-type": slot.content_type, "producer-id": "client"}
        headers |= {"producer-epoch": "0", "producer-seq": str(sequence)}
        if closes:
            headers["stream-closed"] = "true"
        is_bytes = not is_json(slot.content_type)
        body = "".join(items).encode() if is_bytes else msgspec.json.encode(items)
        answer = await self._ask("POST", slot.name, "", headers, body)
        if answer.status in (200, 204):
            self.sequences[slot.name] = sequence + 1
            sent = body if is_bytes else items
            self.appended.setdefault(slot.name, []).extend(sent)
            self.senders.setdefault(slot.name, []).extend(answer.name for _ in sent)
        return answer

    async def close(self) -> None:
        for slot in inputs_of(self.method):
            await self._ask("POST", slot.name, "", {"stream-closed": "true"})

    async def cancel(self) -> Exchange:
        self.is_cancelled = True
        return await self._ask("DELETE", "")

    async def read(self, slot: SlotSpec) -> Served:
        """Reads the slot's first page, which is all of it unless it holds over a mebibyte."""
        answer = await self._ask("GET", slot.name)
        items: list[Any] = []
        if answer.status == 200:
            items = (
                msgspec.json.decode(answer.reply) if is_json(slot.content_type) else [*answer.reply]
            )
        headers = answer.reply_headers
        ending = "closed" if "stream-closed" in headers else ""
        ending = "cancelled" if "stream-cancelled" in headers else ending
        is_whole = answer.status != 200 or "stream-up-to-date" in headers
        served = Served(
            answer.name,
            slot.name,
            answer.start,
            answer.end,
            items,
            ending,
            is_whole,
            not is_json(slot.content_type),
        )
        self.served.append(served)
        return served

    async def _ask(
        self,
        method: str,
        slot: str,
        query: str = "",
        headers: dict[str, str] | None = None,
        body: bytes = b"",
    ) -> Exchange:
        path = f"{self.path}/streams/{slot}" if slot else self.path
        return (await until_answered(self.requests, method, path, query, headers, body))[-1]


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
