"""The stream workload, against a real server."""

import contextlib
from collections.abc import Sequence

from wavetank.errors import BadInput
from wavetank.protocols.live import LiveWorkload
from wavetank.protocols.streams.closing import EXTREME_STREAM, Closing
from wavetank.protocols.streams.detection import Detector, NoStreams
from wavetank.protocols.streams.patience import PatientPolls
from wavetank.protocols.streams.requests import stream_of
from wavetank.protocols.streams.workload import Streams
from wavetank.protocols.workload import Stalled
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank.systems.live.stage import RealStage
from wavetank_model.check import Judgement
from wavetank_model.streams.history import Declared

_PATIENT_ONE_IN = 4  # of the rounds
_SETUP = "setup"  # the client that creates the first streams


class LiveStreams(LiveWorkload, Streams):
    reader_seconds = RealStage.patience_seconds
    linger_seconds = 0
    prompt_seconds = 3

    _probed: Sequence[str] = ()
    _polls: PatientPolls | None = None

    @property
    def simulated_server(self) -> None:
        return None

    @property
    def live_seconds(self) -> float:
        """How long a real server would wait is not known, so the client ends a live read."""
        return 1

    @property
    def declared(self) -> Declared:
        """A real network or machine can go wrong with no help, so no round counts as faultless."""
        return super().declared._replace(faultless=False)

    def missing(self) -> frozenset[str]:
        return self.missing_features

    def locate(self, name: str) -> str:
        return f"{self.prefix}/{name}"

    async def probe(self) -> frozenset[str]:
        detector = Detector(self.clients.requests)
        self._probed = detector.streams
        current_topic.set("probe")
        try:
            self.missing_features = await detector.missing(self.declaration)
        except NoStreams as error:
            problem = f"{self.system.url} is no stream server that we may write to: {error}"
            raise BadInput(problem) from None
        return self.missing_features

    async def prepare(self) -> None:
        """A real server can take longer to create a stream than all the other steps last."""
        await super().prepare()
        for step in self._opening_steps():
            await self.play(step)

    def scripts(self) -> dict[str, list[Step]]:
        scripts = super().scripts()
        if self._opening_steps():
            del scripts[_SETUP]
        return scripts

    def _opening_steps(self) -> list[Step]:
        """The creations at the start, unless the plan has other steps race them."""
        if any(step.at_ms == 0 and step.client != _SETUP for step in self.plan):
            return []
        return [step for step in self.plan if step.client == _SETUP]

    async def poll_patiently(self) -> None:
        if self.world.seed % _PATIENT_ONE_IN == 0 and "long-poll" not in self.missing():
            self._polls = PatientPolls(self.clients, self.missing(), self.prompt_seconds)
            await self._polls.play()

    def judge(self) -> Judgement:
        if self._polls:
            self._polls.note_undisturbed(self.history)
        return super().judge()

    async def clean_up(self) -> None:
        if not self.history or "delete" in self.missing():
            return
        closing = Closing(self.clients, [], 0)
        with contextlib.suppress(Stalled):
            for stream in reversed([*self._probed, *self.streams_made()]):
                await closing.ask("delete", "DELETE", stream)

    def streams_made(self) -> list[str]:
        """Each fork comes after its source."""
        streams = list(dict.fromkeys(map(stream_of, self.plan)))
        if self.stream_settings.expiring_share:
            streams.append(EXTREME_STREAM)
        if self._polls:
            streams.append(self._polls.stream)
        return streams
