"""Finding the step that did the harm.

Each finder knows one shape of bug, and says only what the trace shows. The first that finds
anything stands. A plain mistake of logic has no such step: its story ends with the wrong answer.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from wavetank.search.story.graph import Cut
from wavetank.search.story.harm import endings, losses, races, repeats, watched
from wavetank.search.story.harm.diagnosis import Diagnosis
from wavetank_model.verdict import Harm, Violation

__all__ = ["Diagnosis", "Known", "diagnose"]


class Known(NamedTuple):
    """What is known of a violation besides its trace."""

    harm: Harm = "wrong-result"
    earlier: Sequence[Violation] = ()  # those of other rules that came before it in the same run
    harmless_paths: Collection[str] = ()  # a power loss took from these, and it made no difference


def diagnose(cut: Cut, known: Known) -> Diagnosis:
    is_a_repeat = known.harm == "repeated-effect"
    repeat = repeats.find(cut, suspects_every_write=is_a_repeat)
    if repeat and is_a_repeat:
        return repeat
    sure = repeat if repeat and repeat.remarks else None
    lost = losses.lost_changes(cut, known.harmless_paths)
    found = losses.find(cut, lost) or sure or races.find(cut) or endings.find_half_done(cut)
    breaking = watched.find(cut, known.earlier)
    if found and breaking:
        found.remarks = breaking.remarks | found.remarks
    found = found or breaking or endings.find_error(cut)
    found = found or endings.find_never_done(cut) or endings.find_straggler(cut)
    return found or repeat or Diagnosis(context=losses.innocent(cut, lost))
