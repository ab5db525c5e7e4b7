"""Telling an exception as a violation of the invariant `assertion`."""

import linecache
from collections.abc import Sequence
from pathlib import Path

import wavetank_impl
from wavetank.sim.blame import Place, is_under_test, raised_at, without_addresses
from wavetank.sim.escapes import Escape, assertion_behind
from wavetank.sim.trace import Event
from wavetank_model.general import ASSERTION
from wavetank_model.verdict import Violation

_OUR_LIBRARY = Path(wavetank_impl.__file__).parent


def violation_of(escape: Escape, events: Sequence[Event], home: Path) -> Violation:
    """Its last witness is the last call that had ended. Files are named from the folder `home`."""
    error = assertion_behind(escape.error) or _first_of(escape.error)
    last_call = [event.topic for event in events[: escape.events] if event.kind == "end"][-1:]
    witnesses = dict.fromkeys([*escape.raised_in, *(escape.behind.topics or last_call)])
    evidence = f"{_where(error, home)}\n{escape.behind.explanation}".strip()
    return ASSERTION.broken(escape.time, _headline(error), evidence, *witnesses)


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _headline(error: BaseException) -> str:
    message = without_addresses(str(error).strip().partition("\n")[0])
    if isinstance(error, AssertionError):
        return message or "An assertion fails."
    return f"Nothing handles {type(error).__name__}: {message}".removesuffix(": ")


def _where(error: BaseException, home: Path) -> str:
    """The innermost line that is the user's, and the outermost if that is another."""
    stack = raised_at(error)
    places = [place for place in stack if _is_the_users(place)] or stack[:1]
    if not places:
        return ""
    inner, outer = places[0], places[-1]
    line = f"{_named(inner, home)}: {_source(inner)}"
    return line if outer == inner else f"{line}  (from {_named(outer, home)})"


def _is_the_users(place: Place) -> bool:
    """Hypothesis makes wrappers that claim the line of their decorator."""
    is_a_library = Path(place.file).is_relative_to(_OUR_LIBRARY)
    return is_under_test(place.file) and not is_a_library and not _source(place).startswith("@")


def _source(place: Place) -> str:
    return linecache.getline(place.file, place.line).strip()


def _named(place: Place, home: Path) -> str:
    file = Path(place.file)
    return f"{file.relative_to(home) if file.is_relative_to(home) else file}:{place.line}"
