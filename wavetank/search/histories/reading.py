"""Reading a history file into the model's operations. Each complaint names its line."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import msgspec

from wavetank.errors import BadInput
from wavetank.search.histories.lines import FORMAT, CallLine, Header, RequestLine
from wavetank.search.scenario import convert
from wavetank_model.offload.views import Append, Read
from wavetank_model.streams.calls import media_type
from wavetank_model.streams.choices import problem_with
from wavetank_model.streams.history import Exchange, Outage
from wavetank_model.verdict import quote

MOST_BYTES = 1024**3
MOST_DEPTH = 500  # of JSON in a body; Python's parser gives up near 1,000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def read_history(path: Path) -> tuple[Header, list[Any]]:
    header, history = None, list[Any]()
    for name, table in _lines(path):
        try:
            if "start" not in table and header is None and not history:
                header = _header(table)
            else:
                history.append(_operation(name, table))
        except BadInput as error:
            raise BadInput(f"{path}: {name}: {error}") from None
    for exchange in _may_carry_json([each for each in history if isinstance(each, Exchange)]):
        for key, data in ("body", exchange.body), ("reply", exchange.reply):
            if _is_too_deep(data):
                problem = f"JSON is nested more than {MOST_DEPTH} deep"
                raise BadInput(f"{path}: {exchange.name}: {key}: {problem}")
    return header or Header(), history


def _may_carry_json(exchanges: list[Exchange]) -> list[Exchange]:
    """Leaves out the streams that were created for bytes, where a bracket is plain data."""
    medias: defaultdict[str, set[str]] = defaultdict(set)
    for each in exchanges:
        if each.method == "PUT":
            medias[each.path].add(media_type(each.headers.get("content-type", "")))
    of_bytes = {path for path, stated in medias.items() if not stated & {"", "application/json"}}
    return [each for each in exchanges if each.path not in of_bytes]


def _is_too_deep(data: bytes) -> bool:
    if data.count(b"[") + data.count(b"{") <= MOST_DEPTH:
        return False
    brackets = _STRING.sub(b"", data).translate(None, _NOT_BRACKETS)
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    return any(depth > MOST_DEPTH for depth in depths)


def _lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each line that is not blank, as its name (`line 3`) and its JSON object."""
    number = 0
    try:
        if path.stat().st_size > MOST_BYTES:
            raise BadInput(f"{path}: a history is at most {MOST_BYTES:,} bytes")
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield f"line {number}", msgspec.json.decode(line, type=dict)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise BadInput(f"{path}: line {number}: JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        problem = str(error)
        if constant := re.search(rb"NaN|Infinity", _STRING.sub(b"", line.encode())):
            problem = f"{constant[0].decode()} is not a number in JSON"
        raise BadInput(f"{path}: line {number} is not one JSON object: {problem}") from None


def _header(table: dict[str, Any]) -> Header:
    stated = table.get("format")
    if isinstance(stated, int) and stated != FORMAT:
        raise BadInput(f"this release reads format {FORMAT}, not {quote(stated)}")
    if table.keys() & {"method", "action"}:
        raise BadInput("missing key `start`")
    header = convert(table, Header, "")
    if problem := problem_with(header.choices):
        raise BadInput(f"choices: {problem}")
    header.route = _split_url("route", header.route).path.rstrip("/") if header.route else None
    return header


def _split_url(key: str, text: str) -> SplitResult:
    try:
        return urlsplit(text.strip())
    except ValueError as error:
        raise BadInput(f"{key}: {quote(text)} is not a URL: {error}") from None


def _operation(name: str, table: dict[str, Any]) -> Any:
    for key, in_its_case in ("method", str.upper), ("action", str.lower):
        if isinstance(table.get(key), str):
            table[key] = in_its_case(table[key].strip())
    line = convert(table, CallLine if "action" in table else RequestLine, "")
    if line.end is not None and line.end < line.start:
        raise BadInput("it ends before it starts")
    # Two times that are equal prove no order.
    end = math.inf if line.end is None else math.nextafter(line.end, math.inf)
    outcome = "unknown" if line.end is None else "ok"
    common: dict[str, Any] = {"name": name, "start": line.start, "end": end, "outcome": outcome}
    if isinstance(line, RequestLine):
        return _exchange(line, common)
    assert isinstance(line, CallLine)
    if line.action == "outage":
        return Outage(**common)
    if line.action == "append" and line.message is not None:
        return Append(
            conversation=line.conversation, message=line.message, keyed=line.keyed, **common
        )
    if line.action == "history" and (line.messages is not None or line.end is None):
        return Read(conversation=line.conversation, messages=line.messages or [], **common)
    raise BadInput("an append needs `message`, and a history that ended needs `messages`")


def _exchange(line: RequestLine, common: dict[str, Any]) -> Exchange:
    if line.status is not None and line.end is None:
        raise BadInput("it has a status, so it needs an `end`")
    if (line.body and line.body_base64) or (line.reply and line.reply_base64):
        raise BadInput("it gives one body both as text and in base64")
    url, reply = _split_url("url", line.url), line.reply.encode() + line.reply_base64
    return Exchange(
        method=line.method,
        path=url.path,
        query=url.query,
        client=line.client,
        headers=_headers(line.headers),
        body=line.body.encode() + line.body_base64,
        status=line.status,
        reply_headers=_headers(line.reply_headers),
        reply=reply,
        complete=line.complete and line.status is not None,
        arrivals=[(common["end"], len(reply))] if "live=sse" in url.query else [],
        **common,
    )


def _headers(headers: dict[str, str]) -> dict[str, str]:
    """Normalizes headers: in HTTP, a name's case and the blanks around a value mean nothing."""
    return {name.strip().lower(): value.strip() for name, value in headers.items()}
