"""Telling a trace as the few steps that explain a violation.

A topic that a fault touched, or that raced the witness, is told step by step. Every other topic
folds into its ending, and neighbouring endings of one kind fold into one line.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from wavetank.sim.clock import SECOND
from wavetank.sim.happenings import Ended
from wavetank.sim.trace import Event
from wavetank_model.verdict import Violation

_NUMBERED = re.compile(r"([a-z]?)(\d+)(?:\.\.(\d+))?")
_MOST_EFFECTS_IN_A_LINE = 4


class Line(msgspec.Struct, frozen=True):
    node: str
    what: str
    result: str = ""
    fault: bool = False
    event: int = 0  # the place in the trace of the last event that it tells
    events: tuple[int, ...] = ()  # the places of all of them
    code: str = ""  # the line of the code under test that did it: "chat.py:41"
    harm: str = ""  # if this step did the harm, a few words that say how: "never synced"


def tell(events: Sequence[Event], violation: Violation) -> list[Line]:
    events = [event for event in events if event.time_us <= round(violation.time * SECOND)]
    endings = [
        i for i, e in enumerate(events) if e.kind == "end" and e.topic in violation.witnesses
    ]
    if endings and events[endings[-1]].time_us == events[-1].time_us:
        del events[endings[-1] + 1 :]
    opened = _opened_topics(events, violation)
    witnesses = set(violation.witnesses)
    places = {id(event): place for place, event in enumerate(events)}
    shown = [event for event in events if _is_shown(event, opened, witnesses)]
    # The harness's own looks change nothing, and only the last can have seen the violation.
    shown = [e for e in shown[:-1] if e.topic in opened or not _is_a_look(e)] + shown[-1:]
    lines: list[Line] = []
    for is_folded, run in groupby(shown, lambda event: event.topic not in opened):
        told = (_fold if is_folded else _detail)(list(run))
        lines += (replace(line, event=places[id(last)]) for line, last in told)
    return list(_counted(lines))


def _counted(lines: list[Line]) -> Iterator[Line]:
    for _, same in groupby(lines, lambda line: replace(line, event=0)):
        *earlier, last = same
        times = f"({len(earlier) + 1} times)" if earlier else ""
        yield replace(last, result=f"{last.result} {times}".strip())


def _opened_topics(events: Sequence[Event], violation: Violation) -> set[str]:
    opened = {"", *violation.witnesses, *(event.topic for event in events if event.kind == "fault")}
    for witness in violation.witnesses:
        own = [(i, e) for i, e in enumerate(events) if e.topic == witness]
        # A server's reads race other calls. A client's are only the answers that it got.
        reads = [i for i, e in own if e.kind == "read" and e.node != own[0][1].node]
        if reads:
            ended = {e.topic for e in events[: reads[0]] if e.kind == "end"}
            opened |= {e.topic for e in events[: reads[-1]] if e.kind == "effect"} - ended
    if not violation.witnesses and events:
        # A step broke the rule, so the last topic that changed anything is the culprit.
        effects = [e for e in events if e.kind == "effect" and e.time_us == events[-1].time_us]
        opened.update(event.topic for event in effects)
    return opened


def _is_a_look(event: Event) -> bool:
    return isinstance(event.what, Ended) and event.what.is_look


def _is_shown(event: Event, opened: set[str], witnesses: set[str]) -> bool:
    if event.topic not in opened:
        return event.kind == "end"
    if event.kind == "read":
        return event.topic in witnesses
    return event.kind in ("effect", "fault", "end")


def _detail(events: list[Event]) -> Iterator[tuple[Line, Event]]:
    def together(event: Event) -> object:
        return (
            (event.topic, event.node)
            if event.topic and event.kind in ("effect", "read")
            else id(event)
        )

    for _, run in groupby(events, together):
        first, *rest = run
        texts = list(dict.fromkeys(event.text for event in (first, *rest)))
        if len(texts) > _MOST_EFFECTS_IN_A_LINE:
            texts = [texts[0], "…", *texts[-2:]]
        told = (first.topic, ", ".join(texts)) if first.topic else (first.text, "")
        yield Line(first.node, *told, first.kind == "fault"), rest[-1] if rest else first


def _fold(endings: list[Event]) -> Iterator[tuple[Line, Event]]:
    groups: dict[tuple[str, str], list[Event]] = {}
    for event in endings:
        kind = _ending(event).action, _ending(event).result
        groups[kind] = [*groups.pop(kind, ()), event]  # a line stands where its last ending does
    for (action, result), group in groups.items():
        nodes = {event.node for event in group}
        names = _span([_ending(event).name for event in group])
        node = nodes.pop() if len(nodes) == 1 else "clients"
        yield Line(node, f"{action} {names}".strip(), result), group[-1]


def _ending(event: Event) -> Ended:
    assert isinstance(event.what, Ended)
    return event.what


def _span(names: list[str]) -> str:
    """`m1, m2, m3` as `m1..m3`, and `0..0, 1..2` as `0..2`."""
    spans: list[tuple[str, int, int] | str] = []
    for name in dict.fromkeys(names):
        match = _NUMBERED.fullmatch(name)
        if match is None:
            spans.append(name)
            continue
        letter, first, last = match[1], int(match[2]), int(match[3] or match[2])
        if (
            spans
            and not isinstance(before := spans[-1], str)
            and before[::2] == (letter, first - 1)
        ):
            first = before[1]
            spans.pop()
        spans.append((letter, first, last))
    return ", ".join(span if isinstance(span, str) else _range(*span) for span in spans)


def _range(letter: str, first: int, last: int) -> str:
    return f"{letter}{first}" if letter and first == last else f"{letter}{first}..{letter}{last}"
