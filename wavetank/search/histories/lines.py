"""The lines of a history file: an optional header, and then one line for each operation."""

from typing import Annotated, Literal

import msgspec

FORMAT = 1
_Time = Annotated[float, msgspec.Meta(ge=-1e19, le=1e19)]
_Status = Annotated[int, msgspec.Meta(ge=100, le=599)]


class Header(msgspec.Struct, forbid_unknown_fields=True):
    """The first line: what the model must be told of the server."""

    format: int = FORMAT
    route: str | None = None
    epoch: _Time | None = None
    drops_old_data: bool = False
    forgets_producers: bool = False
    choices: dict[str, str] = {}
    lacks: frozenset[str] = frozenset()
    all_headers: bool = False


class _Timed(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    start: _Time
    end: _Time | None = None


class RequestLine(_Timed, kw_only=True):
    """One HTTP request to a stream server or a session route, with its answer."""

    method: Literal["GET", "HEAD", "PUT", "POST", "DELETE", "OPTIONS"]
    url: str
    client: str = ""
    headers: dict[str, str] = {}
    body: str = ""
    body_base64: bytes = b""
    status: _Status | None = None
    reply_headers: dict[str, str] = {}
    reply: str = ""
    reply_base64: bytes = b""
    complete: bool = True


class CallLine(_Timed, kw_only=True):
    """One call to the offload's handlers, or an outage of the server."""

    action: Literal["append", "history", "outage"]
    conversation: str = ""
    message: str | None = None
    messages: list[str] | None = None
    keyed: bool = True
