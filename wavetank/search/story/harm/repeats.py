"""The finder for an effect that happens twice, because its request was tried twice."""

from wavetank.search.story.attribution import step_name
from wavetank.search.story.graph import Cut
from wavetank.search.story.harm.diagnosis import (
    Diagnosis,
    is_a_commit_or_a_request,
    shape_of,
    verb_of,
)
from wavetank.sim.happenings import StateWritten
from wavetank.sim.trace import Event

_IDEMPOTENT = tuple(f"sends {method} " for method in ("GET", "HEAD", "OPTIONS", "PUT", "DELETE"))


def find(cut: Cut, suspects_every_write: bool) -> Diagnosis | None:
    """Blames a repeated commit or request, and with `suspects_every_write` any repeated write.

    To write a file or a key again is often harmless. To commit or to send again seldom is.
    """
    repeats = _repeats(cut, suspects_every_write)
    if not repeats:
        return None
    # With no fault the client has chosen to ask twice, unless a check objects to this very repeat.
    if not cut.faults and not (suspects_every_write and cut.places[-1] in repeats):
        return None
    of_witnesses = [place for place in repeats if cut.calls[place] in cut.witnesses] or [*repeats]
    with_payload = [
        place for place in of_witnesses if step_name(cut.calls[place]) in cut.events[place].holds
    ]
    repeat = (with_payload or of_witnesses)[0]
    rivals = _rivals(cut, repeat, of_witnesses)
    if rivals and not with_payload:
        suspects = [repeat, *rivals]
        return Diagnosis(context={*suspects, *(repeats[place] for place in suspects)})
    cause = f"twice for one request: {shape_of(cut.events[repeat])}"
    return Diagnosis(cause, {repeat: "a second time, for the same request"}, {repeats[repeat]})


def _rivals(cut: Cut, repeat: int, repeats: list[int]) -> list[int]:
    """The other commits and requests that the same call repeats on the same node.

    If there are any, the trace cannot say which one hurts.
    """
    first = cut.events[repeat]
    if not is_a_commit_or_a_request(first):
        return []
    rivals = []
    for place in repeats:
        event = cut.events[place]
        is_beside_it = cut.calls[place] == cut.calls[repeat] and event.node == first.node
        if is_beside_it and is_a_commit_or_a_request(event) and shape_of(event) != shape_of(first):
            rivals.append(place)
    return rivals


def _repeats(cut: Cut, suspects_every_write: bool) -> dict[int, int]:
    """Maps the place of each repeat to the place of the effect that it repeats."""
    tries: dict[tuple[str, str], tuple[int, int]] = {}  # by call and node: the request, its arrival
    first: dict[tuple[int, str], tuple[int, int]] = {}  # by request and effect: place, arrival
    repeats = {}
    for place in cut.places:
        event, call = cut.events[place], cut.calls[place]
        if event.request:
            tries[call, event.node] = event.request, place
            tries.setdefault((call, ""), tries[call, event.node])
        elif _is_suspect(event, suspects_every_write):
            # Restate's server writes the state, and a request arrives only at the endpoint.
            current = tries.get((call, event.node)) or tries.get((call, ""))
            if current is None:
                continue
            request, arrival = current
            original, its_arrival = first.setdefault((request, shape_of(event)), (place, arrival))
            is_safe = not suspects_every_write and _is_safe_to_repeat(cut.events[original], event)
            if its_arrival != arrival and not is_safe:
                repeats[place] = original
    return repeats


def _is_safe_to_repeat(original: Event, repeat: Event) -> bool:
    """Whether it is the same request again, with a method that HTTP calls idempotent.

    If the other host acts twice all the same, its own commit is the repeat.
    """
    return repeat.text == original.text and repeat.text.startswith(_IDEMPOTENT)


def _is_suspect(event: Event, suspects_every_write: bool) -> bool:
    if event.kind != "effect":
        return False
    if is_a_commit_or_a_request(event):
        return True
    is_a_write = isinstance(event.what, StateWritten) or verb_of(event) == "write"
    return suspects_every_write and is_a_write
