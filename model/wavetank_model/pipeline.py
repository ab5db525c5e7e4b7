"""The check of both protocols together."""

from collections.abc import Iterator
from typing import NamedTuple

from wavetank_model.check import Answer, Stated
from wavetank_model.offload.views import Read
from wavetank_model.sessions.invariants import HISTORY_EQUALS_STREAM
from wavetank_model.verdict import excerpt, first_difference


class Relayed(NamedTuple):
    said: list[str]
    stream: list[str]
    read: Read
    earlier: int  # the messages that the conversation had before the reply
    problem: str


class HistoryEqualsStream(Stated):
    """A case is a message of the reply."""

    def __init__(self) -> None:
        super().__init__(HISTORY_EQUALS_STREAM)

    def judge(self, relayed: Relayed | None) -> Iterator[Answer]:
        if relayed is None:
            return
        said, stream, read, earlier, problem = relayed
        yield self.held(len(said))
        for name, seen in ("the stream", stream), ("the history", read.messages[earlier:]):
            if seen != said or problem:
                at = first_difference(said, seen)
                evidence = f"the model said {excerpt(said, at)}, and {name} is {excerpt(seen, at)}"
                headline = "The conversation is not the reply that was streamed."
                yield self.broken(headline, f"{evidence}; {problem}" if problem else evidence, read)
