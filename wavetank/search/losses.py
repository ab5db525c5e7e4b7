"""Which of the things that a power loss took really matter, found out by experiment.

Sound code leaves much unsynced on purpose, such as a hint or a temporary file. To blame that would
send the reader to the wrong line, so the plan runs again with each loss undone.
"""

from collections.abc import Callable
from functools import partial
from operator import eq, ne

from wavetank.search.trial import Trial
from wavetank.sim.happenings import Lost

_MOST_PATHS = 8


def harmless_paths(trial: Trial, invariant: str) -> set[str]:
    """The files and directories whose loss has no part in the violation."""
    lost = [event.what.path for event in trial.events if isinstance(event.what, Lost)]
    run_sparing, paths = trial.run_sparing, list(dict.fromkeys(lost))[:_MOST_PATHS]
    if run_sparing is None or not paths:
        return set()

    def still_breaks(is_spared: Callable[[str], bool]) -> bool:
        return run_sparing(is_spared).violation(invariant) is not None

    if still_breaks(lambda path: True):
        return set(lost)
    guilty = {path for path in paths if not still_breaks(partial(eq, path))}
    if not guilty:  # no one loss is needed, so each of several may be enough
        guilty = {path for path in paths if still_breaks(partial(ne, path))}
    return set(paths) - guilty if guilty else set()
