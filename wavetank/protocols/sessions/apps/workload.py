"""The workload `agents`: it calls each method of an agent that comes with no test."""

import asyncio
from collections.abc import Mapping
from functools import cached_property
from random import Random
from typing import Any, ClassVar
from urllib.parse import unquote

import msgspec

from wavetank.protocols.sessions.apps import elsewhere, plan, verdicts
from wavetank.protocols.sessions.apps.callers import Caller
from wavetank.protocols.sessions.apps.inputs import Inputs, inputs_of, methods_of
from wavetank.protocols.sessions.apps.settings import Settings
from wavetank.protocols.sessions.apps.system import AgentSystem, agents_in, problem_of
from wavetank.protocols.sessions.gallery import SAMPLES
from wavetank.protocols.sessions.retrying import requests_to, stall_ends_the_run
from wavetank.protocols.sessions.system import check_runtime
from wavetank.protocols.streams.recorder import describe
from wavetank.protocols.underway import HARNESS
from wavetank.protocols.workload import Elsewhere, Mark, Reach, Stalled, Workload
from wavetank.sim.happenings import Changed
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank.systems.system import System
from wavetank_impl.sessions import SessionServer
from wavetank_impl.sessions.declare import Method
from wavetank_impl.sessions.session import Session
from wavetank_model.check import Check, Judgement, Part
from wavetank_model.general import CALLS_END, Ends
from wavetank_model.history import Call
from wavetank_model.sessions.invariants import ACTIONS_REPLAY_ALIKE, REPLAY_GIVES_SAME
from wavetank_model.sessions.served import check_appended, check_served
from wavetank_model.streams.invariants import NO_LOST_MESSAGE
from wavetank_model.verdict import Contrast, quote

_OTHER_PROCESS = "process 2"
_DOUBLINGS = 26  # of the wait for an agent to end, which makes 39 days in all


class Agents(Workload):
    talks_to: ClassVar[type[System]] = AgentSystem
    defaults: ClassVar[Any] = Settings()
    checks: ClassVar[tuple[Check, ...]] = (
        *map(Part, (REPLAY_GIVES_SAME, ACTIONS_REPLAY_ALIKE, NO_LOST_MESSAGE)),
        Ends(CALLS_END),
    )
    general_checks = ()
    exposes: ClassVar[tuple[str, ...]] = ("judgement",)
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "app": {"samples": SAMPLES},
        "runtime": {"reference": SessionServer},
    }
    marks: ClassVar[Mapping[str, Mark]] = {
        "agent-recovered": Mark("The server replayed a journal after a crash"),
        "agent-cut-off": Mark("An agent had not ended when the run did"),
    }

    settings: Settings
    system: AgentSystem

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return problem_of(subject) if role == "app" else check_runtime(subject)

    @cached_property
    def methods(self) -> dict[str, Method]:
        return methods_of(agents_in(self.code["app"]))

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.methods, self.settings)

    def left_out(self) -> tuple[str, ...]:
        return tuple(f"the method {name}, as the settings say" for name in self.settings.skip)

    def steps(self, random: Random) -> list[Step]:
        return plan.draw(self.methods, self.inputs, self.settings, random)

    def bind(self, system: AgentSystem, plan: list[Step]) -> None:
        super().bind(system, plan)
        system.on_entry, system.on_divergence = self._count_entry, self._tell_divergence
        self._callers: dict[str, Caller] = {}  # by the number in the names of their clients
        self._starts: dict[Caller, Call] = {}
        self._diverged_at: dict[str, float] = {}
        self._cut_off: set[str] = set()

    async def prepare(self) -> None:
        system = self.system
        self._requests = requests_to(system)
        for url, items in self.settings.streams.items():
            headers = {
                "content-type": "application/json",
                "stream-closed": str(bool(items)).lower(),
            }
            response = await system.http.send("PUT", url, headers, msgspec.json.encode(items))
            await response.aclose()

    async def play(self, step: Step) -> None:
        with stall_ends_the_run(self, self.system.world):
            await self._play(step)

    async def _play(self, step: Step) -> None:
        current_topic.set(step.topic)
        self.underway.begin(step)
        call = Call(name=step.topic, start=self.world.stamp(), client=step.client)
        call.action, call.details = step.action, step.details
        self.history.append(call)
        if step.action.startswith(plan.START):
            result = await self._start(step, call)
        else:
            caller = self._callers.get(step.client.rpartition("-")[2])
            is_ready = caller and caller.is_started
            result = await self._use(caller, step) if caller and is_ready else "skipped"
            call.outcome = "ok"
        call.end = self.world.stamp()
        self.underway.end(step, result)

    async def finish(self) -> None:
        callers = [each for each in self._callers.values() if each.is_started]
        for caller in callers:
            current_topic.set(self._starts[caller].name)
            await caller.close()
        for doublings in range(_DOUBLINGS):
            if not any(map(self._is_busy, callers)):
                break
            await asyncio.sleep(0.05 * 2**doublings)
        for caller in callers:
            step = Step(HARNESS, 0, "read", f"all of {caller.id}")
            self.underway.begin(step)
            current_topic.set(step.topic)
            for slot in caller.method.slots.values():
                await caller.read(slot)
            self.underway.end(step, "ok", is_look=True)
        for caller in callers:
            self._check_progress(caller)

    def conclude(self) -> None:
        self.judgement = judgement = Judgement()
        for caller, call in self._starts.items():
            call.outcome = "ok" if self._has_succeeded(caller) else "fail"
            for answer in check_served(caller.served):
                judgement.add(NO_LOST_MESSAGE.name, answer)
            for answer in check_appended(caller.appended, caller.served, caller.senders):
                judgement.add(NO_LOST_MESSAGE.name, answer)
        self._records = list(self.system.store.snapshot())

    def reach(self) -> dict[str, Reach]:
        reach = {name: Reach(is_public=name in self.inputs.called) for name in self.methods}
        for caller, call in self._starts.items():
            own = reach[call.action.removeprefix(plan.START)]
            own.calls += 1
            own.successes += call.outcome == "ok"
            own.error = own.error or self.system.seen[unquote(caller.path)].failure
        return reach

    def after_the_run(self, judgement: Judgement, call_elsewhere: Elsewhere) -> None:
        world = self.world
        replays = call_elsewhere(elsewhere.replay_all, self._records, world.seed, world.stamp())
        for path, replayed in replays.items():
            seen, topic = self.system.seen[path], self._topic_of(path)
            judgement.judged[REPLAY_GIVES_SAME.name] += len(replayed.places) or 1
            judgement.judged[ACTIONS_REPLAY_ALIKE.name] += len(replayed.actions)
            time = self._diverged_at.get(path, world.stamp())
            violation = verdicts.judge(seen, replayed, time, topic)
            if violation and not any(
                v.invariant == violation.invariant for v in judgement.violations
            ):
                judgement.violations.append(violation)
                if path not in self._diverged_at:
                    text = "replays its journal a year later, with another hash seed"
                    world.trace.add(world.now_us, _OTHER_PROCESS, topic, Changed(text))

    async def _start(self, step: Step, call: Call) -> str:
        name, number = step.action.removeprefix(plan.START), step.client.rpartition("-")[2]
        if name not in self.methods:  # a saved failure, and the code has changed since
            self.undecided.append(f"no client can call {name}")
            return "skipped"
        caller = self._callers[number] = Caller(self._requests, self.methods[name], step.name)
        self._starts[caller] = call
        arguments = step.details.get("arguments", {})
        answer = await caller.start(arguments)
        if not caller.is_started:
            self.system.seen[unquote(caller.path)].failure = answer.reply.decode().strip()
        return describe(answer) + (f", with {quote(arguments)}" if arguments else "")

    async def _use(self, caller: Caller, step: Step) -> str:
        if step.action == "cancel":
            return describe(await caller.cancel())
        if step.action == "close":
            await caller.close()
            return f"ends the inputs of {caller.id}"
        if step.action == "read":
            outputs = [slot for slot in caller.method.slots.values() if not slot.is_input]
            reads = [await caller.read(slot) for slot in outputs]
            # The values stay out of the trace, which must repeat even if the agent does not.
            return f"gets {' and '.join(each.slot for each in reads) or 'nothing'} of {caller.id}"
        slot, items = (
            caller.method.slots.get(step.details.get("slot", "")),
            step.details.get("items"),
        )
        if slot is None or not items:
            return "skipped"
        answer = await caller.append(slot, items, "close" in step.details)
        return f"{describe(answer)}: {quote(items)} to {slot.name} of {caller.id}"

    def _is_busy(self, caller: Caller) -> bool:
        path = unquote(caller.path)
        seen, session = self.system.seen[path], self.system.store.sessions.get(path)
        if session is None or session.finished or seen.divergence or path in self._cut_off:
            return False
        return not (seen.execution and seen.execution.waits_for_nothing)

    def _check_progress(self, caller: Caller) -> None:
        path = unquote(caller.path)
        seen, session = self.system.seen[path], self.system.store.sessions.get(path)
        if session is None or session.finished or seen.divergence or path in self._cut_off:
            return
        has_open_input = any(s.is_open and s.spec.is_input for s in session.slots.values())
        if self._is_busy(caller) or has_open_input:
            self._cut_off.add(path)
            self.world.marks.add("agent-cut-off")
        elif not caller.is_cancelled:
            expected = f"the agent of {caller.id} to finish, as its inputs have ended"
            contrast = Contrast(expected, "it still waits, and it awaits no timer or action")
            raise Stalled("An agent never finishes.", contrast, self._starts[caller].name)

    def _has_succeeded(self, caller: Caller) -> bool:
        """Whether its method returned, or never ends and has given some output."""
        path = unquote(caller.path)
        seen, session = self.system.seen[path], self.system.store.sessions.get(path)
        if session is None or seen.failure or caller.is_cancelled:
            return False
        has_output = any(s.stream.tail for s in session.slots.values() if not s.spec.is_input)
        if not session.finished:
            return path in self._cut_off and has_output
        return bool(caller.appended) or not inputs_of(caller.method) or has_output

    def _count_entry(self, session: Session) -> None:
        if session.length > self.settings.most_entries and not session.finished:
            self._cut_off.add(session.path)
            self.world.marks.add("agent-cut-off")
            if execution := self.system.seen[session.path].execution:
                execution.stop()

    def _tell_divergence(self, session: Session) -> None:
        self._diverged_at[session.path] = self.world.stamp()
        text = "the replay leaves the journal, so the session is left waiting"
        self.world.record("server", self._topic_of(session.path), Changed(text))

    def _topic_of(self, path: str) -> str:
        calls = (call for each, call in self._starts.items() if each.id == path.rpartition("/")[2])
        return next(calls).name
