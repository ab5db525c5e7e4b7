"""Giving each life of a session a path of its own, so that no path has more than one."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from wavetank_model.sessions.expiry import Clock
from wavetank_model.sessions.lives import Reading, may_end_from
from wavetank_model.sessions.route import Branch
from wavetank_model.streams.calls import Call
from wavetank_model.streams.history import Consumed, Exchange, Written


class Renaming:
    """Moves the calls to a session and its forks to one path for each life."""

    def __init__(self, readings: Mapping[Branch, Reading]) -> None:
        self._readings = readings
        self._met = {
            (branch, call): number
            for branch, reading in readings.items()
            for call, number in reading.met
        }

    def exchanges(self, branch: Branch, clock: Clock) -> Iterator[Exchange]:
        lives = self._readings[branch].lives
        for call in branch.every_call:
            number = self._life_of(branch, call)
            path, headers = _moved(call.path, branch, number), self._headers_of(branch, call)
            exchange = replace(call.exchange, path=path, headers=headers)
            yield exchange
            # A change with no answer may take effect in any later life.
            if call.method in ("POST", "DELETE") and call.status is None:
                for later in range(number + 1, len(lives)):
                    yield replace(exchange, path=_moved(call.path, branch, later), by_library=False)
        for number, life in enumerate(lives):
            if (start := may_end_from(life, clock)) < math.inf:
                # It cancels the open slots, which a waiting reader may see.
                path = _moved(branch.path, branch, number)
                yield Exchange(name="the expiry", start=start, method="DELETE", path=path)

    def library_call(self, branch: Branch, each: Written | Consumed) -> Written | Consumed | None:
        """Returns a library's call, moved to the path of the life that it met.

        Returns None for a reader that went on from one life into the next.
        """
        by_success: defaultdict[bool, list[int]] = defaultdict(list)
        for call in branch.named(each.name):
            if each.start <= call.exchange.start <= each.end:
                by_success[call.succeeded].append(self._life_of(branch, call))
        numbers = by_success[True] or by_success[False][-1:] or [0]
        if isinstance(each, Consumed) and len(set(numbers)) > 1:
            return None
        return replace(each, path=_moved(each.path, branch, numbers[-1]))

    def _headers_of(self, branch: Branch, call: Call) -> dict[str, str]:
        if call.source:
            for source in branch.family:
                if call.source.startswith(f"{source.path}/"):
                    moved = _moved(call.source, source, self._life_of(source, call))
                    return call.headers | {"stream-forked-from": moved}
        return call.headers

    def _life_of(self, branch: Branch, call: Call) -> int:
        """Returns the number of the life that a request met.

        If its answer showed no life, this is the first that it may have met.
        """
        if (branch, call) in self._met:
            return self._met[branch, call]
        lives = self._readings[branch].lives
        if len(lives) < 2:
            return 0
        return sum(bool(life.ending and life.ending.end < call.start) for life in lives[:-1])


def _moved(path: str, branch: Branch, number: int) -> str:
    return f"{branch.path}(life {number + 1}){path.removeprefix(branch.path)}" if number else path
