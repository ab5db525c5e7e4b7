"""Agents that read and write the streams of another server."""

import json
from collections.abc import Iterator
from itertools import pairwise
from random import Random
from typing import Any

from wavetank.protocols.sessions.agents import RETRY, worker
from wavetank.protocols.sessions.base import SessionClients
from wavetank.protocols.sessions.settings import Settings
from wavetank.protocols.sessions.system import PEER, UNAVAILABLE, WorkerSystem
from wavetank.protocols.streams import settings as streams
from wavetank.protocols.streams.clients import is_final, pause
from wavetank.protocols.streams.closing import Closing
from wavetank.protocols.streams.generate import Generator
from wavetank.protocols.streams.recorder import Recorder, describe
from wavetank.protocols.streams.workload import READER_SECONDS
from wavetank.sim.happenings import Answered
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank_impl.http import Response
from wavetank_impl.sessions.execution import current_session
from wavetank_model.check import Judgement
from wavetank_model.sessions.check import check_copy, items
from wavetank_model.sessions.invariants import OUTPUT_FOLLOWS_INPUT
from wavetank_model.sessions.replay import check_agent, count_agent
from wavetank_model.streams.calls import Call
from wavetank_model.streams.check import Checker
from wavetank_model.streams.gaps import SERVER_ERROR
from wavetank_model.streams.history import Declared, Exchange, Outage, Written
from wavetank_model.streams.invariants import FAILS_ONLY_FOR_CAUSE
from wavetank_model.verdict import Contrast, Violation

_JSON = {"content-type": "application/json"}
_MOST_TRIES = 80


def _generate(settings: Settings, random: Random) -> list[Step]:
    steps = [Step("setup", 0, "create", "c1")]
    if settings.agent == "copy":
        mix = streams.Mix(write=1)  # a bare append may land twice, and values must be unique
        steps = Generator(
            streams.Settings(content="json", steps=settings.steps, mix=mix), random
        ).steps()
        for step in steps:
            if step.details.get("flavour") == "empties":  # copied one by one, these would repeat
                del step.details["flavour"]
        steps.append(Step("closer", steps[-1].at_ms + random.randrange(40), "close", "c2"))
    for number in range(1, settings.sessions + 1):
        details = {
            "each": random.random() < 0.7,
            "sse": random.random() < 0.5,
            "unavailable": random.random() < 0.25,
        }
        if settings.agent == "branch":
            details = {name: random.randrange(4) for name in ("original", "copy")}  # type: ignore[misc]
            details["delay_ms"] = random.choice((0, 5, 100))  # type: ignore[assignment]
        at_ms, name = 10 + random.randrange(30), f"a{number}"
        details = {key: value for key, value in details.items() if value}
        steps.append(Step(f"starter-{number}", at_ms, settings.agent, name, details))
    return sorted(steps, key=lambda step: step.at_ms)


class DurableAgents(SessionClients):
    """The server under test hosts the agents. Clients write to a plain stream server, the peer."""

    talks_to = WorkerSystem

    system: WorkerSystem

    def lacks(self) -> dict[str, str]:
        if self.settings.agent == "copy":
            return super().lacks()
        return super().lacks() | {"copying-agent": 'the agent "branch" copies nothing'}

    def steps(self, random: Random) -> list[Step]:
        return _generate(self.settings, random)

    def bind(self, system: Any, plan: list[Step]) -> None:
        super().bind(system, plan)
        system.agents_transport = self
        self._agents = [step for step in plan if step.action in ("copy", "branch")]
        self._results: dict[str, Exchange] = {}

    async def prepare(self) -> None:
        await super().prepare()
        self.site.base_url, self.site.locate = "https:/", _locate

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        """The transport of the agents."""
        session = current_session.get()
        current_topic.set(
            f"{'fork of' if '/forks/' in session else 'agent'} {session.rpartition('/')[2]}"
        )
        site = self.site
        recorder = Recorder(self.system.http, site.history, site.now, session, self._on_answer)
        return await recorder.send(method, url, headers, body)

    async def play(self, step: Step) -> None:
        if step not in self._agents:
            return await super().play(step)
        clients, details, url = self.clients, step.details, self.site.url
        clients.begin(step)
        arguments = {
            "name": step.name,
            "target": url("json-1"),
            "counts": [details.get("original", 0), details.get("copy", 0)],
            "delay_ms": details.get("delay_ms", 0),
            "independent": self.settings.independent,
        }
        if step.action == "copy":
            await self._put(step, _target(step), b"")
            arguments = {"source": url("json-1"), "target": url(_target(step))}
            arguments |= {name: name in details for name in ("each", "sse")}
        answer = await self._put(step, _session(step), json.dumps(arguments).encode())
        return clients.end(step, describe(answer))

    async def finish(self) -> None:
        closing = Closing(self.clients, self.plan, READER_SECONDS)
        for step in self._agents:
            if step.action == "copy":
                await closing.ask("close", "POST", "json-1", headers={"stream-closed": "true"})
            forks = ("", ".copy") if step.action == "branch" else ("",)
            for fork in forks:
                result = f"result-{step.action}-{step.name}{fork}"
                await closing.await_end(result)
                self._results[step.name + fork] = await closing.ask("read", "GET", result)
            if step.action == "copy" and "unavailable" not in step.details:
                await closing.read_all(_target(step))
        await closing.read_everything()

    def judge(self) -> Judgement:
        history = self.history
        plain = [e for e in history if not getattr(e, "path", "").startswith(worker.mount)]
        checker = Checker([*plain, *self._acknowledged()], Declared())
        judgement = checker.judge()
        for each in plain:
            if isinstance(each, Exchange) and each.path.startswith("/down-"):
                judgement.withdraw([SERVER_ERROR], Call(each))  # that host answers nothing else
        judgement.conclude(judgement.violations)
        self._check_copies(checker, judgement)
        if not self.world.fired:
            judgement.violations += self._check_success()
            judgement.judged[FAILS_ONLY_FOR_CAUSE.name] += len(self._results)
        crashes = [e.start for e in history if isinstance(e, Outage) and e.name != "server-pause"]
        by_sender: dict[tuple[str, str], list[Call]] = {}
        for each in history:
            if isinstance(each, Exchange) and each.client.startswith(worker.mount):
                by_sender.setdefault((each.client, each.path), []).append(Call(each))
        for calls in by_sender.values():
            judgement.violations += check_agent(calls, crashes, RETRY.retries)
            judgement.judged += count_agent(calls, crashes, RETRY.retries)
            self.world.marks.update(_marks(calls, crashes))
        return judgement

    def _acknowledged(self) -> Iterator[Written]:
        for name, result in self._results.items():
            if "branch" in result.path and result.status == 200:
                for value in json.loads(result.reply):
                    topic = f"{'fork of' if '.' in name else 'agent'} {name.partition('.')[0]}"
                    data, time = json.dumps([value]).encode(), result.end
                    yield Written(
                        name=topic, start=time, end=time, outcome="ok", path="/json-1", data=data
                    )

    def _check_success(self) -> Iterator[Violation]:
        """Yields a violation for each agent that failed, though it had a target and no fault."""
        steps = {step.name: step for step in self._agents}
        for name, result in self._results.items():
            step = steps[name.partition(".")[0]]
            has_failed = result.status != 200 or "stream-cancelled" in result.reply_headers
            has_target = any(each.action == "create" for each in self.plan)
            if has_failed and has_target and "unavailable" not in step.details:
                headline = "An agent fails, though nothing went wrong."
                evidence = Contrast(
                    f"the agent {name} to finish", f"its result is {describe(result)}"
                )
                yield FAILS_ONLY_FOR_CAUSE.broken(result.end, headline, evidence, result.name)

    def _check_copies(self, checker: Checker, judgement: Judgement) -> None:
        source = items(checker, "/json-1")
        for step in self._agents:
            result = self._results.get(step.name)
            if step.action == "copy" and result and result.status == 200 and source is not None:
                is_whole = "stream-cancelled" not in result.reply_headers
                self.world.marks.add("copy-completed" if is_whole else "agent-failed")
                given = json.loads(result.reply, parse_int=float)
                for seen in items(checker, self.site.path(_target(step))), given:
                    judgement.judged[OUTPUT_FOLLOWS_INPUT.name] += 1
                    judgement.violations += check_copy(
                        source, seen or [], is_whole, f"agent {step.name}", self.site.now()
                    )

    async def _put(self, step: Step, name: str, body: bytes) -> Exchange:
        for tries in range(_MOST_TRIES):
            answer = await self.clients.requests.send(step.client, "PUT", name, "", _JSON, body)
            if is_final(answer) or name.startswith("down"):
                break
            await pause(tries)
        return answer

    def _on_answer(self, answer: Exchange) -> None:
        sent = f"POST seq {answer.headers['producer-seq']}" if answer.method == "POST" else "GET"
        self.world.record("server", answer.name, Answered(f"{sent}: {describe(answer)}"))


def _session(step: Step) -> str:
    return f"session-{step.action}-{step.name}"


def _target(step: Step) -> str:
    return f"{'down' if 'unavailable' in step.details else 'json'}-{step.name}"


def _locate(name: str) -> str:
    kind, _, rest = name.partition("-")
    if kind not in ("session", "result"):
        return f"{UNAVAILABLE if kind == 'down' else PEER}/{name}"
    method, _, branch = rest.partition("-")
    session, _, fork = branch.partition(".")
    path = f"{WorkerSystem.host}{worker.mount}/{method}"
    if fork:
        path += f"/forks/{fork}"
    path += f"/invocations/{session}"
    return path if kind == "session" else f"{path}/streams/$result"


def _marks(calls: list[Call], crashes: list[float]) -> Iterator[str]:
    for before, after in pairwise(calls):
        if any(before.start < crash < after.start for crash in crashes):
            yield "agent-replayed"
            if after.producer and after.producer == before.producer:
                yield "budget-survived-crash" if before.exchange.status == 503 else "append-resent"
