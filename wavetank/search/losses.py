"""Which of the things that a power loss took really matter, found out by experiment.

Sound code leaves much unsynced on purpose, such as a hint or a temporary file. To blame that would
send the reader to the wrong line, so the plan runs again with each loss undone.
"""

from collections.abc import Callable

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

    def is_needed(loss: str) -> bool:
        return not still_breaks(lambda path: path == loss)

    def is_enough(loss: str) -> bool:
        return still_breaks(lambda path: path != loss)

    if still_breaks(lambda path: True):
        return set(lost)
    guilty = {path for path in paths if is_needed(path)}
    if not guilty:  # no one loss is needed, so each of several may be enough
        guilty = {path for path in paths if is_enough(path)}
    return set(paths) - guilty if guilty else set()
