"""The details of a step: what its server is like, and how its client is called."""

from typing import Literal

from msgspec import Struct

Kind = Literal["json", "text", "bytes"]
Method = Literal["append", "close_stream", "dispose", "restart", "create", "head", "delete"]


class Call(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One call of a method of a writer or of a handle."""

    method: Method = "append"
    flavour: str = "plain"
    count: int = 1  # of items
    close: bool = False
    ttl: int | None = None
    overlap_ms: int | None = None  # it starts so long after the call before, without waiting for it


class Trouble(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What troubles.py has under this name lets `after` requests pass, and then strikes."""

    name: str
    after: int = 0
    times: int = 1


class Script(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    # The server.
    kind: Kind = "json"
    quirks: tuple[str, ...] = ()
    size: int = 1  # scales its small pages and pieces
    trouble: Trouble | None = None
    held: tuple[str, ...] = ()  # the flavours of the appends that the stream starts with
    coming: tuple[str, ...] = ()  # and of those that others make later, before they close it
    gap_ms: int = 20  # between those
    closes_apart: bool = False  # and not with the last append

    # The client.
    variant: int = 0
    retries: int = 2
    live: Literal["sse", "long-poll"] = "long-poll"
    start: Literal["start", "middle", "now"] = "start"
    idle_ms: int = 0  # between making the reader and first asking it for an item
    stop_after: int = 0  # items, after which the reader is abandoned
    epoch: int = 0
    calls: tuple[Call, ...] = ()

    # Only for a client that follows Golem.
    drill: str = ""  # one of `drills.DRILLS`
    told_kind: Kind | None = None  # what the client is told that the stream holds, if that is wrong
    url: str = ""
    producer: str = "p"
    token: str | None = None
    cursor: str | None = None
    deadline: float | None = None
    max_bytes: int | None = None
    page_bytes: int = 0  # the stream holds one page of this size
    patience_ms: int = 1_000  # how long the server holds a live read
    misuse: Literal["", "iterate-twice", "two-tasks"] = ""
