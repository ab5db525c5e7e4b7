"""The input of the stream checks: a record of what the clients of a stream server saw."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from wavetank_model.history import Operation


class Exchange(Operation, tag="http", kw_only=True):
    """`end` is when the status arrived. The outcome is `fail` if the request was never sent."""

    method: str
    path: str
    query: str = ""
    headers: dict[str, str] = {}  # noqa: RUF012  # with names in lower case
    body: bytes = b""
    client: str = ""
    status: int | None = None
    reply_headers: dict[str, str] = {}  # noqa: RUF012
    reply: bytes = b""
    complete: bool = True  # whether the reply arrived to its end
    arrivals: list[tuple[float, int]] = []  # noqa: RUF012  # when an event stream had how many bytes
    by_library: bool = False  # sent by a client library on trial, and not by the workload
    left: float | None = None  # when the client stopped waiting, if the server had not finished
    undisturbed: bool = False  # certainly no fault delayed it, or the server meanwhile

    @property
    def last_heard(self) -> float:
        """When the exchange was over for its client."""
        if self.left is not None:
            return self.left
        return self.arrivals[-1][0] if self.arrivals else self.end

    @property
    def is_served(self) -> bool:
        """Whether the server answered, with a status other than 401, 403 and 429.

        Any request may get one of those, so none of them breaks a rule.
        """
        return self.outcome == "ok" and self.status not in (401, 403, 429)


class Written(Operation, tag="write", kw_only=True):
    """A call of a writer. On a JSON stream, `data` is an array of the messages."""

    path: str
    data: bytes
    error: str = ""


class Consumed(Operation, tag="consume", kw_only=True):
    """All that one reader yielded. On a JSON stream, `data` is an array of the messages.

    A clean ending is `end` if it claims that the stream is closed. It is `caught-up` for a catch-up
    read, which claims only to have given what the stream held when the read began.
    """

    path: str
    offset: str
    data: bytes = b""
    ending: Literal["end", "caught-up", "error", "abandoned"] = "abandoned"
    checkpoint: str | None = None
    by_sse: bool = False
    error: str = ""


class Outage(Operation, tag="outage", kw_only=True):
    """The server was down or frozen, or its clock jumped. A TTL may start again after this."""

    moves_clock: bool = True  # or may have, so that no later expiry can be timed


StreamOperation = Exchange | Written | Consumed | Outage


class Limits(NamedTuple):
    body_bytes: int
    live_readers: int  # on one stream
    appends_per_second: int  # to one stream; 0 is no limit


class Declared(NamedTuple):
    """What the model must be told."""

    epoch: float | None = None  # the Unix time of the history's time 0, to judge Expires-At
    drops_old_data: bool = False  # section 5.6
    forgets_producers: bool = False  # section 5.2.1
    least_body_limit: int = 1_024  # no server has a lower one, unless it says so
    faultless: bool = False  # certainly nothing went wrong with the network or the machines
    choices: Mapping[str, str] = MappingProxyType({})  # the server's answers to `CHOICES`
    limits: Limits | None = None  # if the server has these limits and no others
    lacks: frozenset[str] = frozenset()  # the features that the server does not have
    all_headers: bool = False  # a header that the history lacks was not sent
    prompt_seconds: float | None = None  # the most that an undisturbed exchange loses on the way
