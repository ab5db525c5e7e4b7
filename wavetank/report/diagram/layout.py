"""What a space-time diagram shows, in lanes and rows, with no word on how it looks.

Each step gets a row. Around the steps go smaller rows, for the events that a reader needs to follow
them: where a call begins and ends, where a message leaves and arrives, and where a node stops and
comes back. Rows keep the order of the run, and say nothing of how much time lies between them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from wavetank.search.failure import Failure
from wavetank.search.story import Line, happens_before
from wavetank.search.story.attribution import calls_of
from wavetank.sim.clock import SECOND
from wavetank.sim.happenings import Invoked, Restarted, Struck
from wavetank.sim.trace import NETWORK, Event

_MOST_STEPS = 150
_MOST_HOPS = 4  # of the messages that lead to one step: client, server, handler, and back

Shape = Literal["step", "several", "fault", "harm", "witness"]
Key = Shape | Literal["message", "call", "down"]
MEANINGS: dict[Key, str] = {
    "step": "a step",
    "several": "several calls; the last is drawn",
    "fault": "a fault strikes",
    "harm": "the harm is done",
    "witness": "the violation shows",
    "message": "a message",
    "call": "a call is under way",
    "down": "the node is down",
}


@dataclass
class Row:
    lane: int
    number: int | None = None  # only a step has a number, and a shape
    shape: Shape | None = None
    what: str = ""
    result: str = ""
    flags: list[tuple[Shape, str]] = field(default_factory=list)  # what is special, in words
    notes: list[str] = field(default_factory=list)  # where and when
    code: str = ""  # the line that did the harm


class Span(NamedTuple):
    """A stretch of one lane. If it has no end in the diagram, `last` is the number of rows."""

    lane: int
    first: int
    last: int
    name: str
    track: int = 0  # calls that overlap in one lane stand side by side


@dataclass
class Layout:
    lanes: list[str]
    rows: list[Row]
    messages: list[tuple[int, int]] = field(default_factory=list)  # from a row to a later one
    calls: list[Span] = field(default_factory=list)
    outages: list[Span] = field(default_factory=list)
    remark: str = ""  # what is left out

    @property
    def legend(self) -> list[Key]:
        drawn: set[Key | None] = {row.shape for row in self.rows}
        if self.messages:
            drawn.add("message")
        if self.calls:
            drawn.add("call")
        if self.outages:
            drawn.add("down")
        return [key for key in MEANINGS if key in drawn]

    @property
    def description(self) -> str:
        """What the lines say and the text of the steps does not, for those who cannot see them."""
        sentences = [f"A space-time diagram, with a lane for each of: {', '.join(self.lanes)}."]
        for state, spans in ("under way", self.calls), ("down", self.outages):
            for span in spans:
                steps = [r.number for r in self.rows[span.first : span.last + 1] if r.shape]
                if len(steps) > 1:
                    sentences.append(f"{span.name} is {state} from step {steps[0]} to {steps[-1]}.")
        return " ".join(sentences)


def of_failure(failure: Failure) -> Layout:
    steps = list(enumerate(failure.story, 1))
    layout = _of_steps(failure.events, steps[-_MOST_STEPS:])
    if len(steps) > _MOST_STEPS:
        layout.remark = f"Only the last {_MOST_STEPS} of {len(steps):,} steps are drawn."
    elif not failure.events:
        layout.remark = "This failure holds no trace, so its messages and calls cannot be drawn."
    elif failure.requests:
        layout.remark = "What a real server does inside is not recorded, and so not drawn."
    if steps:
        last = next(row for row in reversed(layout.rows) if row.shape)
        last.shape = "witness"
        moment = "" if _ends_with_an_answer(failure) else " after this"
        last.flags.append(("witness", MEANINGS["witness"] + moment))
    return layout


def of_trace(events: Sequence[Event], places: Sequence[int]) -> Layout:
    layout = _of_steps(events, [(p, _line_of(events[p], p)) for p in places[:_MOST_STEPS]])
    layout.remark = "Each number is that of an event in the trace."
    if len(places) > _MOST_STEPS:
        layout.remark += f" Only the first {_MOST_STEPS} of {len(places):,} events are drawn."
    return layout


def _ends_with_an_answer(failure: Failure) -> bool:
    """If not, it was a later look at the system that found the violation, or a wait in vain."""
    last = failure.story[-1]
    if failure.harm == "stall" or last.fault:
        return False
    if not 0 <= last.event < len(failure.events):  # it holds no trace that could say otherwise
        return True
    return failure.events[last.event].kind in ("end", "read")


def _line_of(event: Event, place: int) -> Line:
    words = f"{event.text} {event.value}".rstrip()
    what, result = (event.topic, words) if event.topic else (words, "")
    return Line(event.node, what, result, event.kind == "fault", place)


def _of_steps(events: Sequence[Event], steps: Sequence[tuple[int, Line]]) -> Layout:
    """`steps` are lines with their numbers, in the order in which they are to be read."""
    if steps and all(0 <= line.event < len(events) for _, line in steps):
        return _Traced(events, steps).layout()
    lanes = list(dict.fromkeys(line.node for _, line in steps))
    return Layout(lanes, [_step(lanes.index(line.node), number, line) for number, line in steps])


def _step(lane: int, number: int, line: Line) -> Row:
    row = Row(lane, number, "step", line.what, line.result, notes=[line.node])
    if line.fault:
        row.shape = "fault"
        row.flags.append(("fault", "fault"))
    if line.harm:
        row.shape = "harm"
        row.flags.append(("harm", f"the harm: {line.harm}"))
        row.code = line.code
    return row


class _Traced:
    """Lays out steps that have a trace behind them. A `place` is an index into that trace."""

    def __init__(self, events: Sequence[Event], steps: Sequence[tuple[int, Line]]) -> None:
        self.steps = steps
        self.told = {line.event for _, line in steps}
        self.events = events[: max(self.told) + 1]
        self.graph = happens_before(self.events)
        self.call_of = _with_copies_joined(self.events)
        self.places_of: dict[str, list[int]] = defaultdict(list)
        for place, call in enumerate(self.call_of):
            self.places_of[call].append(place)
        self.calls = dict(self._calls())
        self.messages = sorted(set(self._messages()))
        shown = self.told | self.calls.keys() | {end for pair in self.messages for end in pair}
        self.lanes = self._lanes(shown)
        self.outages = dict(self._outages(min(shown)))
        ends = {end for end in (*self.calls.values(), *self.outages.values()) if end is not None}
        self.context = (shown | ends | self.outages.keys()) - self.told
        self.rows: list[Row] = []
        self.row_of: dict[int, int] = {}

    def layout(self) -> Layout:
        self._fill_rows()
        messages = {(self.row_of[sent], self.row_of[heard]) for sent, heard in self.messages}
        calls = [self._span(*pair, self.call_of[pair[0]]) for pair in self.calls.items()]
        outages = [self._span(*pair, self.events[pair[0]].node) for pair in self.outages.items()]
        return Layout(
            self.lanes,
            self.rows,
            sorted((sent, heard) for sent, heard in messages if sent < heard),
            _side_by_side([call for call in calls if call.first < call.last]),
            [outage for outage in outages if outage.first < outage.last],
        )

    def _calls(self) -> Iterator[tuple[int, int | None]]:
        """Where each call that a step belongs to begins, and where it ends if it does."""
        invoked = {e.what.topic for e in self.events if isinstance(e.what, Invoked)}
        for call in sorted({self.call_of[place] for place in self.told} - {""}):
            own = self.places_of[call]
            first = self.events[own[0]]
            ends = [p for p in own if self.events[p].kind == "end"]
            ends = [p for p in ends if self.events[p].node == first.node]  # and not of a copy
            # What a node does by itself, such as starting up, has a topic and is no call.
            if first.kind == "start" or ends or call in invoked:
                yield own[0], ends[-1] if ends else None

    def _messages(self) -> Iterator[tuple[int, int]]:
        """The first request of each call, and the last few messages that led to each step."""
        for start in self.calls:
            if self.events[start].kind == "start":
                own = self.places_of[self.call_of[start]]
                heard = next((place for place in own if self._sender(place) == start), None)
                if heard is not None:
                    yield start, heard
        for step in self.told:
            place = step
            for _ in range(self._hops(step)):
                if (message := self._last_heard(place)) is None:
                    break
                yield message
                place = message[0]

    def _hops(self, step: int) -> int:
        """A call that is told by its ending alone is background, and shows only its answer."""
        own = self.places_of[self.call_of[step]]
        is_only_step = len(self.told.intersection(own)) == 1
        if self.events[step].kind != "end" or not is_only_step or step == len(self.events) - 1:
            return _MOST_HOPS
        return 1 if self.events[own[0]].kind == "start" else 0

    def _last_heard(self, place: int) -> tuple[int, int] | None:
        """The last message of this event's call that its node had got by then."""
        event, call = self.events[place], self.call_of[place]
        for earlier in reversed(self.places_of[call] if call else []):
            is_own = earlier <= place and self.events[earlier].node == event.node
            if is_own and (sender := self._sender(earlier)) is not None:
                return sender, earlier
        return None

    def _sender(self, place: int) -> int | None:
        """The event whose message this one heard, if it is of the same call."""
        if self.events[place].node == NETWORK:
            # The graph puts a fault after the latest event of its call. If the message got through,
            # the event that heard it knows better.
            for later in self.graph.successors(place):
                if 0 <= (cause := self.events[later].cause) < place and self._tells(cause, later):
                    return cause
        senders = (cause for cause in self.graph.predecessors(place) if self._tells(cause, place))
        return max(senders, default=None)

    def _tells(self, cause: int, place: int) -> bool:
        """The graph also leads to and from a crash or a disk's fault, which is no message."""
        sent, heard = self.events[cause], self.events[place]
        if sent.node == heard.node or self.call_of[cause] != self.call_of[place]:
            return False
        if sent.node == NETWORK:
            return 0 <= heard.cause < cause  # or else the message was lost
        return cause == heard.cause or heard.node == NETWORK

    def _lanes(self, shown: set[int]) -> list[str]:
        """Clients first, then the network, then what they talk to."""
        clients = {event.node for event in self.events if event.kind == "start"}
        nodes = dict.fromkeys(self.events[place].node for place in sorted(shown))
        return sorted(nodes, key=lambda node: (node not in clients, node != NETWORK))

    def _outages(self, first: int) -> Iterator[tuple[int, int | None]]:
        """Where a node that has a lane stops, and where it restarts if it does."""
        stops: dict[str, int] = {}
        for place, event in enumerate(self.events):
            if isinstance(event.what, Struck) and event.what.stops_node:
                if event.node in self.lanes:
                    stops.setdefault(event.node, place)
            elif isinstance(event.what, Restarted) and event.node in stops:
                stop = stops.pop(event.node)
                if place > first:
                    yield stop, place
        yield from ((stop, None) for stop in stops.values())

    def _fill_rows(self) -> None:
        waiting = sorted(self.context, reverse=True)
        for number, line in self.steps:
            while waiting and waiting[-1] < line.event:
                place = waiting.pop()
                self._add(place, Row(self._lane(place), what=self._caption(place)))
            self._add(line.event, self._timed_step(number, line))

    def _add(self, place: int, row: Row) -> None:
        """Neighbours of one call in one lane share a row, if one of them has nothing to say."""
        before = next(reversed(self.row_of), None)
        is_neighbour = (
            before is not None
            and self.rows[-1].lane == row.lane
            and self.call_of[before] == self.call_of[place]
            and before not in self.calls
        )
        if is_neighbour and _is_silent(self.rows[-1]):
            self.rows[-1] = row
        elif not (is_neighbour and _is_silent(row)):
            self.rows.append(row)
        self.row_of.setdefault(place, len(self.rows) - 1)

    def _timed_step(self, number: int, line: Line) -> Row:
        event = self.events[line.event]
        row = _step(self._lane(line.event), number, line)
        endings = [p for p in line.events if 0 <= p < line.event and self.events[p].kind == "end"]
        if endings and row.shape == "step":
            row.shape = "several"
        row.notes.append(f"at {event.time_us / SECOND:,.3f} s")
        start = self.places_of[self.call_of[line.event]][0]
        if self.calls.get(start) == line.event and not endings:
            row.notes.append(f"took {_duration(event.time_us - self.events[start].time_us)}")
        return row

    def _caption(self, place: int) -> str:
        """Words for an event that is no step. A call is named if a step comes before its end."""
        event = self.events[place]
        if place in self.outages or isinstance(event.what, Restarted):
            return f"{event.node} {event.text}"
        if place in self.calls:
            end = self.calls[place]
            if end not in self.told or any(place < step < end for step in self.told):
                return f"{self.call_of[place]} begins"
        return ""

    def _lane(self, place: int) -> int:
        return self.lanes.index(self.events[place].node)

    def _span(self, first: int, last: int | None, name: str) -> Span:
        end = len(self.rows) if last is None else self.row_of[last]
        return Span(self._lane(first), self.row_of[first], end, name)


def _with_copies_joined(events: Sequence[Event]) -> list[str]:
    """The call of each event. Restate knows a client's second try as `history r1 #2`."""
    of_clients = {event.topic for event in events if event.kind == "start"}
    calls = []
    for call in calls_of(events):
        first_try = call.rpartition(" #")[0]
        calls.append(first_try if first_try in of_clients and call not in of_clients else call)
    return calls


def _is_silent(row: Row) -> bool:
    return not row.shape and not row.what


def _side_by_side(calls: list[Span]) -> list[Span]:
    placed: list[Span] = []
    for call in sorted(calls):
        taken = {each.track for each in placed if each.lane == call.lane and each.last > call.first}
        track = 0
        while track in taken:
            track += 1
        placed.append(call._replace(track=track))
    return placed


def _duration(microseconds: int) -> str:
    if microseconds < SECOND:
        return f"{microseconds / 1000:.3g} ms"
    return f"{microseconds / SECOND:,.1f} s"
