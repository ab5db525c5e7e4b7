"""A session's journal, which is a stream of its own. These are stored, so their fields are fixed.

It orders all that an agent can observe. Replaying it puts the agent where it was, and a prefix of
it is a fork.
"""

from typing import Literal

import msgspec

from wavetank_impl.streams.records import Expiry

FORMAT = 1
CONTENT_TYPE = "application/vnd.wavetank.journal"

Ending = Literal["closed", "cancelled"]


class Provenance(msgspec.Struct, array_like=True, frozen=True):
    """How a fork was asked for, which an exact retry must match."""

    source_path: str
    position: int
    sub_offset: int = 0
    slot: str = ""
    content_hash: bytes = b""
    closes: bool = False
    expiry: Expiry = Expiry()


class Began(msgspec.Struct, tag=1, array_like=True, frozen=True):
    time: float
    arguments: bytes
    fork: Provenance | None = None
    format: int = FORMAT


class Changed(msgspec.Struct, tag=2, array_like=True, frozen=True):
    """A slot grew, ended or was deleted. For an output, this completes the agent's operation."""

    time: float
    slot: str
    tail: int
    ending: Ending | None = None
    deleted: bool = False
    operation: int | None = None


class Completed(msgspec.Struct, tag=3, array_like=True, frozen=True):
    time: float
    operation: int  # they count from 0, in the order in which the agent starts them
    label: str
    result: bytes
    error: str | None = None


class Finished(msgspec.Struct, tag=4, array_like=True, frozen=True):
    time: float


Entry = Began | Changed | Completed | Finished

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode
