"""The finder for a step that a check, watching from inside, objected to as it was made."""

from collections.abc import Sequence

from wavetank.search.story.attribution import action_of
from wavetank.search.story.graph import Cut, step_that_breaks
from wavetank.search.story.harm.diagnosis import Diagnosis
from wavetank_model.verdict import Violation


def find(cut: Cut, earlier: Sequence[Violation]) -> Diagnosis | None:
    """Marks the step that broke this rule, and the one that broke the run's first rule.

    If another rule broke first, that is usually where the harm was done.
    """
    found = Diagnosis()
    for violation in *earlier[:1], cut.violation:
        step = step_that_breaks(cut.events, violation)
        if step is not None and step in cut.places:
            found.cause = (
                found.cause or f"{action_of(cut.calls[step])} breaks {violation.invariant}"
            )
            found.remarks.setdefault(step, f"this step breaks {violation.invariant}")
    return found if found.remarks else None
