"""Judging a history that was recorded elsewhere. docs/live.md describes the format."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import SplitResult, urlsplit

import msgspec

from wavetank.errors import BadInput
from wavetank.search.scenario import convert
from wavetank_model.check import Judgement
from wavetank_model.history import Operation
from wavetank_model.offload.checks import CHECKS as OFFLOAD_CHECKS
from wavetank_model.offload.views import Append, Read, check_views
from wavetank_model.sessions import check as sessions
from wavetank_model.sessions.invariants import INVARIANTS as SESSION_RULES
from wavetank_model.sessions.route import Route, branches
from wavetank_model.streams import check as streams
from wavetank_model.streams.calls import media_type
from wavetank_model.streams.choices import problem_with
from wavetank_model.streams.gaps import NO_CREATION, Gap
from wavetank_model.streams.history import Declared, Exchange, Outage
from wavetank_model.streams.invariants import INVARIANTS as STREAM_RULES
from wavetank_model.streams.invariants import NO_LOST_MESSAGE, PAYLOAD_INTACT
from wavetank_model.verdict import Invariant, quote

FORMAT = 1
MOST_BYTES = 1024**3
MOST_DEPTH = 500  # of JSON in a body; Python's parser gives up near 1,000

_Time = Annotated[float, msgspec.Meta(ge=-1e19, le=1e19)]
_Status = Annotated[int, msgspec.Meta(ge=100, le=599)]
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Header(msgspec.Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    route: str | None = None
    epoch: _Time | None = None
    drops_old_data: bool = False
    forgets_producers: bool = False
    choices: dict[str, str] = {}
    lacks: frozenset[str] = frozenset()
    all_headers: bool = False


class _Timed(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    start: _Time
    end: _Time | None = None


class _Request(_Timed, kw_only=True):
    method: Literal["GET", "HEAD", "PUT", "POST", "DELETE", "OPTIONS"]
    url: str
    client: str = ""
    headers: dict[str, str] = {}
    body: str = ""
    body_base64: bytes = b""
    status: _Status | None = None
    reply_headers: dict[str, str] = {}
    reply: str = ""
    reply_base64: bytes = b""
    complete: bool = True


class _Call(_Timed, kw_only=True):
    action: Literal["append", "history", "outage"]
    conversation: str = ""
    message: str | None = None
    messages: list[str] | None = None
    keyed: bool = True


class Judged(NamedTuple):
    operations: int
    invariants: list[str]  # of the protocols that the history speaks
    judgement: Judgement  # its `undecided` says why a history with no violation cannot pass


def judge(path: Path) -> Judged:
    header, history = _read(path)
    calls = [each for each in history if isinstance(each, Append | Read)]
    total, rules = Judgement(), list[Invariant]()
    if not calls or any(isinstance(each, Exchange) for each in history):
        _add(total, _judge_exchanges(header, history))
        rules += STREAM_RULES if header.route is None else SESSION_RULES
    if calls:
        _add(total, _judge_offload(calls))
        rules += (check.invariant for check in OFFLOAD_CHECKS)
    return Judged(len(history), list(dict.fromkeys(rule.name for rule in rules)), total)


def _add(total: Judgement, part: Judgement) -> None:
    total.violations += part.violations
    total.judged += part.judged
    total.unjudged += part.unjudged
    total.undecided += part.undecided


def _judge_offload(calls: list[Append | Read]) -> Judgement:
    judgement = check_views(calls)
    done = [each for each in calls if each.outcome == "ok"]
    read = {each.conversation for each in done if isinstance(each, Read)}
    if not read:
        judgement.undecided.append("no `history` call succeeded")
    elif unread := [each for each in done if each.conversation not in read]:
        why = "no `history` call read the append's conversation"
        judgement.undecided.append(f"{why}: {_some(each.name for each in unread)}")
    return judgement


def _judge_exchanges(header: Header, history: list[Any]) -> Judgement:
    declared = Declared(
        header.epoch,
        header.drops_old_data,
        header.forgets_producers,
        choices=header.choices,
        lacks=header.lacks,
        all_headers=header.all_headers,
    )
    if header.route is None:
        tally = streams.check(history, declared)
    else:
        route = Route(header.route)
        tally = sessions.check(route, history, declared)
        if not branches(route, history):
            tally.undecided.append(f"no request is below {header.route}")
    statuses = {each.status for each in history if isinstance(each, Exchange) and each.status}
    if not any(200 <= status < 300 for status in statuses):
        answers = f": the only answers are {_some(map(str, sorted(statuses)))}" if statuses else ""
        tally.undecided.append(f"no operation succeeded{answers}")
    for gap, operations in tally.suspects.items():
        tally.undecided += _doubts(gap, operations)
    if not (tally.undecided or tally.violations or _has_judged_data(tally)):
        tally.undecided.append("no data was written and then read back")
    return tally


def _has_judged_data(judgement: Judgement) -> bool:
    return any(judgement.judged[rule.name] for rule in (NO_LOST_MESSAGE, PAYLOAD_INTACT))


def _doubts(gap: Gap, operations: list[Operation]) -> Iterator[str]:
    """For each stream, the lines that the model passed over and that could hide a fault."""
    by_path: defaultdict[str, list[str]] = defaultdict(list)
    for each in sorted(operations, key=lambda each: each.start):
        assert isinstance(each, Exchange)
        by_path[each.path].append(each.name)
    for path, names in by_path.items():
        if gap == NO_CREATION:
            yield f"the history lacks the PUT that created {path}: {_some(names)} went unjudged"
        else:
            yield f"{gap.why}: {_some(names)} of {path} went unjudged"


def _some(texts: Iterable[str], most: int = 5) -> str:
    every = list(texts)
    shown = ", ".join(every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def dump(history: Iterable[object], header: Header, path: Path) -> None:
    """The body of an error is left out, since a server may quote a credential in it."""
    lines: list[object] = [header]
    for each in history:
        if isinstance(each, Outage):
            lines.append(_Call(action="outage", start=each.start))
        elif isinstance(each, Exchange) and each.outcome != "fail":
            reply = each.reply if (each.status or 0) < 300 else b""
            end = each.arrivals[-1][0] if each.arrivals else each.end
            lines.append(
                _Request(
                    start=each.start,
                    end=end if each.status else None,
                    method=each.method,  # type: ignore[arg-type]
                    url=f"{each.path}?{each.query}".rstrip("?"),
                    client=each.client,
                    headers=each.headers,
                    status=each.status,
                    reply_headers=each.reply_headers,
                    complete=each.complete,
                    **_as_text("body", each.body),
                    **_as_text("reply", reply),
                )
            )
    path.write_bytes(msgspec.json.Encoder().encode_lines(lines))


def _as_text(name: str, data: bytes) -> dict[str, Any]:
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": data}


def _read(path: Path) -> tuple[Header, list[Any]]:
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
    """On a stream of bytes, brackets are data like any other."""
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
    line = convert(table, _Call if "action" in table else _Request, "")
    if line.end is not None and line.end < line.start:
        raise BadInput("it ends before it starts")
    # Two times that are equal prove no order.
    end = math.inf if line.end is None else math.nextafter(line.end, math.inf)
    outcome = "unknown" if line.end is None else "ok"
    common: dict[str, Any] = {"name": name, "start": line.start, "end": end, "outcome": outcome}
    if isinstance(line, _Request):
        return _exchange(line, common)
    assert isinstance(line, _Call)
    if line.action == "outage":
        return Outage(**common)
    if line.action == "append" and line.message is not None:
        return Append(
            conversation=line.conversation, message=line.message, keyed=line.keyed, **common
        )
    if line.action == "history" and (line.messages is not None or line.end is None):
        return Read(conversation=line.conversation, messages=line.messages or [], **common)
    raise BadInput("an append needs `message`, and a history that ended needs `messages`")


def _exchange(line: _Request, common: dict[str, Any]) -> Exchange:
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
    """As HTTP reads them: the case of a name and the blanks around a value mean nothing."""
    return {name.strip().lower(): value.strip() for name, value in headers.items()}
