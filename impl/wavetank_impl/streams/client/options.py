"""Checking the values that a caller gives, before anything is sent."""

import math
import re
from numbers import Integral, Real
from typing import NoReturn, cast

from wavetank_impl.streams.client.errors import DurableStreamError

MAX_INTEGER = 2**53 - 1

_HEADER_VALUE = re.compile(r"[!-~]([ -~]*[!-~])?")


def check_integer(name: str, value: object) -> None:
    is_whole = isinstance(value, (int, Integral)) and not isinstance(value, bool)
    if not (is_whole and 0 <= _number(value) <= MAX_INTEGER):
        refuse(f"{name} must be a whole number from 0 to {MAX_INTEGER}, not {value!r}")


def check_positive(name: str, value: object) -> None:
    if not _number(value) > 0:
        refuse(f"{name} must be a number above 0, not {value!r}")


def check_not_negative(name: str, value: object) -> None:
    if not _number(value) >= 0:
        refuse(f"{name} must be a number from 0 up, not {value!r}")


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value:
        refuse(f"{name} must be a string that is not empty, not {value!r}")


def check_header(name: str, value: object) -> None:
    if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value):
        refuse(f"{name} must be visible ASCII, with no space at either end, not {value!r}")


def as_bytes(name: str, value: bytes) -> bytes:
    """Returns a copy, so that a retry sends the same even if the caller changes its buffer."""
    try:
        return memoryview(value).tobytes()
    except TypeError:
        refuse(f"{name} must be bytes, not {type(value).__name__}")


def refuse(problem: str) -> NoReturn:
    raise DurableStreamError("invalid-request", problem) from None


def _number(value: object) -> float:
    """NaN, which fails every comparison, for what is no number."""
    return cast(float, value) if isinstance(value, (int, float, Real)) else math.nan
