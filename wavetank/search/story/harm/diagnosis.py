"""What a finder answers, and the words that finders share."""

import re
from dataclasses import dataclass, field

from wavetank.search.story.attribution import action_of
from wavetank.sim.happenings import Invoked, Sent, StorageCalled
from wavetank.sim.trace import Event

_NUMBERED_WORD = re.compile(r"[\w-]*\d[\w-]*")


@dataclass
class Diagnosis:
    cause: str = ""  # with no name or number of this run, so that failures of one bug share it
    remarks: dict[int, str] = field(default_factory=dict)  # by the place of each harmful step
    context: set[int] = field(default_factory=set)  # other events that the story must show

    @property
    def places(self) -> set[int]:
        return self.context | self.remarks.keys()


def shape_of(event: Event) -> str:
    """A step without its numbers, as other calls would share it: `set history/segment/N`."""
    if isinstance(event.what, Invoked):
        return event.text.replace(event.what.topic, action_of(event.what.topic))
    return _NUMBERED_WORD.sub("N", event.text)


def is_a_commit_or_a_request(event: Event) -> bool:
    return isinstance(event.what, Sent) or verb_of(event) == "commit"


def verb_of(event: Event) -> str:
    """The verb of a call to storage, such as `fsync`. It is empty for any other event."""
    return event.what.verb if isinstance(event.what, StorageCalled) else ""
