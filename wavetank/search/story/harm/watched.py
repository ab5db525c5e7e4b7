"""A check that watches the system from inside objects at the very step that breaks its rule."""

from collections.abc import Sequence

from wavetank.search.story.attribution import action_of
from wavetank.search.story.graph import Cut, step_that_breaks
from wavetank.search.story.harm.diagnosis import Diagnosis
from wavetank_model.verdict import Violation


def find(cut: Cut, earlier: Sequence[Violation]) -> Diagnosis | None:
    """If another rule broke first, that is usually where the harm was done."""
    found = Diagnosis()
    for violation in *earlier[:1], cut.violation:
        step = step_that_breaks(cut.events, violation)
        if step is not None and step in cut.places:
            found.cause = (
                found.cause or f"{action_of(cut.calls[step])} breaks {violation.invariant}"
            )
            found.remarks.setdefault(step, f"this step breaks {violation.invariant}")
    return found if found.remarks else None
