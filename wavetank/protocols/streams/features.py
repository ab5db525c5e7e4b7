"""Finding out what a server has, so that what it lacks is skipped and not held against it."""

from collections.abc import Iterable

from wavetank.protocols.streams.marks import RACES
from wavetank.protocols.streams.requests import Requests, stream_of
from wavetank.sim.plan import Step
from wavetank_model.streams.history import Exchange

_JSON = {"content-type": "application/json"}
_TUPLE = {"producer-id": "probe", "producer-epoch": "0", "producer-seq": "0"}
PROBES = ("json-probe", "json-probe-fork", "json-probe-cut", "json-probe-ttl")

# The invariants and marks that each feature bears on. Every race that names it belongs here too.
_NEEDING = {
    "fork": ("fork-isolation", "fork-created", "fork-inside-append", "soft-deleted"),
    "sub-offset": ("fork-inside-append",),
    "expiry": ("expires-on-time", "expired"),
    "delete": ("delete-is-final", "recreated", "soft-deleted"),
    "close": (
        "closed-is-final",
        "append-met-close",
        "close-repeated",
        "poll-woken-by-close",
        "reader-ended",
    ),
    "producer": (
        *("idempotent-producer", "epoch-fencing", "pending-append-unchanged", "retry-met-append"),
        *("zombie-fenced", "gap-refused", "close-repeated"),
    ),
    "sse": ("early-end",),
    "long-poll": ("poll-timed-out", "poll-woken-by-close", "reader-ended", "reader-resumed"),
}


class NoStreams(Exception):
    pass


async def missing_features(requests: Requests, source_path: str) -> frozenset[str]:
    """A feature is missing only if the server shows no sign of it. A wrong one is a violation."""
    stream, fork, cut, ttl = PROBES

    async def ask(
        method: str, name: str, query: str = "", body: bytes = b"", **more: str
    ) -> Exchange:
        headers = _JSON | {key.replace("_", "-"): value for key, value in more.items()}
        return await requests.send("harness", method, name, query, headers, body)

    created = await ask("PUT", stream)
    if created.status not in (200, 201) or "stream-next-offset" not in created.reply_headers:
        answer = f"answers {created.status}" if created.status else "gets no answer"
        raise NoStreams(f"a PUT of a new stream {answer}, with no Stream-Next-Offset")
    produced = await ask("POST", stream, "", b'["a","b"]', **_TUPLE)
    await ask("PUT", fork, stream_forked_from=source_path)
    start = created.reply_headers["stream-next-offset"]
    await ask(
        "PUT",
        cut,
        stream_forked_from=source_path,
        stream_fork_offset=start,
        stream_fork_sub_offset="1",
    )
    await ask("PUT", ttl, stream_ttl="3600")
    expiring = await ask("HEAD", ttl)
    has = {
        "producer": "producer-seq" in produced.reply_headers
        or "producer-epoch" in produced.reply_headers,
        "fork": b'"b"' in (await ask("GET", fork)).reply,
        "sub-offset": b'"a"' in (await ask("GET", cut)).reply,
        "expiry": expiring.status == 200
        and (await ask("PUT", ttl, stream_ttl="7200")).status == 409,
        "long-poll": (await ask("GET", stream, "live=long-poll&offset=-1")).status == 200,
        "close": "stream-closed" in (await ask("POST", stream, stream_closed="true")).reply_headers,
        "sse": "event-stream"
        in (await ask("GET", stream, "live=sse&offset=-1")).reply_headers.get("content-type", ""),
        "delete": (await ask("DELETE", ttl)).status in (200, 204),
    }
    return frozenset(name for name, is_there in has.items() if not is_there)


def not_checked(missing: Iterable[str]) -> list[str]:
    names = [name for feature in missing for name in _NEEDING[feature]]
    racers = {*missing, *["recreate"] * ("delete" in missing)}
    return names + [race for race in RACES if racers.intersection(race.split("-races-"))]


def without(missing: frozenset[str], steps: list[Step]) -> list[Step]:
    if not missing:
        return steps
    actions = {"fork": ["fork"], "delete": ["delete"], "close": ["close", "follow"]}
    actions |= {"producer": ["write", "produce"], "long-poll": ["poll", "follow"]}
    details = {"sub-offset": "sub_offset", "expiry": "expiry", "close": "close", "sse": "sse"}
    details["producer"] = "as_producer"
    dropped = {action for feature in missing for action in actions.get(feature, ())}
    hidden = {details.get(feature) for feature in missing}
    forks = (
        {stream_of(step) for step in steps if step.action == "fork"} if "fork" in missing else ()
    )
    return [
        Step(
            s.client,
            s.at_ms,
            s.action,
            s.name,
            {k: v for k, v in s.details.items() if k not in hidden},
        )
        for s in steps
        if s.action not in dropped and stream_of(s) not in forks
    ]
