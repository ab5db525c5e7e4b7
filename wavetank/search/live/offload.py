"""Rounds against any deployment of the offload protocol, through Restate's ingress."""

import asyncio
from dataclasses import dataclass, field
from random import Random
from typing import Any
from urllib.parse import quote

import obstore
from obstore.store import S3Store

from wavetank.drive import Findings
from wavetank.errors import BadInput
from wavetank.protocols.offload.clients import Clients
from wavetank.protocols.offload.handlers import Handlers
from wavetank.protocols.offload.settings import Settings, generate
from wavetank.search.live.rounds import TIMEOUT_SECONDS, Round
from wavetank.search.live.target import LiveTarget
from wavetank.sim.plan import Step
from wavetank.sim.scratch import LocalArchive
from wavetank.sim.trace import current_topic
from wavetank.systems.live.proxy import Proxy
from wavetank.systems.restate.ingress import Reply
from wavetank_model.offload.views import Append, Read, check_views

_ROUND = Settings(writers=3, readers=3, appends=40, reads=20, pace_ms=15)
_MOST_MESSAGES = 3_000


@dataclass
class Conversation:
    """It lasts for many rounds, since real sizes need a thousand messages to offload at all."""

    key: str = ""
    messages: int = 0
    past: list[Append | Read] = field(default_factory=list)


class _Bucket:
    def __init__(self, url: str) -> None:
        self._store = S3Store.from_url(url)

    def peek(self, path: str) -> bytes | None:
        try:
            return bytes(obstore.get(self._store, path).bytes())
        except FileNotFoundError:
            return None

    def peek_names(self, directory: str) -> list[str]:
        listing = obstore.list_with_delimiter(self._store, directory)
        return [each["path"].rpartition("/")[2] for each in listing["objects"]]


class OffloadRound(Round):
    rebuild = None

    def __init__(
        self, proxy: Proxy, seed: int, target: LiveTarget, prefix: str, conversation: Conversation
    ) -> None:
        super().__init__(proxy, seed)
        if not conversation.key or conversation.messages > _MOST_MESSAGES:
            conversation.key, conversation.messages, conversation.past = f"{prefix}-{seed}", 0, []
        self._target, self._conversation, self._key = target, conversation, conversation.key
        is_bucket = target.archive and target.archive.startswith("s3://")
        self._archive = (_Bucket if is_bucket else LocalArchive)(target.archive or ".")
        self.archive, self.peek, self.handlers = self, self._archive.peek, Handlers(None)
        self._history: list[Any] = []
        self._clients = Clients(self, self.underway, self._history)

    def peek_names(self, directory: str) -> list[str]:
        if not self._target.archive:
            raise BadInput("the conversation has been offloaded; give --archive, to read it")
        if not (names := self._archive.peek_names(directory)):
            # A wrong option is far likelier than a lost archive, and must not pass for one.
            raise BadInput(f"a view names {directory}, and --archive has no file there")
        self.marks.add("view-with-archive")
        return names

    async def request(
        self,
        handler: str,
        key: str,
        body: bytes,
        idempotency_key: str | None,
        topic: str,
        timeout: float,
    ) -> Reply | None:
        current_topic.set(topic)
        url = (
            f"{self._target.url.rstrip('/')}/{self._target.object}/{quote(key, safe='')}/{handler}"
        )
        headers = {"content-type": "application/json"} if body else {}
        if idempotency_key:
            headers["idempotency-key"] = idempotency_key
        try:
            async with asyncio.timeout(max(timeout, TIMEOUT_SECONDS)):
                response = await self.lane.send("POST", url, headers, body)
                try:
                    pieces = [piece async for piece in _pieces(response)]
                finally:
                    await response.aclose()
        except (ConnectionError, TimeoutError):
            return None
        return (
            None if response.status in (502, 503, 504) else Reply(response.status, b"".join(pieces))
        )

    async def probe(self) -> frozenset[str]:
        reply = await self.request("history", self._key, b"", None, "probe", 3 * TIMEOUT_SECONDS)
        if reply is None or reply.status != 200:
            answer = (
                f"answers {reply.status} {reply.body[:200].decode(errors='replace')}"
                if reply
                else "gets no answer"
            )
            raise BadInput(f"{self._target.object}/…/history at {self._target.url} {answer}")
        return frozenset()

    def plan(self, missing: frozenset[str], under_load: bool) -> None:
        before = self._conversation.messages
        self._conversation.messages += _ROUND.appends
        self.steps = [
            Step(s.client, s.at_ms, s.action, f"m{before + int(s.name[1:])}")
            if s.action == "append"
            else s
            for s in generate(_ROUND, Random(self.seed))
        ]

    async def play(self) -> None:
        async def perform(step: Step) -> Any:
            if step.action == "append":
                return await self._clients.append(step.client, self._key, step.name)
            return await self._clients.read(step.client, self._key, step.name)

        await self.perform_all(perform)
        await self._clients.read("harness", self._key, "last")

    def judge(self) -> Findings:
        conversation, history = self._conversation, self._history
        violations = check_views([*conversation.past, *history]).violations
        reads = [each for each in history if isinstance(each, Read) and each.outcome == "ok"]
        # To the next round, all that was seen last happened before its time began.
        seen = reads[-1].messages if reads else []
        conversation.past = [
            Append(
                name=f"append {m}",
                start=-2,
                end=-1,
                outcome="ok",
                conversation=self._key,
                message=m,
            )
            for m in seen
        ]
        conversation.past.append(
            Read(
                name="the last round",
                start=-0.5,
                end=-0.4,
                outcome="ok",
                conversation=self._key,
                messages=seen,
            )
        )
        appended = {each.message for each in history if isinstance(each, Append)}
        if violations or not appended <= set(seen):
            conversation.key = ""
        return Findings(violations, history=history)


async def _pieces(response: Any) -> Any:
    while piece := await response.read():
        yield piece
