"""What a round against a real server is made of: a workload, a plan, and a system.

Real handlers offload only after many messages, more than a round has time to append. So a *prefill*
fills a conversation beforehand, and a round starts from there.
"""

import asyncio
import contextlib
import secrets
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from wavetank.drive import drive, judge
from wavetank.protocols.live import LiveWorkload
from wavetank.protocols.offload.live import LiveOffload, RealDeployment
from wavetank.protocols.offload.live_prefill import NoOffload, Prefill
from wavetank.protocols.sessions.live import LivePipe
from wavetank.protocols.streams.declaration import FEATURES
from wavetank.protocols.streams.live import LiveStreams
from wavetank.search.catalog import select
from wavetank.search.histories import Header
from wavetank.search.live.choices import RoundChooser, Untried
from wavetank.search.live.target import LiveTarget
from wavetank.search.outline import load_workload
from wavetank.search.scenario import Scenario, convert
from wavetank.search.survey import Survey, survey_of
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser
from wavetank.sim.plan import Step
from wavetank.systems.live.admin import Deployment
from wavetank.systems.live.frames import FrameProxy
from wavetank.systems.live.ingress import RealArchive
from wavetank.systems.live.proxy import Proxy
from wavetank.systems.live.rig import Rig
from wavetank.systems.live.server import ENDPOINT, SERVER, OwnedServer
from wavetank.systems.live.stage import RealStage
from wavetank.systems.live.system import RealServer
from wavetank.systems.live.wire import Upstream

Table = dict[str, Any]

_NO_PREFILL = "with --prefill 0, no conversation is filled up to an offload"
_ADMIN_STARTS_SECONDS = 10  # after the ingress, in a server that wavetank has just started


@dataclass(frozen=True)
class _Recipe:
    """The settings of rounds, each as a table or as the name of a stock scenario."""

    workload: type[LiveWorkload]
    rotation: tuple[Table | str, ...]  # the seed picks one
    load: Table | str  # keeps writes in flight, for the kills to land in


_PAIRS = "streams/pairs"
_CONVERSATION = {"writers": 3, "readers": 3, "appends": 40, "reads": 30, "pace_ms": 15}
_RECIPES = {
    "streams": _Recipe(
        LiveStreams,
        (
            _PAIRS,
            "streams/lifecycle",
            _PAIRS,
            "streams/producers",
            "streams/forks",
            _PAIRS,
            "streams/close",
            "streams/readers",
        ),
        {"steps": 160, "writers": 8, "pace_ms": 2, "mix": {"write": 1}}
        | {"large_share": 0.01, "large_bytes": 500_000},
    ),
    "sessions": _Recipe(
        LivePipe, ("sessions/pipe", "sessions/cancel", "sessions/forks"), "sessions/pipe"
    ),
    "offload": _Recipe(LiveOffload, (_CONVERSATION,), _CONVERSATION),
}


@dataclass
class Round:
    system: RealServer
    workload: LiveWorkload

    async def play(self, allowed: tuple[str, ...]) -> Trial:
        system, workload = self.system, self.workload
        try:
            findings = await system.world.run(drive(system, workload))
        finally:
            await system.stop()
        if findings is None:
            self._doubt_a_silence()
            findings = judge(system, workload)  # what it saw before it was cut short still counts
        return Trial.of(system.world, workload.plan, findings, allowed)

    def _doubt_a_silence(self) -> None:
        """Makes the round undecided if the server had stopped answering by its end.

        A run is seldom long enough to call a server stuck, but it must not pass one either.
        """
        system, workload = self.system, self.workload
        seconds = system.timeout_seconds
        if system.silent_seconds > seconds and not system.had_an_outage:
            workload.undecided.append(f"at the end, the server had not answered for {seconds} s")


class Rounds:
    """Makes the rounds against one target, and holds what they share."""

    def __init__(self, target: LiveTarget, scenario: Scenario) -> None:
        self.rig = _rig_of(target)
        self.missing = frozenset[str]()  # the features that the probe found the server to lack
        self._target, self._scenario = target, scenario
        self._recipe = _RECIPES[target.protocol]
        self._untried = Untried(scenario.document.faults)
        self._prefills: list[Prefill] = []  # that wait for a round
        self._second_length = 0
        self._why_no_offload = "" if target.prefill else _NO_PREFILL

    def survey(self) -> Survey:
        idle, declared = self.idle(), load_workload(self._scenario.document.workload).talks_to
        survey = survey_of(idle.system, idle.workload, declared, ())
        not_checked = survey.not_checked | idle.system.faults_turned_off()
        if self._why_no_offload:
            not_checked |= dict.fromkeys(self._scenario.document.require, self._why_no_offload)
        return replace(survey, not_checked=not_checked)

    async def fill_first(self, seconds: float) -> None:
        """For an offload: fills a conversation up to its second offload, for the first round."""
        if self._target.protocol != "offload" or not self._target.prefill:
            return
        scout = self._prefill("scout")
        try:
            self._second_length = await scout.past_first_offload(self._target.prefill, seconds)
            self._prefills.append(scout)
        except NoOffload as error:
            self._why_no_offload = str(error)

    async def fill_second(self, may_begin: asyncio.Event) -> None:
        """Fills another conversation up to just before its first offload.

        That takes as long as the first prefill did, so rounds may play meanwhile.
        """
        if self._second_length:
            await may_begin.wait()
            second = self._prefill("second")
            with contextlib.suppress(NoOffload):  # a round's fault may have made an append fail
                await second.up_to(self._second_length)
                self._prefills.append(second)

    def header(self) -> Header:
        """What `wavetank check` must be told of the server, to judge a round's history."""
        workload = self.idle().workload
        assert isinstance(workload, LiveStreams)
        declared = workload.declared
        return Header(
            route=urlsplit(self._target.url).path if self._target.protocol == "sessions" else None,
            drops_old_data=declared.drops_old_data,
            forgets_producers=declared.forgets_producers,
            choices=dict(declared.choices),
            lacks=declared.lacks & {*FEATURES, "expiry"},
            all_headers=True,
        )

    def idle(self) -> Round:
        """A round with no step and no fault."""
        return self._bound(self._workload("probe", {}), [], RealStage(Chooser(), -1))

    def draw(self, seed: int, is_load: bool, earlier: Round | None) -> Round:
        recipe, random = self._recipe, Random(seed)
        settings = recipe.load if is_load else recipe.rotation[seed % len(recipe.rotation)]
        workload = self._workload(str(seed), settings)
        if earlier:
            workload.take_over(earlier.workload)
        if isinstance(workload, LiveOffload) and self._target.prefill:
            workload.why_no_offload = self._why_no_offload
            if self._prefills and not earlier:
                workload.start_from(self._prefills.pop(0))
        steps = list(workload.steps(random))
        chooser = RoundChooser(self._scenario.document.faults, random, len(steps), self._untried)
        return self._bound(workload, steps, RealStage(chooser, seed))

    def _prefill(self, name: str) -> Prefill:
        ingress = RealDeployment(RealStage(Chooser(), -1), self._target.object_url, self.rig)
        return Prefill(ingress, f"{self.rig.prefix}-{name}")

    def _workload(self, name: str, own: Table | str) -> LiveWorkload:
        table = (_stock(own) if isinstance(own, str) else own) | self._scenario.document.settings
        settings = convert(table, self._scenario.workload.settings, "settings")
        return self._recipe.workload(settings, f"{self.rig.prefix}-{name}", self.missing)

    def _bound(self, workload: LiveWorkload, steps: list[Step], stage: RealStage) -> Round:
        target = self._target
        system: RealServer
        if target.protocol == "offload":
            system = RealDeployment(stage, target.object_url, self.rig)
            system.archive = RealArchive(target.archive)
        else:
            system = RealServer(stage, target.url, self.rig)
        workload.bind(system, steps)
        return Round(system, workload)


def _rig_of(target: LiveTarget) -> Rig:
    upstream = Upstream(target.url, target.resolved_headers())
    rig = Rig(target.url, f"wavetank-{secrets.token_hex(4)}", Proxy(upstream))
    if target.start:
        rig.server = OwnedServer(SERVER, target.start, upstream, target.may_kill)
    if target.endpoint and target.endpoint_start:
        address = Upstream(target.endpoint, {})
        rig.endpoint = OwnedServer(ENDPOINT, target.endpoint_start, address, may_kill=True)
    if target.endpoint and target.admin:
        patience = _ADMIN_STARTS_SECONDS if target.start else 0
        rig.deployment = Deployment(target.admin, target.endpoint, target.object, patience)
        rig.frames = FrameProxy(target.endpoint, rig.endpoint)
    return rig


@cache
def _stock(name: str) -> Table:
    return select([name])[0].document.settings
