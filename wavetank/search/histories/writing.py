"""Writing the history of a live round as a file that `wavetank check` can judge again."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from wavetank.search.histories.lines import CallLine, Header, RequestLine
from wavetank_model.streams.history import Exchange, Outage


def dump(history: Iterable[object], header: Header, path: Path) -> None:
    """Writes the outages, and the requests that may have had an effect.

    The body of an error is left out, since a server may quote a credential in it.
    """
    lines: list[object] = [header]
    for each in history:
        if isinstance(each, Outage):
            lines.append(CallLine(action="outage", start=each.start))
        elif isinstance(each, Exchange) and each.outcome != "fail":
            lines.append(_line_of(each))
    path.write_bytes(msgspec.json.Encoder().encode_lines(lines))


def _line_of(exchange: Exchange) -> RequestLine:
    reply = exchange.reply if (exchange.status or 0) < 300 else b""
    end = exchange.arrivals[-1][0] if exchange.arrivals else exchange.end
    return RequestLine(
        start=exchange.start,
        end=end if exchange.status else None,
        method=exchange.method,  # type: ignore[arg-type]
        url=f"{exchange.path}?{exchange.query}".rstrip("?"),
        client=exchange.client,
        headers=exchange.headers,
        status=exchange.status,
        reply_headers=exchange.reply_headers,
        complete=exchange.complete,
        **_as_text("body", exchange.body),
        **_as_text("reply", reply),
    )


def _as_text(name: str, data: bytes) -> dict[str, Any]:
    try:
        return {name: data.decode()}
    except UnicodeDecodeError:
        return {f"{name}_base64": data}
