"""What the ingress reads from a request before it invokes a handler, and what it turns down."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

import msgspec

from wavetank.sim.clock import MS, SECOND
from wavetank.systems.restate.answers import Rejected
from wavetank.systems.restate.invocation import Pairs

_NOT_FOR_THE_HANDLER = ("connection", "host", "idempotency-key", "idempotency-expires")

_UNITS_US = {
    "w|wks?|weeks?": 7 * 86_400 * SECOND,
    "d|days?": 86_400 * SECOND,
    "h|hrs?|hours?": 3_600 * SECOND,
    "m|mins?|minutes?": 60 * SECOND,
    "s|secs?|seconds?": SECOND,
    "ms|msecs?|millis?|milliseconds?": MS,
    "us|µs|usecs?|micros?|microseconds?": 1,
    "ns|nsecs?|nanos?|nanoseconds?": 0.001,
}
# Each unit at most once, from the largest down: "1h 30m", "2 days, 5 min".
_IN_UNITS = re.compile(
    "".join(rf"(?:(\d+(?:\.\d+)?) *(?:{names})(?![a-z])(?:,? +)?)?" for names in _UNITS_US)
)
_AS_ON_A_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)")


def decoded_key(segment: str) -> str:
    try:
        return unquote(segment, errors="strict")
    except UnicodeDecodeError as error:
        raise Rejected(400, f"bad path, cannot decode key: {error}") from None


def check_input(declared: Mapping[str, Any] | None, content_type: str | None, body: bytes) -> None:
    """The ingress does not hold the body against its schema: that is left to the handler."""
    if declared is None:
        declared = {"contentType": "*/*"}
    if problem := _problem_with_input(declared, content_type, body):
        raise Rejected(400, f"input validation error: {problem}")


def headers_for_handler(target: str, headers: Mapping[str, str]) -> Pairs:
    passed = [("x-restate-ingress-path", target)]
    for name, value in headers.items():
        if not value.isascii():
            raise Rejected(400, f"bad header {name}: it is not ASCII")
        if name not in _NOT_FOR_THE_HANDLER and not name.startswith("x-restate-"):
            passed.append((name, value))
    return tuple(passed)


def delay_us(text: str) -> int:
    """A number with no unit is no duration, unless it is 0."""
    if text == "0":
        return 0
    match = _IN_UNITS.fullmatch(text)
    if text and match:
        amounts = zip(match.groups("0"), _UNITS_US.values(), strict=True)
        return round(sum(float(amount) * unit_us for amount, unit_us in amounts))
    if match := _AS_ON_A_CLOCK.fullmatch(text):
        hours, minutes, seconds = map(float, match.groups())
        return round((3_600 * hours + 60 * minutes + seconds) * SECOND)
    try:
        span = msgspec.convert(text, timedelta)
    except msgspec.ValidationError:
        span = None
    if span is None or span < timedelta(0):
        problem = f"{text!r} is not such as 5s, 1h 30m or PT5S"
        raise Rejected(400, f"bad delay query parameter, must be a ISO8601 duration: {problem}")
    return span // timedelta(microseconds=1)


def _problem_with_input(declared: Mapping[str, Any], content_type: str | None, body: bytes) -> str:
    if content_type is None and not body and not declared.get("required"):
        return ""
    accepted = declared.get("contentType")
    if accepted is None:
        given = "None" if content_type is None else f'Some("{content_type}")'
        return f"Expected body and content-type to be empty, but wasn't with content-type '{given}'"
    if content_type is None:
        return "Empty content-type"
    if not _matches(content_type, accepted):
        return f"Content-type '{content_type}' does not match '{accepted}'"
    if not body and declared.get("jsonSchema") is not None:
        return "Empty body not allowed"
    return ""


def _matches(content_type: str, accepted: str) -> bool:
    given = content_type.partition(";")[0].strip()
    if accepted.endswith("/*"):
        return accepted == "*/*" or given.startswith(accepted.removesuffix("*"))
    return given == accepted
