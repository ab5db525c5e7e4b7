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
from wavetank_model.verdict import Contrast

_LANES = 6
_CLEAN_UP_SECONDS = 10
_PREFILL_SHARE = 0.9  # of the time; if it is not done by then, rounds must still say so


class Lanes:
    """A few tasks, the lanes, each of which plays one round after another."""

    def __init__(
        self,
        rounds: Rounds,
        allowed: tuple[str, ...],
        on_trial: Callable[[Trial], None],
        seconds: float,
    ) -> None:
        self._rounds, self._allowed, self._on_trial = rounds, allowed, on_trial
        self._rig = rounds.rig
        self._ends_at = time.monotonic() + seconds
        self._playing: list[Round] = []
        self._is_stopped = self._is_server_lost = False
        self._has_played = asyncio.Event()

    async def run(self, seeds: Iterable[int]) -> None:
        async with self._rig.running(self._ends_at, deadline.GRACE_SECONDS):
            await self._probe()
            await self._rounds.fill_first(_PREFILL_SHARE * self._seconds_left)
            if self._seconds_left <= 0:
                raise deadline.OutOfTime
            await self._rig.divert()  # only now, since the prefill is quicker without the proxy
            await self._play(iter(seeds))

    @property
    def _seconds_left(self) -> float:
        return self._ends_at - time.monotonic()

    async def _probe(self) -> None:
        idle = self._rounds.idle()
        await idle.workload.prepare()
        self._rounds.missing = await idle.workload.probe()
        await self._clean_up(idle)

    async def _play(self, seeds: Iterator[int]) -> None:
        # After the first round, which is the likeliest to find something, and should not be slowed.
        filling = asyncio.create_task(self._rounds.fill_second(self._has_played))
        lanes = {asyncio.create_task(self._lane(n, seeds, filling)) for n in range(_LANES)}
        helpers = {filling, *(asyncio.create_task(self._keep_up(each)) for each in self._rig.owned)}
        try:
            await self._wait(lanes)
        finally:
            # Even after an error or a Ctrl-C, each round removes what it has made.
            self._stop()
            await asyncio.wait(lanes)
            await cancel_all(helpers)
            errors = [task.exception() for task in (*helpers, *lanes) if not task.cancelled()]
        if error := next(filter(None, errors), None):
            raise error

    async def _wait(self, lanes: set[asyncio.Task[None]]) -> None:
        while not all(lane.done() for lane in lanes) and not self._is_stopped:
            is_late = self._seconds_left < -deadline.GRACE_SECONDS
            # A server that never comes back must not pass, so a restart is awaited however late.
            if is_late and self._rig.is_steady:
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
                raise BadInput(f"the {server.role.name} has stopped; {error.evidence}") from None
            contrast = Contrast(f"the {server.role.name} to be running", error.evidence)
            for each in self._playing:
                now = each.system.world.stamp()
                each.workload.stall = Stall(now, error.headline, contrast, "")
        finally:
            self._stop()

    async def _lane(self, number: int, seeds: Iterator[int], filling: asyncio.Task[None]) -> None:
        """Plays a round for each seed that it takes from the shared iterator.

        Only lane 0 plays while the prefill goes on, since more would slow it. The others take their
        first seed before they wait, so that each keeps its own.
        """
        is_load = bool(self._rig.server) and number == 0
        current: Round | None = None
        try:
            for seed in seeds:
                if not await self._may_begin(filling if number else None):
                    return
                current = self._rounds.draw(seed, is_load, current)
                await self._play_round(current)
        except Exception:
            self._stop()
            raise

    async def _may_begin(self, after: asyncio.Task[None] | None) -> bool:
        """Waits until a round may begin, and returns False if the time runs out first.

        No round begins during an outage, since its history would not show that outage.
        """
        while not self._is_stopped and self._seconds_left > 0:
            if self._rig.is_steady and (after is None or after.done()):
                return True
            await asyncio.sleep(0.01)
        return False

    async def _play_round(self, current: Round) -> None:
        self._playing.append(current)
        try:
            self._on_trial(await current.play(self._allowed))
        finally:
            self._playing.remove(current)
            self._has_played.set()
            await self._clean_up(current)

    async def _clean_up(self, ended: Round) -> None:
        if not self._is_server_lost:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CLEAN_UP_SECONDS):
                    await ended.workload.clean_up()
