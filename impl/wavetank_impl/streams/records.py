"""Every change to the streams. These are stored, so their tags and field order are fixed."""

from typing import NamedTuple

import msgspec


class Producer(NamedTuple):
    id: str
    epoch: int
    seq: int


class Expiry(NamedTuple):
    ttl: int | None = None
    deadline: float | None = None  # in Unix time


class Origin(NamedTuple):
    """A fork as it was asked for."""

    path: str
    position: int
    sub_offset: int


class Created(msgspec.Struct, tag=1, array_like=True, frozen=True):
    stream: int
    path: str
    content_type: str
    expiry: Expiry = Expiry()
    source: int | None = None
    origin: Origin | None = None


class Appended(msgspec.Struct, tag=2, array_like=True, frozen=True, gc=False):
    """Data, closure and writer state are one record, so no crash can part them."""

    stream: int
    data: bytes
    closes: bool = False
    producer: Producer | None = None
    stream_seq: str | None = None


class Deleted(msgspec.Struct, tag=3, array_like=True, frozen=True):
    stream: int


class Stored(msgspec.Struct, tag=4, array_like=True, frozen=True):
    """The stream's data file is synced, and holds its appends up to `tail`."""

    stream: int
    tail: int
    size: int  # of the file
    fill: int  # the weight of its last span
    starts: list[int]  # the position at which each new span starts
    offsets: list[int]  # and where it is in the file


Record = Created | Appended | Deleted | Stored


def weight(record: Record) -> int:
    """About how many bytes a record takes in the log."""
    if isinstance(record, Appended):
        writer = len(record.producer.id if record.producer else "") + len(record.stream_seq or "")
        return 48 + len(record.data) + writer
    if isinstance(record, Created):
        return 80 + len(record.path) + len(record.content_type)
    return 64 + 16 * len(record.starts) if isinstance(record, Stored) else 96
