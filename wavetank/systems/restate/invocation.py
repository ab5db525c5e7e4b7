"""What the server stores about one invocation. All of it survives a crash of the server."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import msgspec

from wavetank.systems.restate.manifest import Handler
from wavetank.systems.restate.wire import Frame

if TYPE_CHECKING:
    from wavetank.systems.restate.endpoint import Endpoint
    from wavetank.systems.restate.invoker import Attempt

Status = Literal["sent", "queued", "running", "backing-off", "suspended", "paused", "completed"]
Pairs = tuple[tuple[str, str], ...]

# What a notification is about: a completion id, a signal's index, or a signal's name.
Subject = tuple[Literal["completion_id", "signal_index", "signal_name"], int | str]


class Failure(msgspec.Struct, frozen=True):
    code: int
    message: str
    metadata: Pairs = ()


Outcome = bytes | Failure
Waiter = Callable[[Outcome], None]


class Call(msgspec.Struct, frozen=True):
    service: str
    handler: str
    key: str
    body: bytes
    idempotency_key: str | None = None
    headers: Pairs = ()

    @property
    def code_name(self) -> str:
        """`Service.handler`, for a headline, where a slash would pass for a detail of one run."""
        return f"{self.service}.{self.handler}"


class Setback(NamedTuple):
    """Why an attempt failed."""

    failure: Failure
    place: str = ""  # the line of the code under test
    command_index: int | None = None  # of the command that it was at


class Slot(NamedTuple):
    """The place of one value in Restate's state."""

    service: str
    key: str
    name: str


class Promise:
    def __init__(self) -> None:
        self.outcome: Outcome | None = None
        self.waiters: list[Waiter] = []


class KeyedObject:
    """One key of a virtual object or a workflow: its state, its lock (rule 1) and its promises."""

    def __init__(self, name: str) -> None:
        self.name = name  # its service and its key
        self.state: dict[str, bytes] = {}
        self.holder: Invocation | None = None
        self.queue: deque[Invocation] = deque()
        self.promises: dict[str, Promise] = {}


class Invocation:
    def __init__(self, id: str, topic: str, call: Call, handler: Handler, of: KeyedObject) -> None:
        self.id = id
        self.topic = topic
        self.call = call
        self.label = ""  # what tells it from other calls of its handler, in a story
        self.handler = handler
        self.object = of
        self.status: Status = "sent"
        self.has_arrived = True  # or else it is still in its parent's outbox
        self.parent: Invocation | None = None  # if no client made it, and none records its end
        self.endpoint: Endpoint | None = None  # the deployment that it is pinned to
        self.attempt: Attempt | None = None
        self.journal: list[Frame] = []  # all that follows the input
        self.unseen: dict[Subject, bool] = {}  # what its last attempt missed, and if that failed
        self.wakes_on: Any = None  # the `Future` message of its suspension
        self.awaited: dict[int, Invocation] = {}  # its open calls and attaches, by completion id
        self.children: list[str] = []  # the ids of its calls and sends, joined ones too
        self.waiters: list[Waiter] = []
        self.outcome: Outcome | None = None
        self.has_written = False
        self.attempts = 0
        self.failures = 0  # that count against its retry policy
        self.stored_failures = 0  # the count at its last long backoff
        self.failures_since_progress = 0
        self.setback: Setback | None = None  # the last, until the handler gets further
        self.due_at_us = 0  # of a delayed send
        self.stored_retry_at_us = 0  # the end of its last long backoff
        self.progress_at_us = 0
        self.outbox_empty_at_us = 0  # when its last message to another invocation arrives
        self.expires_at_us = 0  # once it has completed

    @property
    def idempotency_key(self) -> str | None:
        """The ingress makes one up for a request that has none, unless it is to a workflow."""
        if self.call.idempotency_key or self.parent or self.handler.in_workflow:
            return self.call.idempotency_key
        return self.id.removeprefix("inv_").zfill(26)

    def forget_failures(self) -> None:
        """Rule 9: what the server only held in memory goes, and what it stored stays."""
        self.failures, self.failures_since_progress = self.stored_failures, 0

    def lineage(self) -> list[Invocation]:
        """Itself, its caller, and so on as far as the one that a client made."""
        lineage = [self]
        while parent := lineage[-1].parent:
            lineage.append(parent)
        return lineage


def outcome_in(message: Any) -> Outcome:
    """Returns the message's `failure` if it has one, and otherwise the bytes of its `value`."""
    if not message.HasField("failure"):
        content: bytes = message.value.content
        return content
    failure = message.failure
    metadata = tuple((pair.key, pair.value) for pair in failure.metadata)
    return Failure(failure.code, failure.message, metadata)


def fields_of(outcome: Outcome | None) -> dict[str, Any]:
    """The fields of a notification that carries this outcome, or carries nothing."""
    if outcome is None:
        return {"void": {}}
    if isinstance(outcome, Failure):
        metadata = as_messages(outcome.metadata)
        return {"failure": {"code": outcome.code, "message": outcome.message, "metadata": metadata}}
    return {"value": {"content": outcome}}


def as_messages(pairs: Pairs) -> list[dict[str, str]]:
    return [{"key": key, "value": value} for key, value in pairs]
