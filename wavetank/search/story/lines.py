"""Putting the chosen events into words. Only neighbours are joined, so the order stays causal."""

from collections.abc import Iterator
from itertools import groupby

import msgspec
from msgspec.structs import replace

from wavetank.search.story.attribution import step_name
from wavetank.search.story.choice import Choice
from wavetank.search.story.graph import STORAGE_NODES, Cut
from wavetank.search.story.harm import Diagnosis
from wavetank.search.story.harm.diagnosis import is_a_commit_or_a_request
from wavetank.search.story.names import span
from wavetank.sim.happenings import (
    Arrived,
    Called,
    Ended,
    Lost,
    Raised,
    Started,
    StateWritten,
    Struck,
)

_MOST_EFFECTS_IN_A_LINE = 4
_MOST_EFFECTS_WITH_A_REPEAT = 8
_MOST_LINES_OF_ONE_RESULT = 3


class Line(msgspec.Struct, frozen=True):
    """One step of a story."""

    node: str
    what: str
    result: str = ""
    fault: bool = False
    event: int = 0  # the place in the trace of the last event that it tells
    events: tuple[int, ...] = ()  # the places of all of them
    code: str = ""  # the line of the code under test that did it: "chat.py:41"
    harm: str = ""  # if this step did the harm, how


def lines_of(cut: Cut, choice: Choice, diagnosis: Diagnosis) -> list[Line]:
    def is_folded(place: int) -> bool:
        return cut.events[place].kind == "end" and cut.calls[place] not in choice.opened

    lines: list[Line] = []
    for are_folded, run in groupby(choice.places, is_folded):
        if are_folded:
            lines += _folded(cut, list(run))
        else:
            lines += _detailed(cut, list(run), diagnosis)
    return list(_counted(lines))


def _detailed(cut: Cut, places: list[int], diagnosis: Diagnosis) -> Iterator[Line]:
    """The lines of open calls.

    What one call does in a row on one node shares a line, which ends at a suspect step.
    """
    group: list[int] = []
    for place in places:
        if group and (group[-1] in diagnosis.places or not _go_together(cut, group[-1], place)):
            yield _line_of(cut, group, diagnosis)
            group = []
        group.append(place)
    yield _line_of(cut, group, diagnosis)


def _go_together(cut: Cut, one: int, other: int) -> bool:
    first, second = cut.events[one], cut.events[other]
    is_one_call = cut.calls[one] == cut.calls[other] != ""
    are_steps = {first.kind, second.kind} <= {"effect", "read", "detail"}
    is_one_try = not isinstance(second.what, Arrived)
    return is_one_call and is_one_try and are_steps and first.node == second.node


def _line_of(cut: Cut, places: list[int], diagnosis: Diagnosis) -> Line:
    last, call = cut.events[places[-1]], cut.calls[places[-1]]
    texts = _counted_texts([_text_of(cut, place) for place in places])
    has_a_repeat = last.kind == "effect" and len(set(texts)) < len(texts)
    if len(texts) > (_MOST_EFFECTS_WITH_A_REPEAT if has_a_repeat else _MOST_EFFECTS_IN_A_LINE):
        texts = [texts[0], f"… {len(texts) - 3} more", *texts[-2:]]
    what, result = call, ", ".join(texts)
    if not call or isinstance(last.what, Lost):
        what, result = result, ""
    elif call not in cut.named_calls:
        what = "in the background"
    code = last.code if _is_worth_a_look(cut, places[-1], diagnosis) else ""
    remark = diagnosis.remarks.get(places[-1], "")
    is_fault = last.kind == "fault"
    return Line(last.node, what, result, is_fault, places[-1], tuple(places), code, remark)


def _is_worth_a_look(cut: Cut, place: int, diagnosis: Diagnosis) -> bool:
    """Whether the story names the line of code of this step.

    It names those of the harmful steps. If none is known, it names those of the suspects, and the
    places where a fault met the code.
    """
    if diagnosis.remarks:
        return place in diagnosis.places
    event = cut.events[place]
    if place in diagnosis.places and is_a_commit_or_a_request(event):
        return True
    if event.node in STORAGE_NODES or event.kind == "detail" or isinstance(event.what, Raised):
        return True
    call = cut.calls[place]
    if isinstance(event.what, Called):
        is_late = any(late == place for _, late in cut.overtaken)
        return is_late or any(fault < place for fault in cut.of_kind("fault", call))
    later = [each for each in cut.by_call[call] if each > place]
    following = [each for each in later if cut.events[each].kind in ("effect", "fault")]
    return bool(following) and _stops_a_node(cut, following[0])


def _stops_a_node(cut: Cut, place: int) -> bool:
    what = cut.events[place].what
    return isinstance(what, Struck) and what.stops_node


def _text_of(cut: Cut, place: int) -> str:
    event = cut.events[place]
    if isinstance(event.what, Started):
        has_an_end = any(each.kind == "end" and each.topic == event.topic for each in cut.events)
        return "begins" if has_an_end else "begins, and never ends"
    if isinstance(event.what, Arrived):
        return "gets the same request again"
    if event.kind == "fault":
        return event.text
    if isinstance(event.what, StateWritten):
        return f"{event.text} {event.value}".rstrip()
    steps = {step_name(call) for call in cut.named_calls}
    if held := [name for name in event.holds if name in steps]:
        return f"{event.text} (with {span(held)})"
    if event.value:
        return f"{event.text} (with {event.value})"
    return event.text


def _counted_texts(texts: list[str]) -> list[str]:
    """Joins equal neighbours as `text (3 times)`. None is dropped, since it may be the bug."""
    counted = []
    for text, same in groupby(texts):
        times = len(list(same))
        counted.append(text if times == 1 else f"{text} ({times} times)")
    return counted


def _folded(cut: Cut, places: list[int]) -> Iterator[Line]:
    """The lines of calls that are told by their ends alone.

    Neighbours with one action and one result share a line. So does a long run of one result.
    """
    for _, same in groupby(places, lambda place: _ending(cut, place).result):
        run = list(same)
        groups = [list(each) for _, each in groupby(run, lambda place: _ending(cut, place).action)]
        if len(groups) > _MOST_LINES_OF_ONE_RESULT:
            groups = [run]
        yield from (_line_of_endings(cut, group) for group in groups)


def _line_of_endings(cut: Cut, places: list[int]) -> Line:
    """One line for several ends: the calls that began the work, then those they invoked."""
    depths: dict[str, int] = {}  # by action
    for place in places:
        action = _ending(cut, place).action
        depths[action] = max(depths.get(action, 0), _depth(cut, cut.calls[place]))
    places_by_depth = sorted(places, key=lambda place: depths[_ending(cut, place).action])
    least = min(depths.values())
    leading = [place for place in places if depths[_ending(cut, place).action] == least]
    result = _ending(cut, places[-1]).result
    if invoked := places_by_depth[len(leading) :]:
        result += f", and likewise {_named(cut, invoked)}"
    nodes = list(dict.fromkeys(cut.events[place].node for place in leading))
    node = nodes[0] if len(nodes) == 1 else "clients"
    return Line(node, _named(cut, leading), result, False, places[-1], tuple(places))


def _depth(cut: Cut, call: str) -> int:
    """How many handlers lie between this call and the client that began the work."""
    depth = 0
    while call in cut.invokers:
        call, depth = cut.calls[cut.invokers[call]], depth + 1
    return depth


def _named(cut: Cut, endings: list[int]) -> str:
    names: dict[str, list[str]] = {}  # by action
    for place in endings:
        names.setdefault(_ending(cut, place).action, []).append(_ending(cut, place).name)
    return "; ".join(f"{action} {span(own)}".strip() for action, own in names.items())


def _ending(cut: Cut, place: int) -> Ended:
    ending = cut.events[place].what
    assert isinstance(ending, Ended)
    return ending


def _counted(lines: list[Line]) -> Iterator[Line]:
    for _, group in groupby(lines, lambda line: replace(line, event=0, events=())):
        same = list(group)
        times = f"({len(same)} times)" if len(same) > 1 else ""
        events = tuple(place for line in same for place in line.events)
        yield replace(same[-1], result=f"{same[-1].result} {times}".strip(), events=events)
