"""What the server stores about one invocation. All of it survives a crash of the server."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from wavetank.systems.restate.frames import Call, Command, Failure, Result
from wavetank.systems.restate.options import Options

if TYPE_CHECKING:
    from wavetank.systems.restate.endpoint import Endpoint
    from wavetank.systems.restate.invoker import Attempt

Status = Literal["sent", "queued", "running", "backing-off", "suspended", "paused", "completed"]
Outcome = bytes | Failure


class Slot(NamedTuple):
    """The place of one value in Restate's state."""

    service: str
    key: str
    name: str


class KeyedObject:
    """One key of a virtual object: its state and its lock (rule 1)."""

    def __init__(self) -> None:
        self.state: dict[str, bytes] = {}
        self.holder: Invocation | None = None
        self.queue: deque[Invocation] = deque()


class Invocation:
    def __init__(self, id: str, topic: str, call: Call, options: Options, of: KeyedObject) -> None:
        self.id = id
        self.topic = topic
        self.call = call
        self.label = ""  # what tells it from other calls of its handler, in a story
        self.options = options
        self.object = of
        self.status: Status = "sent"
        self.internal = False  # made by another invocation, so no client records its end
        self.endpoint: Endpoint | None = None  # the deployment that it is pinned to
        self.attempt: Attempt | None = None
        self.journal: list[Command] = []
        self.results: list[Result] = []
        self.wake_on: tuple[int, ...] = ()
        self.children: list[Invocation] = []
        self.waiters: list[Callable[[Outcome], None]] = []
        self.outcome: Outcome | None = None
        self.has_written = False
        self.attempts = 0
        self.failures = 0
        self.failures_since_progress = 0
        self.last_failure: Failure | None = None
        self.progress_at_us = 0
        self.outbox_free_at_us = 0
        self.completed_at_us = 0

    def explain(self) -> str:
        """Why it has not ended, in a sentence."""
        if self.status == "queued" and self.object.holder:
            return f"{self.topic} waits for the lock, and {self.object.holder.explain()}"
        text = f"{self.topic} is {self.status}"
        if self.last_failure:
            return f"{text} after {self.attempts} attempts: {self.last_failure.message}"
        if self.journal:
            return f"{text}, waiting for {self.journal[-1].kind} {self.journal[-1].name}".rstrip()
        return text
