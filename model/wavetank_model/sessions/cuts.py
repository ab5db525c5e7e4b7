"""Forks of an input whose cut no answer gives, such as one at a tail that was moving.

What such a fork inherited is taken from a read of it, and is then held against its source.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from wavetank_model.sessions import gaps
from wavetank_model.sessions.pages import items_in
from wavetank_model.sessions.route import Branch, Route, messages
from wavetank_model.streams.calls import START, Call, number
from wavetank_model.streams.invariants import FORK_ISOLATION
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Violation, differing, first_difference

_OFFSET, _SUB_OFFSET = "stream-fork-offset", "stream-fork-sub-offset"


def inherited_by(route: Route, branch: Branch, puts: list[Call]) -> list[object] | None:
    """Returns the items that a fork inherited from its source, as a read of the fork shows.

    Returns None unless one request made the fork, and a read from its start went past the cut.
    """
    if len({(put.source, put.body, *sorted(put.headers.items())) for put in puts}) != 1:
        return None
    calls = branch.to(route.inbox)
    own = [item for call in calls for item in messages(call.body) or ()]
    for span in (span for call in calls for span in call.spans if span.after == START):
        items = items_in(span)
        count = next((at for at, item in enumerate(items) if item in own), len(items))
        if not span.is_cut and (span.at_tail or count < len(items)):
            return items[:count]
    return None


def check_cut(
    put: Call,
    fork: Branch,
    inherited: Sequence[object],
    source: Sequence[object],
    places: Mapping[str, int],
    tally: Tally,
) -> Iterator[Violation]:
    """Yields a violation unless a fork starts with its source's items, up to the cut.

    `source` is how the slot that was forked begins, and `places` are its offsets.
    """
    at, offset = first_difference(source, inherited), put.headers.get(_OFFSET)
    if offset is None:
        least, most = _tails_during(put, fork, source)
    else:
        least = most = places.get(offset, -1) + (number(put.headers, _SUB_OFFSET) or 0)
    if at == len(source) < len(inherited) or (offset is not None and offset not in places):
        tally.skip(gaps.UNKNOWN_ORIGIN, put)
        least, most = 0, len(inherited)
    else:
        tally.count(FORK_ISOLATION)
    if at < min(len(source), len(inherited)) or not least <= len(inherited) <= most:
        time = max(call.end for call in fork.every_call if call.status)
        headline = f"{put.path} does not start with its source's data, up to the cut."
        count = min(max(least, len(inherited)), most)
        evidence = differing(source[:count], inherited)
        yield FORK_ISOLATION.broken(time, headline, evidence, put.name)


def _tails_during(put: Call, fork: Branch, source: Sequence[object]) -> tuple[int, int]:
    """The fewest and the most items that the source can have held when the fork was made."""
    made_by = min((call.end for call in fork.every_call if call.succeeded), default=math.inf)
    calls = (call for branch in fork.family for call in branch.every_call)
    posts = [call for call in calls if call.path == put.source and call.method == "POST"]
    least, most = 0, len(source)
    for index, item in enumerate(source):
        tries = [post for post in posts if item in (messages(post.body) or ())]
        is_first = item not in source[:index]
        if is_first and any(post.appended and post.end < put.start for post in tries):
            least = index + 1
        if tries and all(post.start > made_by for post in tries):
            most = min(most, index)
    return least, most
