"""Calling the handlers of an application that comes with no test."""

from collections.abc import Mapping
from functools import cached_property
from random import Random
from typing import Any, ClassVar

from wavetank.protocols.restate import elsewhere, plan
from wavetank.protocols.restate.callers import Callers
from wavetank.protocols.restate.endings import Ending
from wavetank.protocols.restate.profile import Profile, profile_of
from wavetank.protocols.restate.settings import Settings
from wavetank.protocols.restate.system import AppSystem, problem_of
from wavetank.protocols.workload import Elsewhere, Enough, Mark, Reach, Workload
from wavetank.sim.happenings import Changed
from wavetank.sim.plan import Step
from wavetank.systems.node.program import Program
from wavetank.systems.restate import wire
from wavetank.systems.restate.invocation import Failure
from wavetank.systems.restate.replays import ReplayWatch
from wavetank.systems.restate.system import Restate
from wavetank.systems.system import System
from wavetank_impl.shop import BANK, Shop, bank
from wavetank_model.check import Check, Judgement
from wavetank_model.restate import CHECKS, REPLAY_CHECKS, Endings, Replays

_BY_AN_OPERATOR = "killed", "canceled", "cancelled"
_BLIND = "a value made up with no schema may have left most of it untested"
_OTHER_PROCESS = "process 2"
# A handler may rightly poll without end, and a clock that is behind makes its timers fire at once.
_MOST_COMMANDS, _MORE_FOR_EACH_CALL = 5_000, 500


def with_bank(shop: type[Shop]) -> dict[str, Any]:
    return {"restate": Restate(lambda: shop().services), BANK: bank}


class RestateApp(Workload):
    talks_to: ClassVar[type[System]] = AppSystem
    defaults: ClassVar[Any] = Settings()
    checks: ClassVar[tuple[Check, ...]] = CHECKS
    general_checks = ()
    exposes: ClassVar[tuple[str, ...]] = ("replays", "endings")
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {"handlers": {"shop": with_bank(Shop)}}
    marks: ClassVar[Mapping[str, Mark]] = {
        "journal-replayed": Mark("An attempt replays a journal", ("journal",)),
        "outside-call": Mark("A handler calls an outside host", ("outside",)),
        "awakeable-completed": Mark("An awakeable is resolved or rejected from outside"),
        "invocation-suspended": Mark("An invocation is suspended"),
        "invocation-paused": Mark("An invocation has used up its attempts"),
    }
    fault_seconds = 120

    settings: Settings
    system: AppSystem

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return problem_of(subject)

    @cached_property
    def profile(self) -> Profile:
        return profile_of(self.code["handlers"], self.settings)

    def lacks(self) -> dict[str, str]:
        return self.profile.lacks

    def steps(self, random: Random) -> list[Step]:
        return plan.draw(self.profile.inputs, self.settings, random)

    def bind(self, system: AppSystem, plan: list[Step]) -> None:
        super().bind(system, plan)
        self._inputs = self.profile.inputs  # now, since its probe is a world of its own
        self._doubts: dict[str, str] = {}
        self.endings = Endings(0, (), ())
        self._ending: Ending | None = None
        self._commands_left = _MOST_COMMANDS + _MORE_FOR_EACH_CALL * len(plan)

    async def prepare(self) -> None:
        system = self.system
        self._callers = Callers(system, self.settings, self._inputs, self.underway)
        self.history = self._callers.history
        system.endpoint.on_frame = self._hear
        watch = ReplayWatch(system.server)
        watch.watch(system.endpoint)
        self.replays = watch.seen

    async def play(self, step: Step) -> None:
        if step.action in self._inputs:
            self._callers.begin(step)
        else:  # a saved failure, and the code has changed since
            self.undecided.append(f"no client can call {step.action}")

    async def finish(self) -> None:
        await self.world.wait_until(self._callers.are_all_accepted)
        self._ending = Ending(self.system.server)
        await self._ending.wait()
        self._judge_endings()

    def _hear(self, topic: str, frame: wire.Frame) -> None:
        self._callers.hear(topic, frame)
        if wire.is_command(frame.type):
            self._commands_left -= 1
            if self._commands_left == 0:
                self._judge_endings()
                self.system.world.abort(Enough())

    def _judge_endings(self) -> None:
        ending = self._ending or Ending(self.system.server)
        self.endings, self._doubts = ending.judge(self._callers.excuse)

    def conclude(self) -> None:
        self._callers.conclude()

    def reach(self) -> dict[str, Reach]:
        reach = {each.title: Reach() for each in self.system.endpoint.handlers}
        for name, wanted in self._inputs.items():
            reach[name].is_public = True
            # Python raises where a value lacks a member. JavaScript goes on with `undefined`.
            if wanted.is_blind_guess and isinstance(self.system.app, Program):
                advice = self.system.how_to_replace_a_guess(f'examples."{name}"')
                reach[name].doubt = f"{_BLIND}; {advice}"
        for name, doubt in self._doubts.items():
            reach[name].doubt = doubt
        for invocation in self.system.server.invocations.values():
            own = reach[invocation.handler.title]
            if invocation.attempts > 0:
                own.calls += 1
            if isinstance(invocation.outcome, Failure):
                if invocation.outcome.message not in _BY_AN_OPERATOR:
                    own.error = " ".join(invocation.outcome.message.split())[:200]
            elif invocation.outcome is not None:
                own.successes += 1
        return reach

    def after_the_run(self, judgement: Judgement, call_elsewhere: Elsewhere) -> None:
        if not self.settings.another_process:
            return
        differ = {each.topic for each in self.replays.mismatches}
        invocations = [e for e in self.system.server.invocations.values() if e.topic not in differ]
        journals = [elsewhere.journal_of(each, self.world.seed) for each in invocations]
        found = [each for each in journals if each]
        if not found:
            return
        mismatches = call_elsewhere(
            elsewhere.replay_all, found, self.world.seed, self.world.stamp()
        )
        if mismatches:
            topic = mismatches[0].topic
            text = "replays its journal a day later, with another hash seed"
            self.world.trace.add(self.world.now_us, _OTHER_PROCESS, topic, Changed(text))
        check = REPLAY_CHECKS[0]
        for answer in check.judge(Replays(len(found), mismatches[:1])):
            judgement.add(check.name, answer)
