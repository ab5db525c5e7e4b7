"""What a story needs to know of an event, beyond what every run records.

Finding a line of code or reading a value costs more than the event itself. So only a run whose
story will be told does it (`World.explains`), and nothing here may change what happens in a run.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any

from greenlet import getcurrent  # type: ignore[import-untyped]

from wavetank.sim.blame import Place, is_under_test, short_name

# The code behind work that does not run on that code's own stack: in a thread, or for Node.
calling_code: ContextVar[str] = ContextVar("calling_code", default="")

_STEP_NAME = re.compile(rb"(?<![A-Za-z])[a-z][0-9]{1,4}(?![0-9])")
_MOST_NAMES = 32
_LONGEST_VALUE = 40
_MOST_FIELDS = 3
_ABSENT = object()


def code_here() -> str:
    """The line of the code under test that has led to this call, if there is one."""
    return code_in(_stack()) or calling_code.get()


def code_in(stack: Iterable[Place]) -> str:
    """`store.py:12 from chat.py:40`, since the innermost line is often in a helper."""
    own = [place for place in stack if is_under_test(place.file)]
    if not own:
        return ""
    inner = f"{short_name(own[0].file)}:{own[0].line}"
    if len(own) == 1:
        return inner
    if own[1].file == own[0].file:
        return f"{inner} from line {own[1].line}"
    return f"{inner} from {Path(own[1].file).name}:{own[1].line}"


def code_of(function: object) -> str:
    """Where it is defined."""
    code = getattr(function, "__code__", None)
    return code_in([Place(code.co_filename, code.co_firstlineno)]) if code else ""


def names_in(data: bytes) -> tuple[str, ...]:
    """Workloads put a step's name, such as `m3`, into its payload. So a write shows whose it is."""
    names = dict.fromkeys(name.decode() for name in _STEP_NAME.findall(data))
    return tuple(names)[-_MOST_NAMES:]


def short_value(data: bytes) -> str:
    """The data itself, if it is a little JSON."""
    value = _decoded(data) if len(data) <= 4 * _LONGEST_VALUE else _ABSENT
    text = "" if value is _ABSENT else _encoded(value)
    return text if len(text) <= _LONGEST_VALUE else ""


def change_in_words(before: bytes | None, after: bytes) -> str:
    """`to ["m1"]`, or for a large object its changed fields. Nothing if it cannot be short."""
    if whole := short_value(after):
        return f"to {whole}"
    old, new = _decoded(before), _decoded(after)
    if not isinstance(new, dict):
        return ""
    if not isinstance(old, dict):
        old = {}
    fields = [f"{name}={_encoded(new[name])}" for name in new if old.get(name) != new[name]]
    fields += [f"no {name}" for name in old if name not in new]
    shown = [each for each in fields if len(each) <= 2 * _LONGEST_VALUE][:_MOST_FIELDS]
    if not shown:
        return ""
    if len(shown) < len(fields):
        shown.append("…")
    return f"({', '.join(shown)})"


def _stack() -> Iterator[Place]:
    """From the innermost call out, and through the greenlets that SQLAlchemy makes."""
    stack = getcurrent()
    frame: FrameType | None = sys._getframe()
    while True:
        while frame:
            yield Place(frame.f_code.co_filename, frame.f_lineno)
            frame = frame.f_back
        if hasattr(stack, "is_thread") or stack.parent is None:  # the simulator's own
            return
        stack = stack.parent
        frame = stack.gr_frame


def _decoded(data: bytes | None) -> Any:
    try:
        return json.loads(data or b"")
    except (ValueError, RecursionError):
        return _ABSENT


def _encoded(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
