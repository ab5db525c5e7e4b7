"""The finder for a change that a power loss takes after something has relied on it.

To lose a write that is still under way is normal, so that alone is never blamed.
"""

from collections.abc import Collection

from wavetank.search.story.attribution import file_of, step_name
from wavetank.search.story.graph import Cut
from wavetank.search.story.harm.diagnosis import Diagnosis, verb_of
from wavetank.sim.happenings import Arrived, Confirmed, Lost, StorageChanged
from wavetank.sim.trace import Event

_IRREVERSIBLE = ("rename", "remove", "truncate")


def lost_changes(cut: Cut, harmless_paths: Collection[str]) -> dict[int, int]:
    """Maps the place of each lost change that may matter to the place of its loss."""
    losses: dict[int, int] = {}
    told = set(cut.places)
    for place in cut.of_type(Lost):
        lost = cut.events[place].what
        assert isinstance(lost, Lost)
        if lost.path not in harmless_paths:
            for change in told.intersection(lost.changes):
                losses.setdefault(change, place)
    return losses


def find(cut: Cut, losses: dict[int, int]) -> Diagnosis | None:
    """Tries four ways in which a change can be relied on. Each gives a remark, or ""."""
    for explain in _confirmed_too_early, _named_too_lightly, _built_upon, _under_a_witness:
        remarks = {change: explain(cut, change, loss) for change, loss in losses.items()}
        if suspects := [change for change in sorted(remarks) if remarks[change]]:
            change = _likeliest(cut, suspects)
            lost = cut.events[losses[change]].what
            assert isinstance(lost, Lost)
            remark = {change: f"{remarks[change]}; the power loss undoes it"}
            unsynced = "a directory" if lost.is_directory else "a file"
            return Diagnosis(f"{unsynced} is not synced", remark, {losses[change]})
    return None


def innocent(cut: Cut, losses: dict[int, int]) -> set[int]:
    """The places of each loss and of the last write that it took, which a recovery meets."""
    changes = {
        loss: change
        for change, loss in sorted(losses.items())
        if cut.events[change].kind in ("effect", "fault")
    }
    return {*changes, *changes.values()}


def _confirmed_too_early(cut: Cut, change: int, loss: int) -> str:
    is_a_change = isinstance(cut.events[change].what, StorageChanged)
    if is_a_change and _is_confirmed(cut, change, loss):
        return "not durable yet when the call reports success"
    return ""


def _built_upon(cut: Cut, change: int, loss: int) -> str:
    """The same task goes on to a step that is safe only once this change is durable."""
    event = cut.events[change]
    if verb_of(event) not in ("open", "write"):
        return ""
    later = [each for each in cut.events[change + 1 : loss] if each.topic == event.topic]
    for step in later:
        # A new file's first name may well be lost, if the file is about to get another.
        is_its_own_rename = verb_of(event) == "open" and verb_of(step) == "rename"
        if is_its_own_rename and file_of(event) == _last_opened(later, step, event):
            return ""
        is_a_commit = verb_of(step) == "fsync" and verb_of(event) == "write"
        if verb_of(step) in _IRREVERSIBLE or (is_a_commit and file_of(step) != file_of(event)):
            return f"not durable yet when the code goes on to {step.text}"
    return ""


def _last_opened(later: list[Event], rename: Event, first: Event) -> str:
    before = [first, *later[: later.index(rename)]]
    return file_of([each for each in before if verb_of(each) == "open"][-1])


def _named_too_lightly(cut: Cut, change: int, loss: int) -> str:
    """A file's name is lost, and with it all that calls have since written there."""
    if verb_of(cut.events[change]) not in ("open", "rename"):
        return ""
    file = file_of(cut.events[change])
    for place in cut.of_type(StorageChanged):
        is_there = change < place < loss and file_of(cut.events[place]) == file
        if is_there and _is_confirmed(cut, place, loss):
            return f"its directory is not synced before {cut.calls[place]} relies on the file"
    return ""


def _under_a_witness(cut: Cut, change: int, loss: int) -> str:
    """The change was written while a witness was at the server, which then confirmed it.

    With group commit, one request's task writes for others, and the data may not say whose.
    """
    if verb_of(cut.events[change]) != "write":
        return ""
    for witness in cut.witnesses:
        has_arrived = any(place < change for place in cut.of_type(Arrived, witness))
        if has_arrived and any(change < each < loss for each in cut.of_type(Confirmed, witness)):
            return f"not durable yet when {witness} reports success"
    return ""


def _is_confirmed(cut: Cut, change: int, loss: int) -> bool:
    return any(change < place < loss for place in cut.of_type(Confirmed, cut.calls[change]))


def _likeliest(cut: Cut, changes: list[int]) -> int:
    """The change to blame: the first write, or else the last change, of a witness if any."""
    names = {step_name(witness) for witness in cut.witnesses}
    own = [
        each
        for each in changes
        if cut.calls[each] in cut.witnesses or names.intersection(cut.events[each].holds)
    ]
    writes = [each for each in own or changes if verb_of(cut.events[each]) == "write"]
    return writes[0] if writes else (own or changes)[-1]
