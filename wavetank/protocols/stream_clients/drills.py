"""Drills: scripted situations in which a client's call must end in one exact way.

They come from Golem's description of its client, so only a client that follows it is given them.
"""

from typing import NamedTuple

from wavetank.protocols.stream_clients.script import Call, Script, Trouble
from wavetank_model.streams import client_rules as rules
from wavetank_model.streams.dialogue import Due

_LARGEST_BATCH, _LARGEST_EPOCH = 8 * 2**20, 2**53 - 1
_APPEND, _HELD = (Call(),), ("plain",)
_MALFORMED = Due(rules.CHECKS_ANSWERS, ("protocol-error",))
_REFUSED = Due(rules.REFUSES_MISUSE, ("invalid-request",), 0)
_WRONG_MODE = Due(rules.MODE_MATCHES, ("protocol-error",))
_TOO_LARGE = Due(rules.SIZE_LIMITS, ("payload-too-large",))
_AFTER_CLOSE = Due(rules.REFUSES_MISUSE, ("invalid-request", "closed"))

_LOCAL_URLS = ("http://localhost", "http://App.LocalHost.:81", "http://127.9.0.1", "http://[::1]:8")
_UNSAFE_URLS = (
    *("http://streams.test", "http://notlocalhost", "http://localhost.test", "ftp://localhost"),
    *("https://user:word@streams.test", "https://streams.test:port", "https://"),
)


class Drill(NamedTuple):
    """Each of the scripts has the same ending. One with `calls` is a writer's."""

    scripts: tuple[Script, ...]
    due: Due | None = None  # of its last call; with none, the answers say what is due


def _in_both(*troubles: Trouble, retries: int = 2, token: str | None = None) -> tuple[Script, ...]:
    return tuple(
        Script(trouble=trouble, retries=retries, token=token, held=held, calls=calls)
        for trouble in troubles
        for held, calls in ((_HELD, ()), ((), _APPEND))
    )


def _at(urls: tuple[str, ...]) -> tuple[Script, ...]:
    return tuple(Script(url=url, calls=calls) for url in urls for calls in ((), _APPEND))


def _by_events(trouble: str) -> Script:
    return Script("bytes", trouble=Trouble(trouble), coming=_HELD, gap_ms=5_000, live="sse")


DRILLS = {
    "long-outage": Drill(_in_both(Trouble("503", times=11), retries=11)),
    "out-of-retries": Drill(
        _in_both(*(Trouble(name, times=9) for name in ("429", "500", "silence", "hang-up")))
    ),
    "retry-after": Drill(
        _in_both(*map(Trouble, ("503-for-long", "503-for-a-word", "429-until")), retries=1)
    ),
    "refusal": Drill(_in_both(*map(Trouble, ("400", "409", "410", "redirect")))),
    "gap": Drill((Script(trouble=Trouble("gap"), calls=_APPEND),)),
    "shut-out": Drill(
        tuple(Script(trouble=Trouble(name), calls=_APPEND) for name in ("closed", "fenced"))
    ),
    "silent-events": Drill((_by_events("no-events"),)),
    "token": Drill(_in_both(Trouble("401"), Trouble("503"), token="s3cr3t")),
    "cursor": Drill((Script(cursor="900", coming=_HELD),)),
    "deadline": Drill(
        (
            Script(deadline=1.5, coming=_HELD, gap_ms=9_000),
            Script(deadline=1.5, trouble=Trouble("503-for-long")),
        ),
        Due(rules.TIMEOUTS, ("timeout",)),
    ),
    "long-wait": Drill(
        tuple(
            Script(coming=_HELD, gap_ms=45_000, patience_ms=30_000, retries=0, live=live)
            for live in ("sse", "long-poll")
        ),
        Due(rules.TIMEOUTS, ()),
    ),
    "wrong-mode": Drill(
        (Script("text", told_kind="json"), Script("json", told_kind="bytes", held=_HELD)),
        _WRONG_MODE,
    ),
    "changed-type": Drill(
        (Script("text", trouble=Trouble("other-type", after=1), coming=_HELD),), _WRONG_MODE
    ),
    "malformed-page": Drill((Script(trouble=Trouble("no-offset")),), _MALFORMED),
    "malformed-json": Drill(
        (Script(trouble=Trouble("not-json")),),
        Due(rules.CHECKS_ANSWERS, ("decode", "protocol-error")),
    ),
    "malformed-events": Drill(
        tuple(map(_by_events, ("not-events", "bad-control", "bad-base64"))), _MALFORMED
    ),
    "wrong-ack": Drill(
        (
            Script(trouble=Trouble("no-ack"), calls=_APPEND),
            Script(trouble=Trouble("ack-of-other-epoch"), calls=_APPEND),
            Script(trouble=Trouble("ack-behind", after=1), calls=_APPEND * 2),
        ),
        _MALFORMED,
    ),
    "diverged": Drill(
        (Script(trouble=Trouble("ack-ahead"), calls=_APPEND),),
        Due(rules.CHECKS_ANSWERS, ("producer-diverged",)),
    ),
    "cancelled": Drill(
        (Script(trouble=Trouble("cancelled")),), Due(rules.ERROR_KINDS, ("cancelled",))
    ),
    "local-url": Drill(_at(_LOCAL_URLS), Due(rules.SAFE_URLS, ())),
    "unsafe-url": Drill(_at(_UNSAFE_URLS), Due(rules.SAFE_URLS, ("invalid-request",), 0)),
    "at-the-limit": Drill(
        (
            *[Script("bytes", max_bytes=len("a1;"), calls=_APPEND)] * 3,  # they cost far less
            Script(page_bytes=_LARGEST_BATCH),
        ),
        Due(rules.SIZE_LIMITS, ()),
    ),
    "large-append": Drill(
        (Script("bytes", max_bytes=len("a1;") - 1, calls=_APPEND),), _TOO_LARGE._replace(requests=0)
    ),
    "large-page": Drill((Script(page_bytes=_LARGEST_BATCH + 1),), _TOO_LARGE),
    "last-epoch": Drill(
        (Script(epoch=_LARGEST_EPOCH, calls=_APPEND),), Due(rules.REFUSES_MISUSE, ())
    ),
    "unsound-append": Drill(
        (
            Script(calls=(Call(count=0),)),
            Script("bytes", calls=(Call(count=0),)),
            Script(epoch=-1, calls=_APPEND),
            Script(epoch=_LARGEST_EPOCH + 1, calls=_APPEND),
            Script(producer="", calls=_APPEND),
            Script(calls=(Call("dispose"), Call())),
        ),
        _REFUSED,
    ),
    "append-after-close": Drill(
        (Script(calls=(Call("close_stream"), Call())), Script(calls=(Call(close=True), Call()))),
        _AFTER_CLOSE,
    ),
    "shared-reader": Drill(
        (Script(misuse="iterate-twice"), Script(misuse="two-tasks", coming=_HELD)),
        _REFUSED._replace(requests=None),
    ),
}
