"""Telling an exception as a violation of the invariant `assertion`."""

import ast
import linecache
import os
import reprlib
import traceback
from collections.abc import Sequence
from pathlib import Path

import wavetank_impl
from wavetank.sim.blame import Place, is_under_test, raised_at, short_name, without_addresses
from wavetank.sim.escapes import Escape, assertion_behind
from wavetank.sim.trace import Event
from wavetank_model.general import ASSERTION
from wavetank_model.verdict import Contrast, Violation

_OUR_LIBRARY = Path(wavetank_impl.__file__).parent
_PLAIN = (bool, int, float, str, bytes, list, tuple, dict, type(None))  # their `repr` says it all


def violation_of(escape: Escape, events: Sequence[Event], home: Path) -> Violation:
    """The violation for an exception, with files named from the folder `home`.

    Its last witness is the last call that had ended when the exception was raised.
    """
    error = assertion_behind(escape.error) or _first_of(escape.error)
    ended = [event.topic for event in events[: escape.events] if event.kind == "end"]
    last_calls = escape.behind.topics or ended[-1:]
    witnesses = dict.fromkeys([*escape.raised_in, *last_calls])
    evidence = f"{_where(error, home)}\n{escape.behind.explanation}".strip()
    violation = ASSERTION.broken(escape.time, _headline(error), evidence, *witnesses)
    # The evidence stays the place alone, by which shrinking knows that it is the same failure.
    return violation._replace(contrast=_contrast(error).noting(evidence))


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _headline(error: BaseException) -> str:
    message = without_addresses(str(error).strip().partition("\n")[0])
    if isinstance(error, AssertionError):
        return message or "An assertion fails."
    return f"Nothing handles {type(error).__name__}: {message}".removesuffix(": ")


def _contrast(error: BaseException) -> Contrast:
    """Expected and got: the assertion as written and its values, or a line and its error."""
    places, message = _places(error), without_addresses(str(error)).strip()
    line = _source(places[0]) if places else ""
    if not isinstance(error, AssertionError):
        raised = f"{type(error).__name__}: {_first_line(message)}".removesuffix(": ")
        return Contrast(f"no exception from `{line}`" if line else "no exception", raised)
    test = _assertion_at(places[0]) if places else None
    if test is None:
        expected = f"`{line}` to pass" if line else "the assertion to pass"
        return Contrast(expected, " ".join(message.split())[:300] or "it fails")
    # pytest adds the assertion to the message, with values in the place of its expressions.
    rewritten = [each for each in message.splitlines() if each.startswith("assert ")]
    got = rewritten[0].removeprefix("assert ") if rewritten else _variables(test, places[0], error)
    return Contrast(ast.unparse(test), got or _first_line(message) or "it is false")


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


def _assertion_at(place: Place) -> ast.expr | None:
    try:
        tree = ast.parse("".join(linecache.getlines(place.file)))
    except (SyntaxError, ValueError):  # it is not Python, or has changed since it was imported
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert) and node.lineno <= place.line <= (node.end_lineno or 0):
            return node.test
    return None


def _variables(test: ast.expr, place: Place, error: BaseException) -> str:
    """The local variables that an assertion names, as in `total = 3, items = [1, 2]`."""
    values = {}
    for frame, line in traceback.walk_tb(error.__traceback__):
        if (frame.f_code.co_filename, line) == place:
            values = frame.f_locals
    names = dict.fromkeys(node.id for node in ast.walk(test) if isinstance(node, ast.Name))
    plain = [name for name in names if name in values and type(values[name]) in _PLAIN]
    return without_addresses(", ".join(f"{name} = {reprlib.repr(values[name])}" for name in plain))


def _places(error: BaseException) -> list[Place]:
    """The user's lines, innermost first."""
    stack = raised_at(error)
    return [place for place in stack if _is_the_users(place)] or stack[:1]


def _where(error: BaseException, home: Path) -> str:
    """The innermost line that is the user's, and the outermost if that is another."""
    places = _places(error)
    if not places:
        return ""
    inner, outer = places[0], places[-1]
    line = f"{_named(inner, home)}: {_source(inner)}"
    return line if outer == inner else f"{line}  (from {_named(outer, home)})"


def _is_the_users(place: Place) -> bool:
    """Whether the user wrote this line. A wrapper of Hypothesis claims its decorator's."""
    is_a_library = Path(place.file).is_relative_to(_OUR_LIBRARY)
    return is_under_test(place.file) and not is_a_library and not _source(place).startswith("@")


def _source(place: Place) -> str:
    return linecache.getline(place.file, place.line).strip()


def _named(place: Place, home: Path) -> str:
    return f"{short_name(place.file, f'{home}{os.sep}')}:{place.line}"
