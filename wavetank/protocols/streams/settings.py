"""The `[settings]` of a streams scenario."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from wavetank.protocols.streams.declaration import Declaration, declaration_from

Weight = Annotated[float, Meta(ge=0, le=1_000)]


def _share(description: str) -> Meta:
    return Meta(ge=0, le=1, description=description)


class Mix(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    write: Weight = 0  # through the writer under test
    restart: Weight = 0  # a writer gets a new epoch, and its old self writes on
    follow: Weight = 0  # the reader under test
    append: Weight = 0  # a bare POST
    produce: Weight = 0  # a POST with a tuple, which may be stale, repeated or too far ahead
    close: Weight = 0
    read: Weight = 0
    poll: Weight = 0  # one long-poll or event stream
    head: Weight = 0
    create: Weight = 0
    delete: Weight = 0
    fork: Weight = 0
    catch_up: Weight = 0  # the client under test reads what the stream holds now
    unusual: Weight = 0  # a request with rare or malformed headers, parameters or body


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    streams: Annotated[int, Meta(ge=1, le=64, description="Streams at the start")] = 1
    content: Annotated[
        Literal["mixed", "json", "text", "bytes"], Meta(description="What the streams hold")
    ] = "mixed"
    steps: Annotated[int, Meta(ge=1, le=200_000, description="Client steps in a run")] = 20
    clients: Annotated[int, Meta(ge=1, le=64, description="Clients that send bare requests")] = 4
    writers: Annotated[int, Meta(ge=1, le=64, description="Producers that use the writer")] = 2
    mix: Annotated[Mix, Meta(description="The weight of each kind of step")] = Mix(
        write=6, append=2, follow=1, read=2, head=1
    )
    in_pairs: Annotated[
        bool, Meta(description="Each stream gets one race of two steps, and little else")
    ] = False
    pace_ms: Annotated[
        int, Meta(ge=0, le=60_000, description="Time between steps; 0 lets each seed choose")
    ] = 0
    closing_share: Annotated[float, _share("The share of appends that also close")] = 0.0
    expiring_share: Annotated[float, _share("The share of streams that expire in 1 s")] = 0.0
    large_share: Annotated[float, _share("The share of appends padded to `large_bytes`")] = 0.0
    large_bytes: Annotated[int, Meta(ge=1, le=2**23, description="See `large_share`")] = 4_000
    page_bytes: Annotated[int, Meta(ge=1, le=2**23, description="The server's page size")] = 2**20
    body_bytes: Annotated[int, Meta(ge=1, le=2**24, description="Its limit on a body")] = 2**24
    live_readers: Annotated[int, Meta(ge=1, le=1_024, description="Its limit on readers")] = 1_024
    appends_per_second: Annotated[
        int, Meta(ge=0, le=100_000, description="Its limit on appends; 0 is none")
    ] = 0
    long_poll_ms: Annotated[
        int, Meta(ge=10, le=60_000, description="How long it holds a long-poll or an event stream")
    ] = 20_000
    memory_bytes: Annotated[
        int, Meta(ge=1, le=2**30, description="How much of recent appends it keeps in memory")
    ] = 2**22
    drops_old_data: Annotated[bool, Meta(description="The server may answer 410 (5.6)")] = False
    forgets_producers: Annotated[bool, Meta(description="It may forget producers (5.2.1)")] = False
    has: Annotated[
        tuple[str, ...] | str, Meta(description='The features that it is held to, or "all"')
    ] = ()
    lacks: Annotated[
        tuple[str, ...] | str, Meta(description="The features that are not checked")
    ] = ()
    choices: Annotated[
        dict[str, str], Meta(description="What it has chosen, where the protocol leaves a choice")
    ] = {}

    @property
    def declaration(self) -> Declaration:
        return declaration_from(self.has, self.lacks, self.choices)

    def __post_init__(self) -> None:
        if not any(msgspec.structs.astuple(self.mix)):
            raise ValueError("mix gives no kind of step a weight")
        declaration_from(self.has, self.lacks, self.choices)
