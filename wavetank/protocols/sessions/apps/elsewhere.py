"""Replaying journals in another process, a year later, as after a redeployment.

That process has other random numbers, another hash seed, and nothing that the first kept in memory.
No action runs in a replay, so each call to a clock or to randomness in it is outside `durably`.
"""

import asyncio
import inspect
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from wavetank.protocols.sessions.apps.settings import Settings
from wavetank.protocols.sessions.apps.system import agents_in, secrets_for
from wavetank.protocols.sessions.apps.watch import Seen, Watched, is_agents_own, is_runtime, mixed
from wavetank.sim import blame
from wavetank.sim.scratch import private_directory
from wavetank.sim.world import World
from wavetank_impl.sessions import journal
from wavetank_impl.sessions.replay import Divergence
from wavetank_impl.streams.records import Record

# Each part of a date and of a time of day then differs, as does the day of the week.
_LATER_SECONDS = 401 * 86_400 + 13 * 3_600 + 31 * 60 + 7.123
_CHANCY_MODULES = ("random", "secrets", "numpy.random")
_CHANCY_UUIDS = ("uuid1", "uuid4", "uuid6", "uuid7")
_CHANCY_BUILT_INS = {
    *("time", "time_ns", "gmtime", "localtime", "strftime", "ctime", "process_time"),
    *("datetime.now", "datetime.utcnow", "datetime.today", "date.today", "urandom"),
    *("Random.random", "Random.getrandbits"),
}


class Replayed(NamedTuple):
    divergence: Divergence | None
    actions: dict[int, tuple[str, dict[str, Any]]]
    places: dict[int, str]  # by operation: the agent's line that started it
    suspects: dict[str, int]  # each line that took time or chance, and how many operations preceded


class _Traced(Watched):
    """An execution that only follows the journal, and starts no operation that is pending."""

    def replay(self, main: Any) -> Replayed:
        self._places: dict[int, str] = {}
        self._suspects: dict[str, int] = {}
        self._last_place = ""
        self._home = inspect.getfile(self.session.address.method.function)
        self.on_divergence = self.on_entry = lambda: None
        self._is_due = True
        self.start(main)
        self._outer.call_soon(self._follow)
        return Replayed(None, self.seen.actions, self._places, self._suspects)

    def operate(self, *arguments: Any, **options: Any) -> Any:
        self._places[self._started] = _own_line(sys._getframe()) or self._last_place
        return super().operate(*arguments, **options)

    def _follow(self) -> None:
        profiler = sys.getprofile()
        sys.setprofile(self._hear)
        try:
            self.catch_up()
        finally:
            sys.setprofile(profiler)
            self.stop()

    def _hear(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "return":
            place = _place(frame)
            if is_agents_own(place):
                self._last_place = blame.innermost_own([place])
                return
        if _is_chancy(frame, event, argument):
            line = _caller(frame, self._home)
            if line:
                self._suspects.setdefault(line, self._started)


def replay_all(
    settings: Settings, subjects: dict[str, Any], records: list[Record], seed: int, now: float
) -> dict[str, Replayed]:
    """`records` are all that the server stored. The result is by the path of each session."""
    agents = agents_in(subjects["app"])

    async def look() -> dict[str, Replayed]:
        await asyncio.sleep(now + _LATER_SECONDS)
        store = subjects["runtime"](agents, secrets=secrets_for(agents), transport=object()).store
        for record in records:
            store.apply(record)
        found = {}
        for path, stream in list(store.by_path.items()):
            if stream.content_type == journal.CONTENT_TYPE:
                session = store.session_type(store, store.address(path)).load()
                execution = mixed(_Traced, store.execution_type)(session, store.transport, None)
                execution.seen = Seen()
                replayed = execution.replay(store.invocation_type(execution, store.secrets).run)
                await asyncio.sleep(0.001)
                found[path] = replayed._replace(divergence=execution.seen.divergence)
        return found

    with private_directory():
        return World(seed=seed + 1).run(look())


def _is_chancy(frame: FrameType, event: str, argument: Any) -> bool:
    if event == "c_call":
        return getattr(argument, "__qualname__", "") in _CHANCY_BUILT_INS
    if event != "call":
        return False
    module, name = frame.f_globals.get("__name__", ""), frame.f_code.co_name
    is_simulated = module == "wavetank.sim.stand_ins" and name == "dispatch"  # as `time.monotonic`
    return is_simulated or module in _CHANCY_MODULES or (module == "uuid" and name in _CHANCY_UUIDS)


def _caller(frame: FrameType, home: str) -> str:
    """The agent's line, unless the call is the runtime's own, or only stamps a log record.

    `home` is the file of the agent's method, which may lie outside the code under test.
    """
    for each in _stack(frame):
        module = each.f_globals.get("__name__", "")
        if is_runtime(each.f_code.co_filename) or module.startswith(("logging", "importlib")):
            break
        place = _place(each)
        if is_agents_own(place):
            return blame.innermost_own([place])
        if place.file == home:
            return f"{module}, line {place.line}"
    return ""


def _own_line(frame: FrameType) -> str:
    return blame.innermost_own(filter(is_agents_own, map(_place, _stack(frame))))


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    """Yields the frame and its callers, as far out as the agent's loop."""
    while frame and frame.f_code.co_name != "drain":
        yield frame
        frame = frame.f_back


def _place(frame: FrameType) -> blame.Place:
    return blame.Place(frame.f_code.co_filename, frame.f_lineno)
