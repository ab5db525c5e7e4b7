"""Parsing a span of time as people type it, such as `30s` or `5m`."""

import re

from wavetank.errors import BadInput

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}


def seconds(span: str | None, name: str = "--time") -> float | None:
    if span is None:
        return None
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|)", span.strip())
    if not match or not float(match[1]):
        raise BadInput(f'{name} takes a span above zero, such as 30s, 5m or 1h, not "{span}"')
    return float(match[1]) * _SECONDS[match[2]]
