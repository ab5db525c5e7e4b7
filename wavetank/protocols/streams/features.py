"""Finding out what a server has, so that what it lacks is skipped and not held against it."""

from collections.abc import Iterable

from msgspec.structs import replace

from wavetank.protocols.streams.payloads import is_json
from wavetank.protocols.streams.requests import Requests, stream_of
from wavetank.protocols.underway import HARNESS
from wavetank.sim.cache import is_cacheable
from wavetank.sim.plan import Step
from wavetank_model.streams.history import Exchange

_JSON = {"content-type": "application/json"}
_TUPLE = {"producer-id": "probe", "producer-epoch": "0", "producer-seq": "0"}
PROBES = ("json-probe", "json-probe-fork", "json-probe-cut", "json-probe-ttl", "json-probe-end")

# Where one of these is missing, `without` leaves out the steps that use it.
WITH_STEPS = {"fork", "sub-offset", "delete", "close", "expiry", "producer", "long-poll", "sse"}
WITH_STEPS |= {"big-numbers"}

# Why a feature counts as missing. Faults, marks and invariants name features in their `needs`.
_REASONS = {
    "big-numbers": "the client's language rounds whole numbers above 2^53, so no payload has one",
    "disk": "the server was not seen to use its disk",
    "storage": "the server was not seen to use its disk",
    "cacheable": "the server lets no shared cache keep a read",
    "catch-up": "the client has no `catch_up`",
    "close-repeat": "the server does not answer 204 to the tuple that closed a stream",
    "fsync": "the server never calls `sync`",
    "resending": "the client's writer has no `retry_pending`",
    "resuming": "the client's reader has no `offset`",
}


class NoStreams(Exception):
    pass


async def missing_features(requests: Requests) -> frozenset[str]:
    """A feature is missing only if the server shows no sign of it. A wrong one is a violation."""
    stream, fork, cut, ttl, ended = PROBES
    source_path = requests.site.path(stream)

    async def ask(
        method: str, name: str, query: str = "", body: bytes = b"", **more: str
    ) -> Exchange:
        headers = _JSON | {key.replace("_", "-"): value for key, value in more.items()}
        return await requests.send(HARNESS, method, name, query, headers, body)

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
    await ask("PUT", ended)
    closes = [await ask("POST", ended, "", b'"a"', stream_closed="true", **_TUPLE) for _ in "12"]
    read = await ask("GET", stream, "offset=-1")
    has = {
        "cacheable": is_cacheable(read.reply_headers),
        "close-repeat": closes[1].status == 204,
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


def reasons(missing: Iterable[str]) -> dict[str, str]:
    return {name: _REASONS.get(name, f"the server has no {name}") for name in sorted(missing)}


def without(missing: frozenset[str], steps: list[Step]) -> list[Step]:
    if not missing:
        return steps
    if "big-numbers" in missing:
        steps = list(map(_with_no_big_number, steps))
    actions = {"fork": ["fork"], "delete": ["delete"], "close": ["close", "follow"]}
    actions |= {"producer": ["write", "produce"], "long-poll": ["poll", "follow"]}
    actions["catch-up"] = ["catch-up"]  # or the cases of ours would be credited to their client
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
        if missing.isdisjoint(s.details.get("uses", ()))
    ]


def _with_no_big_number(step: Step) -> Step:
    if step.details.get("flavour") == "big" and is_json(stream_of(step)):
        return replace(step, details=step.details | {"flavour": "plain"})
    return step
