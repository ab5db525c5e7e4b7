"""Judging a history that was recorded elsewhere. docs/live.md describes the format."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from wavetank.errors import BadInput
from wavetank.search.scenario import convert
from wavetank_model.check import Judgement
from wavetank_model.offload.views import Append, Read, check_views
from wavetank_model.sessions import check as sessions
from wavetank_model.sessions.route import Route, branches
from wavetank_model.streams import check as streams
from wavetank_model.streams.history import Declared, Exchange, Outage

FORMAT = 1
MOST_BYTES = 1024**3


class Header(msgspec.Struct, forbid_unknown_fields=True):
    format: int = FORMAT
    route: str | None = None
    epoch: float | None = None
    drops_old_data: bool = False
    forgets_producers: bool = False


class _Timed(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    start: float
    end: float | None = None


class _Request(_Timed, kw_only=True):
    method: Literal["GET", "HEAD", "PUT", "POST", "DELETE", "OPTIONS"]
    url: str
    client: str = ""
    headers: dict[str, str] = {}
    body: str = ""
    body_base64: bytes = b""
    status: int | None = None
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


def judge(path: Path) -> tuple[int, Judgement]:
    """The number of operations, and the verdict."""
    header, history = Header(), list[Any]()
    for name, table in _lines(path):
        try:
            if "start" not in table and not history:
                header = _header(table)
            else:
                history.append(_operation(name, table))
        except BadInput as error:
            raise BadInput(f"{path}: {name}: {error}") from None
    offload = [each for each in history if isinstance(each, Append | Read)]
    exchanges = [each for each in history if isinstance(each, Exchange)]
    declared = Declared(header.epoch, header.drops_old_data, header.forgets_producers)
    if header.route:
        route = Route(header.route.rstrip("/"))
        judgement = sessions.check(route, history, declared)
        violations, undecided = judgement.violations, judgement.undecided
        unjudged = [] if branches(route, history) else [f"no request is below {header.route}"]
    else:
        judgement = streams.check(history, declared)
        violations, undecided = judgement.violations, judgement.undecided
        created = {e.path for e in exchanges if e.method == "PUT" and e.status in (201, None)}
        used = {e.path for e in exchanges if e.status and e.status < 300}
        unjudged = [f"the history lacks the PUT that created {p}" for p in sorted(used - created)]
    if offload and not any(isinstance(each, Read) and each.outcome == "ok" for each in offload):
        unjudged.append("no `history` call succeeded")
    if not offload and not any(each.status for each in exchanges):
        unjudged.append("no operation succeeded")
    return len(history), Judgement(
        [*violations, *check_views(offload).violations], undecided=undecided + unjudged
    )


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
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path}: line {number} is not one JSON object: {error}") from None


def _header(table: dict[str, Any]) -> Header:
    if table.get("format", FORMAT) != FORMAT:
        raise BadInput(f"this release reads format {FORMAT}, not {table['format']!r}")
    if table.keys() & {"method", "action"}:
        raise BadInput("missing key `start`")
    return convert(table, Header, "")


def _operation(name: str, table: dict[str, Any]) -> Any:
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
    url, reply = urlsplit(line.url), line.reply.encode() + line.reply_base64
    return Exchange(
        method=line.method,
        path=url.path,
        query=url.query,
        client=line.client,
        headers={name.lower(): value for name, value in line.headers.items()},
        body=line.body.encode() + line.body_base64,
        status=line.status,
        reply_headers={name.lower(): value for name, value in line.reply_headers.items()},
        reply=reply,
        complete=line.complete and line.status is not None,
        arrivals=[(common["end"], len(reply))] if "live=sse" in url.query else [],
        **common,
    )
