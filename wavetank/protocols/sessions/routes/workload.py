"""The client that walks the routes. Before each request, it lets the agents come to rest."""

import asyncio
import re
from collections.abc import Mapping
from random import Random
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from wavetank.protocols.sessions.gallery import ODDITIES, SAMPLES
from wavetank.protocols.sessions.retrying import requests_to, stall_ends_the_run, until_answered
from wavetank.protocols.sessions.routes.declarations import DECLARATIONS
from wavetank.protocols.sessions.routes.expected import ENDPOINTS, LIMITS
from wavetank.protocols.sessions.routes.plan import TTL_SECONDS, Walk
from wavetank.protocols.sessions.system import SessionSystem, check_runtime
from wavetank.protocols.streams.recorder import describe
from wavetank.protocols.underway import HARNESS
from wavetank.protocols.workload import Enough, Workload
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank.systems.system import System
from wavetank_impl.sessions import DeclarationError, SessionLimits, SessionServer
from wavetank_model.check import Check, Judgement, Part
from wavetank_model.general import CALLS_END, Ends
from wavetank_model.sessions.exact.check import judge
from wavetank_model.sessions.exact.requests import target_of
from wavetank_model.sessions.exact.steps import Routes
from wavetank_model.sessions.invariants import REPLAY_GIVES_SAME, ROUTE_RULES
from wavetank_model.sessions.rules import DECLARATIONS_ARE_CHECKED, DIVERGED_REPLAY_STOPS
from wavetank_model.streams.calls import Call
from wavetank_model.streams.history import Exchange
from wavetank_model.verdict import Contrast, Violation

_REST_SECONDS = 1  # longer than any agent of the gallery works at a stretch


class GallerySystem(SessionSystem):
    def __init__(self, runtime: type[SessionServer]) -> None:
        super().__init__(runtime)

    def build(self) -> Any:
        limits = SessionLimits(**LIMITS._asdict())
        return self.factory([SAMPLES, ODDITIES], self.disk, limits, transport=self.http)


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    requests: Annotated[int, Meta(ge=1, le=200, description="Drawn requests in a run")] = 24


class RouteWalk(Workload):
    talks_to: ClassVar[type[System]] = GallerySystem
    defaults: ClassVar[Any] = Settings()
    checks: ClassVar[tuple[Check, ...]] = (
        Part(ROUTE_RULES),
        Part(REPLAY_GIVES_SAME),
        Ends(CALLS_END),
    )
    general_checks = ()
    exposes: ClassVar[tuple[str, ...]] = ("judgement",)
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {"runtime": {"reference": SessionServer}}
    fault_seconds = 100 * TTL_SECONDS

    system: GallerySystem

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return check_runtime(subject)

    def steps(self, random: Random) -> list[Step]:
        return Walk(random).steps(self.settings.requests)

    def bind(self, system: GallerySystem, plan: list[Step]) -> None:
        super().bind(system, plan)
        self._routes = Routes(list(ENDPOINTS.values()), LIMITS, system.epoch)
        self.judgement = Judgement()

    async def prepare(self) -> None:
        self._requests = requests_to(self.system)
        self.history = self._requests.site.history

    async def play(self, step: Step) -> None:
        with stall_ends_the_run(self, self.system.world):
            await self._play(step)

    async def _play(self, step: Step) -> None:
        self._begin(step)
        violation, result = None, ""
        if step.action == "wait":
            await self._rest(TTL_SECONDS + 10)
            self._routes.let_ttls_run_out()
            result = "until every TTL has run out"
        elif step.action == "declare":
            violation, result = self._declare(step)
        elif step.action == "diverge":
            violation, result = await self._diverge(step)
        else:
            violation, result = await self._request(step)
        self._end(step, result, violation)
        target = target_of(step.details.get("path", ""), ENDPOINTS.values())
        if step.action not in ("look", "stray") and target and target.id:
            await self._look(f"after {step.name}", target.session_path)

    async def finish(self) -> None:
        for number, (path, session) in enumerate(self._routes.sessions.items(), 1):
            for slot in session.slots:
                await self._look(f"{slot} {number}", f"{path}/streams/{slot}")

    async def _look(self, name: str, path: str) -> None:
        step = Step(HARNESS, 0, "look", name, {"path": path})
        self._begin(step)
        violation, result = await self._request(step)
        self._end(step, result, violation)

    def _begin(self, step: Step) -> None:
        current_topic.set(step.topic)
        self.underway.begin(step)

    def _end(self, step: Step, result: str, violation: Violation | None) -> None:
        self.underway.end(step, result, is_look=step.client == HARNESS)
        if violation:  # from here on, the model's state is not the server's
            self.judgement.violations.append(violation._replace(time=self.world.stamp()))
            self.system.world.abort(Enough())

    async def _request(self, step: Step) -> tuple[Violation | None, str]:
        details = step.details
        method, path = details.get("method", "GET"), details.get("path", "/")
        body = details.get("body", "").encode().ljust(details.get("pad_to", 0), b".")
        headers = details.get("headers", {}) | self._cut(step)
        if method == "POST" and body:  # which makes it safe to repeat
            headers |= {"producer-id": step.name, "producer-epoch": "0", "producer-seq": "0"}
        query = details.get("query", "")
        tries = await until_answered(self._requests, method, path, query, headers, body)
        if method not in ("GET", "HEAD"):
            await self._rest(_REST_SECONDS)
        self.judgement.judged[ROUTE_RULES.name] += 1
        answer = tries[-1]
        violation = judge(self._routes, Call(answer), is_repeat=len(tries) > 1)
        return violation, f"{method} {path}{'?' if query else ''}{query}: {describe(answer)}"

    def _cut(self, step: Step) -> dict[str, str]:
        """At the offset that the source gave so many appends ago, or else at its tail."""
        details, headers = step.details, {}
        given = details.get("headers", {})
        source = target_of(given.get("stream-forked-from", ""), ENDPOINTS.values())
        if source and source.slot and "back" in details and "stream-fork-offset" not in given:
            session = self._routes.sessions.get(source.session_path)
            offsets = list(session.offsets[source.slot]) if session else ["-1"]
            headers["stream-fork-offset"] = offsets[-min(details["back"], len(offsets))]
        if "sub_offset" in details and "stream-forked-from" in given:
            headers["stream-fork-sub-offset"] = str(details["sub_offset"])
        return headers

    async def _rest(self, seconds: float) -> None:
        """Until the server has run for this long with no fault."""
        world, faults = self.world, -1
        while faults != len(world.fired):
            await world.wait_until(lambda: not self.system.why_not_ready())
            faults = len(world.fired)
            await asyncio.sleep(seconds)

    def _declare(self, step: Step) -> tuple[Violation | None, str]:
        case = step.details.get("case", next(iter(DECLARATIONS)))
        declaration, outcome = DECLARATIONS[case], "is taken"
        try:
            declaration.attempt(self.code["runtime"])
        except DeclarationError:
            outcome = "is refused"
        except Exception as error:
            outcome = f"raises {type(error).__name__}"
        self.judgement.judged[ROUTE_RULES.name] += 1
        result = f"{case} {outcome}"
        if outcome == ("is taken" if declaration.is_sound else "is refused"):
            return None, result
        headline = "The runtime misjudges a declaration."
        due = "taken" if declaration.is_sound else "refused"
        contrast = Contrast(f"{case} to be {due}", f"it {outcome}")
        return DECLARATIONS_ARE_CHECKED.broken(0, headline, contrast, step.topic), result

    async def _diverge(self, step: Step) -> tuple[Violation | None, str]:
        """A fork replays its source's journal, and this agent then draws another mark."""
        base = "/oddities/fickle-bytes" if "in_bytes" in step.details else "/oddities/fickle"
        source, fork = f"{base}/invocations/s/streams", f"{base}/forks/f/invocations/s/streams"

        async def ask(method: str, path: str, headers: dict[str, str], body: bytes) -> Exchange:
            tries = await until_answered(self._requests, method, path, "", headers, body)
            await self._rest(_REST_SECONDS)
            return tries[-1]

        typed = {"content-type": "application/json"}
        await ask("POST", f"{source}/words", typed, b'"a"')
        await ask("PUT", f"{fork}/$result", {"stream-forked-from": f"{source}/$result"}, b"")
        await ask("POST", f"{fork}/words", typed, b'"b"')
        read = await ask("GET", f"{fork}/$result", {}, b"")
        marks = set(re.findall(rb"\w+", read.reply))
        self.judgement.judged[REPLAY_GIVES_SAME.name] += bool(marks)
        if len(marks) <= 1:
            return None, "the fork is left waiting"
        headline = "An agent goes on from a replay that gave another output."
        evidence = Contrast(
            "one random mark, which the agent draws once", f"{len(marks)} different ones"
        )
        return DIVERGED_REPLAY_STOPS.broken(0, headline, evidence, step.topic), describe(read)
