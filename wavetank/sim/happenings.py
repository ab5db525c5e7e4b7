"""The kinds of thing that an event of the trace can say, with one class for each.

Code reads the type and the fields. `text` is only for people, and is made when they ask for it.
"""

from typing import ClassVar, Literal

import msgspec

# `start` and `end` bracket a topic, an `effect` changes something, and a `read` observes it.
EventKind = Literal["start", "end", "effect", "read", "fault", "detail"]


class Happening(msgspec.Struct, frozen=True, tag=True, array_like=True, gc=False):
    kind: ClassVar[EventKind]

    @property
    def text(self) -> str:
        raise NotImplementedError


class _Described(Happening, frozen=True):
    description: str

    @property
    def text(self) -> str:
        return self.description


class Started(Happening, frozen=True):
    """A client begins a step."""

    kind = "start"

    @property
    def text(self) -> str:
        return "started"


class Ended(Happening, frozen=True):
    """A step, or an invocation that no client made, is over: `append`, `m5`, `ok`."""

    kind = "end"
    action: str
    name: str
    result: str
    is_look: bool = False  # one of the harness's own reads, which change nothing

    @property
    def text(self) -> str:
        return self.result


class Struck(_Described, frozen=True):
    """A fault takes effect."""

    kind = "fault"
    fault: str  # the name of its kind
    stops_node: bool = False


class Restarted(Happening, frozen=True):
    kind = "detail"

    @property
    def text(self) -> str:
        return "restarts"


class Arrived(_Described, frozen=True):
    """The code under test begins one try of a call."""

    kind = "detail"


class Called(_Described, frozen=True):
    """A plain node runs one of its methods."""

    kind = "effect"


class Confirmed(_Described, frozen=True):
    """The code under test reports success: in an answer, or as the result of a `run`."""

    kind = "detail"


class Raised(_Described, frozen=True):
    """An error escapes from the code under test, and ends one try of a call."""

    kind = "effect"


class Retried(Happening, frozen=True):
    """An attempt has failed, and Restate will make another."""

    kind = "detail"
    error: str

    @property
    def text(self) -> str:
        return f"will retry: {self.error}"


class StateWritten(Happening, frozen=True):
    kind = "effect"
    name: str
    is_cleared: bool
    owner: str = ""  # the object whose state it is: its service and its key

    @property
    def text(self) -> str:
        return f"clear {self.name}" if self.is_cleared else f"set {self.name}"


class StateRead(Happening, frozen=True):
    kind = "read"
    name: str
    is_found: bool
    owner: str = ""

    @property
    def text(self) -> str:
        return f"get {self.name}" if self.is_found else f"get {self.name}: absent"


class StateCopied(Happening, frozen=True):
    """An attempt gets all of its object's state at once."""

    kind = "read"
    owner: str = ""

    @property
    def text(self) -> str:
        return "gets a copy of the state"


class Invoked(Happening, frozen=True):
    """A handler calls another, or sends to it."""

    kind = "effect"
    topic: str  # of the new invocation
    is_awaited: bool

    @property
    def text(self) -> str:
        return f"call {self.topic}" if self.is_awaited else f"send {self.topic}"


class StorageCalled(Happening, frozen=True):
    """A call that a story leaves out: it reads, it failed, or it is background work."""

    kind: ClassVar[EventKind] = "detail"
    verb: str
    target: str
    error: str | None = None

    @property
    def text(self) -> str:
        call = f"{self.verb} {self.target}"
        return call if self.error is None else f"{call} fails: {self.error}"


class StorageChanged(StorageCalled, frozen=True):
    kind = "effect"


class Lost(_Described, frozen=True):
    """A power loss undoes changes to a file or a directory."""

    kind = "effect"
    changes: tuple[int, ...]  # the places in the trace of the calls that made them
    path: str  # of the file or the directory that needed an fsync
    is_directory: bool


class Sent(_Described, frozen=True):
    """The code under test makes a request of another host."""

    kind = "effect"


class Answered(_Described, frozen=True):
    """A client gets one answer, in a step that may need more."""

    kind = "read"


class Changed(_Described, frozen=True):
    """Any other change that a story should show."""

    kind = "effect"


class Noted(_Described, frozen=True):
    """A detail that only a whole trace shows."""

    kind = "detail"


AnyHappening = (
    Started
    | Ended
    | Struck
    | Restarted
    | Arrived
    | Called
    | Confirmed
    | Raised
    | Retried
    | StateWritten
    | StateRead
    | StateCopied
    | Invoked
    | StorageCalled
    | StorageChanged
    | Lost
    | Sent
    | Answered
    | Changed
    | Noted
)
