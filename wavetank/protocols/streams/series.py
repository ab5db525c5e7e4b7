"""Turning a stream history into the rows that the report plots.

There are three tables: each producer's requests, each reader's lag, and the forks.
"""

import re
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

from wavetank.protocols.workload import Series
from wavetank_model.streams.calls import Call, spans
from wavetank_model.streams.history import Exchange, StreamOperation

_TIME = itemgetter(0)
_OUTCOMES = {200: "accepted", 204: "duplicate", 403: "fenced", None: "no answer"}
_NAME = re.compile(r"(?:/forks(/[^/]+))?(?:/invocations/[^/]+/streams)?(/[^/]+)$")

Rows = Iterator[dict[str, Any]]


def series(history: Sequence[StreamOperation]) -> Series:
    calls = [Call(each) for each in history if isinstance(each, Exchange)]
    return {"tuples": list(_tuples(calls)), "lag": list(_lag(calls)), "forks": list(_forks(calls))}


def _tuples(calls: list[Call]) -> Rows:
    for call in calls:
        if producer := call.producer:
            yield {
                "seconds": call.start,
                "stream": _name(call.path),
                "producer": producer.id,
                "epoch": producer.epoch,
                "seq": producer.seq,
                "outcome": _OUTCOMES.get(call.status, "refused"),
            }


def _lag(calls: list[Call]) -> Rows:
    """Yields, for each reader over time, how many acknowledged appends lay past its offset."""
    appends: dict[str, list[tuple[float, str]]] = {}
    reads: dict[tuple[str, str], list[tuple[float, str]]] = {}
    for call in calls:
        if call.appended and call.offset:
            appends.setdefault(call.path, []).append((call.end, call.offset))
        elif call.method == "GET" and call.exchange.by_library:
            own = reads.setdefault((call.name, call.path), [(call.exchange.start, "")])
            own += [(span.end, span.until) for span in spans(call)]
    for (reader, path), own in reads.items():
        acknowledged = sorted(appends.get(path, []))
        offsets: list[str] = []  # sorted, of those that were acknowledged by then
        for time in sorted({t for t, _ in own + acknowledged if own[0][0] <= t <= own[-1][0]}):
            count = bisect_right(acknowledged, time, key=_TIME)
            for _, given in acknowledged[len(offsets) : count]:
                insort(offsets, given)
            offset = own[bisect_right(own, time, key=_TIME) - 1][1]
            behind = len(offsets) - bisect_right(offsets, offset)
            yield {"seconds": time, "reader": reader, "behind": behind}


def _forks(calls: list[Call]) -> Rows:
    deleted = {call.path for call in calls if call.method == "DELETE" and call.succeeded}
    for call in calls:
        if call.source and call.status == 201:
            yield {
                "source": _name(call.source),
                "fork": _name(call.path),
                "sub_offset": int(call.headers.get("stream-fork-sub-offset", 0)),
                "source_deleted": call.source in deleted,
                "fork_deleted": call.path in deleted,
            }


def _name(path: str) -> str:
    match = _NAME.search(path)
    return "".join(filter(None, match.groups()))[1:] if match else path
