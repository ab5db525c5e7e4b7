"""Finding the exchanges that no fault can have delayed, so that the model may time them.

A rule such as "answer at once" would blame the server for a delay that the simulator made. So it
applies only to the exchanges that are marked `undisturbed` here.
"""

import math
from collections.abc import Iterable

from wavetank.sim import faults
from wavetank.sim.clock import SECOND
from wavetank.sim.happenings import Struck
from wavetank.sim.trace import Event
from wavetank_model.streams.history import Exchange

# These strike one step's requests and no others. Any other fault may slow the whole server.
_OF_ONE_STEP = {
    kind.name
    for kind in (
        *(faults.DELAY, faults.DROP, faults.DUPLICATE, faults.DISCONNECT),
        *(faults.CUT, faults.RECHUNK, faults.EARLY_END, faults.STALE_CACHE),
    )
}


def note_undisturbed(history: Iterable[object], events: Iterable[Event]) -> None:
    struck_steps: set[str] = set()
    troubled_from = math.inf
    for event in events:
        if not isinstance(event.what, Struck):
            continue
        if event.what.fault in _OF_ONE_STEP:
            struck_steps.add(event.topic)
        else:
            troubled_from = min(troubled_from, event.time_us / SECOND)
    for each in history:
        if isinstance(each, Exchange) and each.name not in struck_steps:
            each.undisturbed = each.last_heard < troubled_from
