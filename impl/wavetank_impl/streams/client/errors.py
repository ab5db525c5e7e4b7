"""The errors of the stream client, which say why a read or an append failed."""

from typing import Literal

import msgspec

ErrorKind = Literal[
    "timeout",
    "transport",
    "rate-limited",
    "unavailable",
    "permission-denied",
    "fenced",
    "not-found",
    "gone",
    "payload-too-large",
    "closed",
    "sequence-conflict",
    "producer-diverged",
    "cancelled",
    "decode",
    "invalid-request",
    "protocol-error",
]

_RETRIED = frozenset({"timeout", "transport", "rate-limited", "unavailable"})
_BY_STATUS: dict[int, ErrorKind] = {
    401: "permission-denied",
    403: "permission-denied",
    404: "not-found",
    410: "gone",
    413: "payload-too-large",
    429: "rate-limited",
}


class Failure(msgspec.Struct, frozen=True, tag=True):
    """An error as data, so that a journal can hold it."""

    kind: ErrorKind
    message: str
    retry_after: float = 0
    status: int | None = None
    epoch: int | None = None  # the one that has fenced a writer
    is_unsent: bool = False

    @property
    def is_retried(self) -> bool:
        return self.kind in _RETRIED

    @property
    def had_no_effect(self) -> bool:
        """Whether that is certain: the request never left, or the server refused it."""
        return self.is_unsent or (self.status is not None and 400 <= self.status < 500)

    def as_error(self) -> "DurableStreamError":
        return DurableStreamError(
            self.kind, self.message, self.retry_after, self.status, self.epoch
        )


class DurableStreamError(Exception):
    """`url` is that of the stream, without its query, which may hold a credential."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        retry_after: float = 0,
        status: int | None = None,
        epoch: int | None = None,
    ) -> None:
        super().__init__(kind, message, retry_after, status)
        self.kind = kind
        self.retry_after = retry_after
        self.status = status
        self.failure = Failure(kind, message, retry_after, status, epoch)
        self.url: str | None = None
        self.shows_url = False

    def __str__(self) -> str:
        text = f"{self.kind}: {self.failure.message}"
        return f"{text} ({self.url})" if self.shows_url else text


def kind_of(status: int, headers: dict[str, str]) -> ErrorKind:
    if status == 403 and "producer-epoch" in headers:
        return "fenced"
    if status == 409 and is_set(headers, "stream-closed"):
        return "closed"
    if status == 409 and "producer-expected-seq" in headers:
        return "sequence-conflict"
    return _BY_STATUS.get(status, "unavailable" if status >= 500 else "protocol-error")


def is_set(headers: dict[str, str], name: str) -> bool:
    return headers.get(name, "").lower() == "true"
