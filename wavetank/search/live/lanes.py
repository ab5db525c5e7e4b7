"""Playing rounds side by side, until the seeds are used or the time is up."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Iterator

from wavetank.errors import BadInput
from wavetank.search import deadline
from wavetank.search.live.rounds import Round, Rounds
from wavetank.search.trial import Trial
from wavetank.systems.live.server import OwnedServer, StaysDown
from wavetank.systems.live.stage import cancel_all
from wavetank_model.general import Stall

_LANES = 6
_CLEAN_UP_SECONDS = 10


class Lanes:
    """A lane plays one round after another."""

    def __init__(
        self,
        rounds: Rounds,
        allowed: tuple[str, ...],
        on_trial: Callable[[Trial], None],
        seconds: float,
    ) -> None:
        self._rounds, self._allowed, self._on_trial = rounds, allowed, on_trial
        self._ends_at = time.monotonic() + seconds
        self._playing: list[Round] = []
        self._is_stopped = self._is_server_lost = False

    async def run(self, seeds: Iterable[int], url: str) -> None:
        rounds, server = self._rounds, self._rounds.server
        async with rounds.proxy:
            if server:
                server.needed_at = self._ends_at
                await server.first_start(self._seconds_left + deadline.GRACE_SECONDS)
            elif not await rounds.proxy.upstream.answers():
                raise BadInput(f"nothing answers at {url}")
            await self._probe()
            if self._seconds_left <= 0:
                raise deadline.OutOfTime
            await self._play(iter(seeds), server)

    @property
    def _seconds_left(self) -> float:
        return self._ends_at - time.monotonic()

    async def _probe(self) -> None:
        idle = self._rounds.idle()
        await idle.workload.prepare()
        self._rounds.missing = await idle.workload.probe()
        await self._clean_up(idle)

    async def _play(self, seeds: Iterator[int], server: OwnedServer | None) -> None:
        lanes = {
            asyncio.create_task(self._lane(seeds, is_load=bool(server) and number == 0))
            for number in range(_LANES)
        }
        keeper = {asyncio.create_task(self._keep_up(server))} if server else set()
        try:
            await self._wait(lanes)
        finally:
            # Even after an error or a Ctrl-C, each round removes what it has made.
            self._stop()
            await asyncio.wait(lanes)
            await cancel_all(keeper)
            errors = [task.exception() for task in (*keeper, *lanes) if not task.cancelled()]
        if error := next(filter(None, errors), None):
            raise error

    async def _wait(self, lanes: set[asyncio.Task[None]]) -> None:
        server = self._rounds.server
        while not all(lane.done() for lane in lanes) and not self._is_stopped:
            is_late = self._seconds_left < -deadline.GRACE_SECONDS
            # A server that never comes back must not pass, so a restart is awaited however late.
            if is_late and (server is None or server.is_steady):
                return
            await asyncio.wait(lanes, timeout=0.05)

    def _stop(self) -> None:
        self._is_stopped = True
        for each in self._playing:
            each.system.world.cut_short()

    async def _keep_up(self, server: OwnedServer) -> None:
        try:
            await server.keep_up()
        except StaysDown as error:
            self._is_server_lost = True
            if not self._playing:
                raise BadInput(f"the server has stopped; {error.evidence}") from None
            for each in self._playing:
                now = each.system.world.stamp()
                each.workload.stall = Stall(now, error.headline, error.evidence, "")
        finally:
            self._stop()

    async def _lane(self, seeds: Iterator[int], is_load: bool) -> None:
        current: Round | None = None
        try:
            while await self._may_begin() and (seed := next(seeds, None)) is not None:
                current = self._rounds.draw(seed, is_load, current)
                await self._play_round(current)
        except Exception:
            self._stop()
            raise

    async def _may_begin(self) -> bool:
        """It waits for the end of an outage, since that would be missing from the history."""
        server = self._rounds.server
        while not self._is_stopped and self._seconds_left > 0:
            if server is None or server.is_steady:
                return True
            await asyncio.sleep(0.01)
        return False

    async def _play_round(self, current: Round) -> None:
        self._playing.append(current)
        try:
            self._on_trial(await current.play(self._allowed))
        finally:
            self._playing.remove(current)
            await self._clean_up(current)

    async def _clean_up(self, ended: Round) -> None:
        if not self._is_server_lost:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLEAN_UP_SECONDS):
                    await ended.workload.clean_up()
