"""What both versions keep in Restate's state, and what they answer."""

from typing import Any, TypedDict

import msgspec
from restate import ObjectContext, ObjectSharedContext
from restate.serde import JsonSerde, MsgspecJsonSerde

OBJECT_NAME = "ConversationHistoryExample"
META_KEY = "history/meta"

AnyContext = ObjectContext | ObjectSharedContext


class Range(TypedDict):
    firstSegment: int
    lastSegment: int


class Meta(msgspec.Struct, rename="camel", omit_defaults=True):
    message_sequence: int
    head_segment: int
    tail_segment: int
    offload: Range | None
    # How many messages precede the tail. Only `Hardened` writes it, so it also marks a takeover.
    tail_start: int | None = None
    # The idempotency key of the `offloadPrefix` that was last sent for `offload`, if it had one.
    offload_key: str | None = None


class Archived(TypedDict):
    directory: str
    messageCount: int


class View(TypedDict):
    archive: Archived | None
    recent: list[str]


_META = MsgspecJsonSerde(Meta)  # type: ignore[no-untyped-call,var-annotated]
_SEGMENT = JsonSerde[Any]()  # msgspec would refuse the lone surrogates that JavaScript allows


def empty_meta() -> Meta:
    return Meta(message_sequence=0, head_segment=0, tail_segment=0, offload=None)


def segment_key(index: int) -> str:
    return f"history/segment/{index}"


def segments_of(reserved: Range) -> range:
    return range(reserved["firstSegment"], reserved["lastSegment"] + 1)


def view_of(directory: str, archived: int, recent: list[str]) -> View:
    archive = Archived(directory=directory, messageCount=archived) if archived > 0 else None
    return View(archive=archive, recent=recent)


async def read_meta(ctx: AnyContext) -> Meta | None:
    return await ctx.get(META_KEY, _META)


async def read_segment(ctx: AnyContext, index: int) -> list[str] | None:
    segment = await ctx.get(segment_key(index), _SEGMENT)
    return None if segment is None else segment["messages"]


def write_meta(ctx: ObjectContext, meta: Meta) -> None:
    ctx.set(META_KEY, meta, _META)


def write_segment(ctx: ObjectContext, index: int, messages: list[str]) -> None:
    ctx.set(segment_key(index), {"messages": messages}, _SEGMENT)
