"""The marks of the stream workload, and how each is recognised in a history.

A mark names something that a run reached, such as an old epoch being refused. A scenario requires
marks so that it cannot pass without having tested what it is for.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement

from wavetank.protocols.streams import library_marks
from wavetank.protocols.streams.generate import TTL_SECONDS
from wavetank.protocols.workload import Mark
from wavetank_model.streams.history import Exchange, StreamOperation

_RACERS = ("create", "append", "close", "delete", "recreate", "fork", "expiry")
_NEAR_EXPIRY_SECONDS = 0.01

# The feature that a server needs for each racer that not every server has.
_FEATURES = {name: name for name in ("close", "delete", "fork", "expiry")} | {"recreate": "delete"}

RACES = {
    f"{one}-races-{other}": Mark("", tuple(_FEATURES[r] for r in (one, other) if r in _FEATURES))
    for one, other in combinations_with_replacement(_RACERS, 2)
    if one != "expiry"
}
MARKS = library_marks.MARKS | {
    "zombie-fenced": Mark("An old epoch was refused", ("producer",)),
    "gap-refused": Mark("A sequence number that was too far ahead was refused", ("producer",)),
    "append-met-close": Mark("An append was refused because the stream was closed", ("close",)),
    "close-repeated": Mark(
        "The tuple that closed a stream was sent again", ("close", "producer", "close-repeat")
    ),
    "poll-woken-by-close": Mark(
        "A waiting long-poll got the last data together with the close", ("close", "long-poll")
    ),
    "poll-timed-out": Mark("A long-poll ended with no data", ("long-poll", "limits")),
    "read-paged": Mark("A read stopped short of the tail", ("limits",)),
    "fork-created": Mark("A fork was created", ("fork",)),
    "fork-inside-append": Mark("A fork was cut at a sub-offset", ("fork", "sub-offset")),
    "soft-deleted": Mark("A deleted stream was held by its forks", ("fork", "delete")),
    "recreated": Mark("A path got its second stream", ("delete",)),
    "expired": Mark("A stream that nobody had deleted was gone", ("expiry",)),
    "rate-limited": Mark("An append got 429", ("limits",)),
    "readers-limited": Mark("A live read got 429", ("limits",)),
    "too-large": Mark("A request got 413", ("limits",)),
    "unavailable": Mark("A request got 500 or 503", ("disk",)),
    "unsynced-data-dropped": Mark(
        "A power loss met data that was not synced", ("disk", "power", "own-files")
    ),
    "log-compacted": Mark("The server rewrote its log", ("disk", "limits")),
    "server-raised": Mark("The server's application raised an exception"),
}
_BY_STATUS = {403: "zombie-fenced", 410: "soft-deleted", 413: "too-large"}
_BY_STATUS |= {500: "unavailable", 503: "unavailable"}


def reached(history: Sequence[StreamOperation]) -> Iterator[str]:
    yield from library_marks.reached(history)
    created, deleted, never_deleted = set[str](), set[str](), set[str]()
    for each in history:
        if isinstance(each, Exchange) and each.status:
            if each.method == "DELETE":
                deleted.add(each.path)
                never_deleted.discard(each.path)
            elif each.status == 201:
                if each.path in created:
                    yield "recreated"
                created.add(each.path)
                if each.path not in deleted:
                    never_deleted.add(each.path)
            elif each.status == 404 and each.method != "PUT" and each.path in never_deleted:
                yield "expired"
            if mark := _BY_STATUS.get(each.status) or _mark_of(each):
                yield mark


def races(history: Sequence[StreamOperation]) -> Iterator[str]:
    running: dict[str, list[tuple[str, Exchange]]] = {}
    removed, due = set[str](), dict[str, float]()
    for each in history:
        if not isinstance(each, Exchange) or each.status is None or each.method == "HEAD":
            continue
        source = each.headers.get("stream-forked-from")
        path, racer = source or each.path, _racer(each, each.path in removed)
        if racer:
            rivals = running[path] = [r for r in running.get(path, ()) if r[1].end > each.start]
            names = [name for name, _ in rivals]
            if abs(due.get(path, -1) - each.start) < _NEAR_EXPIRY_SECONDS:
                names.append("expiry")
            for name in names:
                yield "{}-races-{}".format(*sorted((name, racer), key=_RACERS.index))
            rivals.append((racer, each))
        if each.method == "DELETE" or each.status == 404:
            removed.add(path)
        if (each.status == 201 and "stream-ttl" in each.headers) or (
            each.path in due and not source
        ):
            due[each.path] = each.start + TTL_SECONDS


def _racer(request: Exchange, was_removed: bool) -> str | None:
    if request.method == "PUT":
        if "stream-forked-from" in request.headers:
            return "fork"
        return "recreate" if was_removed else "create"
    if request.method == "POST":
        return "close" if "stream-closed" in request.headers else "append"
    return "delete" if request.method == "DELETE" else None


def _mark_of(answer: Exchange) -> str | None:
    status, sent, reply = answer.status, answer.headers, answer.reply_headers
    closed = "stream-closed" in reply
    if status == 429:
        return "readers-limited" if answer.method == "GET" else "rate-limited"
    if answer.method == "POST":
        if status == 409 and (closed or "producer-expected-seq" in reply):
            return "append-met-close" if closed else "gap-refused"
        if status == 204 and "producer-id" in sent and answer.body and closed:
            return "close-repeated"
    elif answer.method == "GET" and "live=sse" not in answer.query:
        if status == 204 and not closed:
            return "poll-timed-out"
        if status == 200 and "stream-up-to-date" not in reply:
            return "read-paged"
        if (
            status == 200
            and closed
            and "live=" in answer.query
            and answer.end > answer.start + 0.003
        ):
            return "poll-woken-by-close"
    elif status == 201 and "stream-forked-from" in sent:
        return "fork-inside-append" if "stream-fork-sub-offset" in sent else "fork-created"
    return None
