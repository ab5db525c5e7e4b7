"""The `[settings]` of a sessions scenario."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from wavetank.protocols.streams import settings as streams
from wavetank.protocols.streams.settings import Weight


class Mix(streams.Mix, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    cancel: Weight = 0
    manifest: Weight = 0
    watch: Weight = 0  # HEADs, and nothing else, for longer than a TTL
    misuse: Weight = 0  # a request that the route must refuse


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    agent: Annotated[
        Literal["pipe", "copy", "branch"],
        Meta(description="Uppercase; copy a stream; or fork while writing to one"),
    ] = "pipe"
    sessions: Annotated[int, Meta(ge=1, le=64, description="Sessions at the start")] = 1
    steps: Annotated[int, Meta(ge=1, le=2_000, description="Client steps in a run")] = 16
    mix: Annotated[Mix, Meta(description="For `pipe`: the weight of each kind of step")] = Mix(
        write=4, append=2, follow=1, read=1, head=1
    )
    pace_ms: Annotated[
        int, Meta(ge=0, le=60_000, description="Time between steps; 0 lets each seed choose")
    ] = 0
    closing_share: Annotated[
        float, Meta(ge=0, le=1, description="The share of appends that also close")
    ] = 0.0
    expiring_share: Annotated[
        float, Meta(ge=0, le=1, description="The share of sessions that expire in 1 s")
    ] = 0.0
    large_share: Annotated[
        float, Meta(ge=0, le=1, description="The share of appends padded to 4,000 bytes")
    ] = 0.0
    body_bytes: Annotated[int, Meta(ge=1, le=2**20, description="The limit on a body")] = 2**20
    forks: Annotated[int, Meta(ge=1, le=128, description="The limit on a session's forks")] = 128
    memory_bytes: Annotated[
        int, Meta(ge=1, le=2**30, description="For `pipe`: how much the host keeps in memory")
    ] = 2**22
    independent: Annotated[
        bool, Meta(description="For `branch`: each branch takes a new producer id")
    ] = False

    def __post_init__(self) -> None:
        self.as_streams()

    def as_streams(self) -> streams.Settings:
        return streams.Settings(
            streams=self.sessions,
            content="json",
            steps=self.steps,
            mix=self.mix,
            pace_ms=self.pace_ms,
            closing_share=self.closing_share,
            expiring_share=self.expiring_share,
            large_share=self.large_share,
            body_bytes=self.body_bytes,
        )
