"""Making a test's requests, and writing them into the trace and the history."""

import asyncio
import copy
import sys
from collections.abc import Callable, Hashable
from typing import Any

import httpx

from wavetank.protocols.custom.rehearsal import Canned, Rehearsal, Sent
from wavetank.protocols.custom.systems import CLIENT
from wavetank.protocols.streams.recorder import Recorder, describe, exchange
from wavetank.sim.clock import MS
from wavetank.sim.escapes import is_caught_on_purpose
from wavetank.sim.happenings import Changed, Ended, Noted, Started
from wavetank.sim.http import Request
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World
from wavetank.systems.http import HttpSystem
from wavetank.systems.system import System
from wavetank_impl.http import Response
from wavetank_model.history import Call
from wavetank_model.streams.history import Exchange
from wavetank_model.verdict import quote

_End = Callable[[Exchange | Call, str], None]


class Client:
    """Makes the requests of one run of a test, over HTTP or straight to a node.

    `plan` holds the requests that a story tells. If it is empty, a story tells them all.
    """

    def __init__(
        self, system: System, history: list[Any], plan: list[Step], rehearsal: Rehearsal | None
    ) -> None:
        assert isinstance(system.world, World)
        self._system, self._world, self._history = system, system.world, history
        self._told = {step.topic for step in plan}
        self._rehearsal = rehearsal
        self._count = 0
        self.read_answer: Callable[[Exchange], str] = describe  # gives its words for a story
        # The test may use a method of the system that calls a node, and that call counts too.
        self._call_node = system.call
        system.call = self.call  # type: ignore[method-assign]
        if isinstance(system, HttpSystem):
            system.on_extra_copy = self._note_extra_copy

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        system, parts = self._system, httpx.URL(url)
        assert isinstance(system, HttpSystem)
        is_main_host = parts.netloc == httpx.URL(system.url).netloc
        target = parts.path if is_main_host else parts.netloc.decode() + parts.path
        _, canned, end = self._begin(method, target, (url, body))

        def on_answer(answer: Any) -> None:
            end(answer, self.read_answer(answer))

        transport = canned or system.transport
        recorder = Recorder(transport, self._history, self._world.stamp, CLIENT, on_answer)
        try:
            return await recorder.send(method, url, headers, body)
        except (ConnectionError, asyncio.CancelledError):
            on_answer(recorder.last)
            raise

    async def call(self, node: str, method: str, *arguments: Any, timeout: float = 1.0) -> Any:
        client = self._world.processes.get(CLIENT)
        if client is None or client.loop is not asyncio.get_running_loop():
            return await self._call_node(node, method, *arguments, timeout=timeout)
        sent, canned, end = self._begin(method, node, (node, repr(arguments)))
        call = Call(name=sent.topic, start=self._world.stamp(), client=CLIENT, action=method)
        call.details = {"arguments": copy.deepcopy(arguments)}
        self._history.append(call)
        perform = canned.call if canned else self._call_node
        try:
            result = await perform(node, method, *arguments, timeout=timeout)
        except (OSError, asyncio.CancelledError) as error:
            end(call, str(error) or "no answer")
            raise
        call.end, call.outcome, call.result = self._world.stamp(), "ok", copy.deepcopy(result)
        end(call, "ok" if result is None else quote(result))
        return result

    def _begin(self, action: str, target: str, rest: Hashable) -> tuple[Sent, Canned | None, _End]:
        """Returns the request, what stands in for the system if anything, and how to end it."""
        world, being_raised = self._world, sys.exception()
        self._count += 1
        sent = Sent(action, target, self._count, world.now_us // MS, (action, rest))
        current_topic.set(sent.topic)
        world.record(CLIENT, sent.topic, Started())

        def end(operation: Exchange | Call, result: str) -> None:
            sent.operation = operation
            self._tell(sent, result)
            if self._rehearsal:
                self._rehearsal.end(sent)
            # It was made in a `finally` block, so its failure may replace that of an assertion.
            if being_raised and not sent.has_succeeded and not is_caught_on_purpose(being_raised):
                assert world.escapes
                world.escapes.add_hidden_by(being_raised)

        canned = self._rehearsal.begin(sent) if self._rehearsal else None
        return sent, canned, end

    def _tell(self, sent: Sent, result: str) -> None:
        record, topic = self._world.record, sent.topic
        if self._told and topic not in self._told:
            record(CLIENT, topic, Noted(result))
            record(CLIENT, "", Changed("a request that makes no difference"))
        else:
            record(CLIENT, topic, Ended(sent.action, sent.target, result))

    def _note_extra_copy(self, request: Request) -> None:
        method, url, headers, body, topic = request
        self._history.append(exchange(topic, self._world.stamp(), method, url, headers, body))
