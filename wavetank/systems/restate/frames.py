"""What the server and the endpoint say to each other during one attempt."""

from typing import Any, ClassVar, Literal

import msgspec

CommandKind = Literal[
    "get", "keys", "set", "clear", "clear-all", "run", "sleep", "call", "send", "cancel", "output"
]

CANCELLED = -1  # the handle of the cancel signal; every other handle is a position in the journal
JOURNAL_MISMATCH = 570


class Failure(msgspec.Struct, frozen=True):
    code: int
    message: str


class Call(msgspec.Struct, frozen=True):
    service: str
    handler: str
    key: str
    body: bytes
    idempotency_key: str | None = None
    delay_ms: int = 0


class Command(msgspec.Struct):
    """A journal entry. On replay, its kind, name and payload must all match (rule 6)."""

    kind: CommandKind
    name: str = ""
    payload: Any = None
    eager: bool = False  # a read that the endpoint answered itself, with `answer`
    answer: Any = None


class Result(msgspec.Struct):
    """From the server: a command's result. From the endpoint: a run's result, to be journaled."""

    kind: ClassVar[str] = "result"
    handle: int
    value: Any


class Start(msgspec.Struct):
    invocation_id: str
    call: Call
    journal: list[Command]
    results: list[Result]
    state: dict[str, bytes | None]
    partial: bool  # keys missing from `state` must be read lazily
    failures_since_progress: int
    ms_since_progress: int


class Error(msgspec.Struct):
    """The attempt failed and should be retried."""

    kind: ClassVar[str] = "error"
    failure: Failure
    retry_after_ms: int | None = None


class Suspend(msgspec.Struct):
    """From the server: please suspend. From the endpoint: wake me for any of these."""

    kind: ClassVar[str] = "suspend"
    handles: tuple[int, ...] = ()
    results_seen: int = 0


def id_handle(handle: int) -> int:
    """The second result of a call or send: the id of the invocation that it made."""
    return CANCELLED - 1 - handle
