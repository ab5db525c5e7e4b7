"""The check of both protocols together: a streamed reply must end up in the conversation."""

from collections.abc import Iterator
from typing import NamedTuple

from wavetank_model.check import Answer, Stated
from wavetank_model.offload.views import Read
from wavetank_model.sessions.invariants import HISTORY_EQUALS_STREAM
from wavetank_model.verdict import Violation, differing, quote


class Relayed(NamedTuple):
    """What the model said, what the stream then held, and the last read of the conversation."""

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
                yield self._differs(name, said, seen, read, problem)

    def _differs(
        self, name: str, said: list[str], seen: list[str], read: Read, problem: str
    ) -> Violation:
        invariant, headline = self.invariant, "The conversation is not the reply that was streamed."
        missing = [message for message in said if message not in seen]
        repeated = [message for message in said if seen.count(message) > 1]
        if missing:
            invariant = invariant.doing("lost-data")
            headline = f"{quote(missing[0])} was streamed, and {name} does not have it."
        elif repeated:
            invariant = invariant.doing("repeated-effect")
            headline = f"{quote(repeated[0])} was streamed once, and {name} has it more often."
        harmed = [f"say {message.lower()}" for message in (missing or repeated)[:1]]
        contrast = differing(said, seen, problem)
        return invariant.broken(read.end, headline, contrast, *harmed, read.name)
