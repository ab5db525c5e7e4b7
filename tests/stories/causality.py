"""What must be true of every story. It works from the trace, and not from the story's own graph."""

from wavetank.sim.happenings import Invoked, Lost


def lines_before_their_causes(failure):
    """The numbers of the lines that tell an event which a later line's event has led to."""
    events, story = failure.events, failure.story
    line_of = {place: number for number, line in enumerate(story, 1) for place in line.events}
    latest = []  # for each event: the latest line among it and all its causes
    invoked_at, wrong = {}, set()
    for place, event in enumerate(events):
        causes = [*event.causes, *(event.what.changes if isinstance(event.what, Lost) else ())]
        if event.topic in invoked_at:
            causes.append(invoked_at[event.topic])
        if isinstance(event.what, Invoked):
            invoked_at.setdefault(event.what.topic, place)
        before = max((latest[cause] for cause in causes if cause < place), default=0)
        if before > line_of.get(place, before):
            wrong.add(line_of[place])
        latest.append(max(before, line_of.get(place, 0)))
    return sorted(wrong | _before_their_invokers(failure))


def _before_their_invokers(failure):
    """A call that is told only by its end must still come before all that it started."""
    first = {}
    for number, line in enumerate(failure.story, 1):
        for place in line.events:
            first.setdefault(failure.events[place].topic, number)
    wrong, begun = set(), set()
    for event in failure.events:
        begun.add(event.topic)
        if isinstance(event.what, Invoked) and event.what.topic not in begun:
            child, parent = first.get(event.what.topic), first.get(event.topic)
            if child and (parent is None or parent > child):
                wrong.add(child)
    return wrong


def untold_faults(failure):
    told = {place for line in failure.story for place in line.events}
    faults = [place for place, event in enumerate(failure.events) if event.kind == "fault"]
    return [failure.events[place].text for place in faults if place not in told]
