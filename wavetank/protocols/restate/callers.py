"""The world around an application: its clients, and those who complete its awakeables."""

import asyncio
from collections.abc import Mapping
from functools import partial
from random import Random
from typing import Any

import msgspec

from wavetank.protocols.restate import values
from wavetank.protocols.restate.inputs import AWAKEABLE, INVOCATION, Input, with_strings
from wavetank.protocols.restate.plan import CLIENT
from wavetank.protocols.restate.settings import Settings
from wavetank.protocols.restate.system import AppSystem
from wavetank.protocols.underway import Underway
from wavetank.sim.clock import MS
from wavetank.sim.happenings import Changed
from wavetank.sim.plan import Step
from wavetank.systems.restate import awakeables, entries, futures, wire
from wavetank.systems.restate.invocation import Call, Failure, Invocation, Outcome
from wavetank.systems.restate.wire import Frame, Type
from wavetank_model import history
from wavetank_model.verdict import quote

_TIMEOUT_SECONDS = 2
_FIRST_AWAKEABLE = 17  # the lower indexes are Restate's own signals
_NOBODY = "inv_0"
_READS = {Type.GET_LAZY, Type.GET_EAGER, Type.KEYS_LAZY, Type.KEYS_EAGER, Type.OUTPUT}
_MOST_CHARACTERS = 120


class Request(history.Call, kw_only=True, tag="restate-call"):
    did_work: bool = False

    @property
    def is_served(self) -> bool:
        """Whether the call got far enough to test its handler.

        A saga that is rolled back did, and a call that is turned away did not.
        """
        return self.outcome == "ok" or self.did_work


class Callers:
    def __init__(
        self, system: AppSystem, settings: Settings, inputs: Mapping[str, Input], underway: Underway
    ) -> None:
        self.history: list[Request] = []
        self._guesses: dict[str, str] = {}  # by service: the setting that would replace a guess
        self._absent: dict[str, str] = {}  # by topic: a service that it calls, and the app lacks
        self._system, self._server, self._world = system, system.server, system.world
        self._settings, self._inputs, self._underway = settings, inputs, underway
        self._steps: dict[str, Step] = {}  # by topic
        self._tasks: list[asyncio.Task[None]] = []
        self._hints: dict[str, Any] = {}  # by the id of an awakeable: the type of its value
        self._awaited: dict[str, Invocation] = {}  # by the id of the awakeable that it waits for
        system.endpoint.on_awakeable = self._hints.__setitem__

    def begin(self, step: Step) -> None:
        """Starts a call and does not wait, since it may need a later call before it can end."""
        wanted = self._inputs[step.action]
        keys, handler = self._settings.keys, wanted.handler
        key = step.details.get("key", keys[0]) if handler.is_keyed else ""
        value = step.details["input"] if "input" in step.details else wanted.draw(Random(0), keys)
        body = wanted.encode(with_strings(value, partial(self._with_id, handler.service)))
        if wanted.is_guess:
            self._guesses[handler.service] = f'examples."{handler.title}"'
        self._steps[step.topic] = step
        self._underway.begin(step)
        if words := _in_words(key, body):
            self._world.record(CLIENT, step.topic, Changed(words))
        request = Request(name=step.topic, start=self._world.stamp(), client=step.client)
        self.history.append(request)
        idempotency_key = None if handler.kind == "main" else step.name
        call = Call(handler.service, handler.name, key, body, idempotency_key)
        self._tasks.append(self._world.processes[CLIENT].spawn(self._make(call, step, request)))

    def are_all_accepted(self) -> bool:
        return all(task.done() for task in self._tasks)

    def conclude(self) -> None:
        invocations = {each.topic: each for each in self._server.invocations.values()}
        for request in self.history:
            if invocation := invocations.get(request.name):
                kinds = (frame.type for frame in invocation.journal)
                request.did_work = any(wire.is_command(k) and k not in _READS for k in kinds)

    def excuse(self, stuck: Invocation) -> str:
        """Why the test, and not the application, may be to blame that it keeps failing."""
        if service := self._absent.get(stuck.topic):
            return f"it calls {service}, which is not among the services under test; add it"
        # A guess can reach a handler through its callers, or through the state of its service.
        for each in stuck.lineage():
            if setting := self._guesses.get(each.call.service):
                error = stuck.setback.failure.message if stuck.setback else "a pause"
                advice = self._system.how_to_replace_a_guess(setting)
                return f"a value made up with no schema left it stuck on {error}; {advice}"
        return ""

    def hear(self, topic: str, frame: Frame) -> None:
        """Takes note of a frame that the endpoint sends: a run, a call, or a wait."""
        if frame.type == Type.RUN:
            self._system.endpoint.process.record(topic, Changed(entries.title(frame)))
        if frame.type in (Type.CALL, Type.SEND):
            service = frame.decode().service
            if all(service != each.service for each in self._system.endpoint.handlers):
                self._absent[topic] = service
        invocation = self._server.unfinished.get(topic)
        if invocation and frame.type in (Type.AWAITING_ON, Type.SUSPENSION):
            for kind, index in futures.subjects_in(frame.decode().future):
                if kind == "signal_index" and int(index) >= _FIRST_AWAKEABLE:
                    self._note_awaited(invocation, int(index))

    async def _make(self, call: Call, step: Step, request: Request) -> None:
        """Sends the call until the server has it. From there on, it cannot be lost."""
        while True:
            reply = await self._system.ingress.call(call, step.topic, _TIMEOUT_SECONDS)
            if reply and reply.status == 200:
                return self._end(step, request, reply.body)
            if reply:
                return self._end(step, request, Failure(reply.status, reply.body.decode()))
            invocation = self._server.find_call(call)
            if invocation and invocation.topic == step.topic:
                return self._server.attach(invocation, partial(self._end, step, request))
            await asyncio.sleep(1)

    def _end(self, step: Step, request: Request, outcome: Outcome) -> None:
        request.end = self._world.stamp()
        if isinstance(outcome, Failure):
            request.outcome = "fail"
            self._underway.end(step, f"{outcome.code} {_shortened(outcome.message)}")
        else:
            request.outcome = "ok"
            self._underway.end(step, "ok")

    def _with_id(self, service: str, _: object, text: str) -> str:
        """Replaces a placeholder with the id of a waiting awakeable or of an invocation.

        It prefers one of the same service, as that is what the handler is most likely for.
        """
        if text == AWAKEABLE:
            known = {name: each for name, each in self._awaited.items() if each.outcome is None}
            nobody = awakeables.id_of(_NOBODY, _FIRST_AWAKEABLE)
        elif text == INVOCATION:
            known, nobody = {each.id: each for each in self._server.unfinished.values()}, _NOBODY
        else:
            return text
        own = [name for name, each in known.items() if each.call.service == service]
        if own:
            return own[-1]
        return list(known)[-1] if known and text == INVOCATION else nobody

    def _note_awaited(self, invocation: Invocation, index: int) -> None:
        awakeable_id = awakeables.id_of(invocation.id, index)
        if awakeable_id in self._awaited:
            return
        self._awaited[awakeable_id] = invocation
        root = invocation.lineage()[-1]
        details = self._steps[root.topic].details if root.topic in self._steps else {}
        if answer := details.get("awakeables"):
            wait_us = details.get("after_ms", 5) * MS
            self._server.later(wait_us, self._complete, invocation, index, answer)

    def _complete(self, invocation: Invocation, index: int, answer: str) -> None:
        if invocation.outcome is not None:
            return
        outcome: Outcome = Failure(500, "rejected")
        text = "rejects its awakeable"
        if answer == "resolve":
            value = self._value_for(invocation, index)
            outcome = msgspec.json.encode(value)
            text = f"resolves its awakeable with {quote(value)}"
        self._world.marks.add("awakeable-completed")
        self._world.record(CLIENT, invocation.topic, Changed(text))
        self._server.signal(invocation.id, ("signal_index", index), outcome)

    def _value_for(self, invocation: Invocation, index: int) -> Any:
        name, awakeable_id = invocation.handler.title, awakeables.id_of(invocation.id, index)
        random = Random(f"{self._world.seed} {name} {index}")
        if examples := self._settings.awakeables.get(name):
            return random.choice(examples)
        schema = self._system.awakeable_schema(self._hints.get(awakeable_id))
        # An id that it gave to another handler may be that handler's to resolve, and nobody else's.
        is_passed_on = any(awakeable_id.encode() in frame.data for frame in invocation.journal)
        if is_passed_on or values.is_vague(schema):
            self._guesses[invocation.call.service] = f'awakeables."{name}"'
        return values.make_up(schema, random, self._settings.keys)


def _in_words(key: str, body: bytes) -> str:
    words = [f"key {quote(key)}"] if key else []
    if body:
        words.append(f"input {_shortened(body.decode())}")
    return ", ".join(words)


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MOST_CHARACTERS else f"{line[:_MOST_CHARACTERS]}…"
