"""The rare and the malformed parts of the protocol's grammar.

A step names its oddities in the detail `odd`. Failure files hold these names, so none may change.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple


class Oddity(NamedTuple):
    actions: tuple[str, ...]  # the steps that can have it
    headers: Mapping[str, str | None] = MappingProxyType({})  # None leaves one out
    query: Mapping[str, str | None] = MappingProxyType({})
    body: bytes | None = None
    uses: tuple[str, ...] = ()  # the features without which it is not sent
    is_malformed: bool = False


@dataclass
class Draft:
    """A request before it is sent."""

    headers: dict[str, str]
    query: dict[str, str]
    body: bytes = b""


_APPENDS, _PUTS, _READS = ("append", "produce"), ("create", "fork"), ("read", "poll")
_WRITES = (*_APPENDS, "close")
_FAR = "2099-01-31T12:00:00"


def _malformed(actions: tuple[str, ...], name: str, value: str | None, *uses: str) -> Oddity:
    return Oddity(actions, {name: value}, uses=uses, is_malformed=True)


def _only(kept: str) -> Oddity:
    others = {"producer-id", "producer-epoch", "producer-seq"} - {kept}
    return Oddity(("produce",), dict.fromkeys(sorted(others)), is_malformed=True)


def _not_json(body: bytes) -> Oddity:
    return Oddity(
        (*_APPENDS, "create"), body=body, uses=("json", "initial-content"), is_malformed=True
    )


# `{type}`, `{TYPE}`, `{cursor}`, `{later_cursor}` and `{past_tail}` are filled in when it is sent.
ODDITIES = {
    "type-in-capitals": Oddity((*_APPENDS, "create"), {"content-type": "{TYPE}"}),
    "type-with-charset": Oddity((*_APPENDS, "create"), {"content-type": "{type}; charset=utf-8"}),
    "close-with-no-type": Oddity(("close",), {"content-type": None}),
    "close-with-other-type": Oddity(("close",), {"content-type": "image/png"}),
    "no-type": _malformed(_APPENDS, "content-type", None),
    "no-body": Oddity(_APPENDS, {"stream-closed": None}, body=b"", is_malformed=True),
    "closed-True": Oddity((*_WRITES, *_PUTS), {"stream-closed": "True"}, uses=("close",)),
    "closed-false": Oddity((*_WRITES, *_PUTS), {"stream-closed": "false"}, uses=("close",)),
    "closed-yes": Oddity((*_WRITES, *_PUTS), {"stream-closed": "yes"}, uses=("close",)),
    "closed-1": Oddity((*_WRITES, *_PUTS), {"stream-closed": "1"}, uses=("close",)),
    # In the order of their bytes, which is not that of numbers or of a dictionary.
    "stream-seq-10": Oddity(_APPENDS, {"stream-seq": "10"}, uses=("stream-seq",)),
    "stream-seq-2": Oddity(_APPENDS, {"stream-seq": "2"}, uses=("stream-seq",)),
    "stream-seq-B": Oddity(_APPENDS, {"stream-seq": "B"}, uses=("stream-seq",)),
    "stream-seq-a": Oddity(_APPENDS, {"stream-seq": "a"}, uses=("stream-seq",)),
    "greatest-epoch": Oddity(
        ("produce",), {"producer-id": "far", "producer-epoch": str(2**53 - 1), "producer-seq": "0"}
    ),
    "id-of-a-property": Oddity(("produce",), {"producer-id": "__proto__", "producer-seq": "0"}),
    "no-id": _malformed(("produce",), "producer-id", None),
    "no-epoch": _malformed(("produce",), "producer-epoch", None),
    "no-seq": _malformed(("produce",), "producer-seq", None),
    "only-id": _only("producer-id"),
    "only-epoch": _only("producer-epoch"),
    "only-seq": _only("producer-seq"),
    "empty-id": _malformed(("produce",), "producer-id", ""),
    "negative-epoch": _malformed(("produce",), "producer-epoch", "-1"),
    "epoch-with-letters": _malformed(("produce",), "producer-epoch", "0abc"),
    "epoch-too-great": Oddity(
        ("produce",), {"producer-epoch": str(2**53), "producer-seq": "0"}, is_malformed=True
    ),
    "seq-with-point": _malformed(("produce",), "producer-seq", "0.5"),
    "seq-with-exponent": _malformed(("produce",), "producer-seq", "0e0"),
    "empty-array": Oddity((*_APPENDS, "create"), body=b"[]", uses=("json", "initial-content")),
    "two-values": _not_json(b"1,2"),
    "trailing-comma": _not_json(b"[1,]"),
    "not-a-number": _not_json(b"NaN"),
    "only-a-space": _not_json(b" "),
    "long-ttl": Oddity(_PUTS, {"stream-ttl": "3600", "stream-expires-at": None}, uses=("ttl",)),
    "ttl-with-plus": _malformed(_PUTS, "stream-ttl", "+3600", "ttl"),
    "ttl-with-zero": _malformed(_PUTS, "stream-ttl", "03600", "ttl"),
    "ttl-with-point": _malformed(_PUTS, "stream-ttl", "3600.0", "ttl"),
    "ttl-with-exponent": _malformed(_PUTS, "stream-ttl", "3.6e3", "ttl"),
    "negative-ttl": _malformed(_PUTS, "stream-ttl", "-1", "ttl"),
    "deadline-in-a-zone": Oddity(
        _PUTS, {"stream-expires-at": f"{_FAR}-07:30", "stream-ttl": None}, uses=("deadline",)
    ),
    "deadline-in-words": _malformed(_PUTS, "stream-expires-at", "tomorrow", "deadline"),
    "deadline-with-no-zone": _malformed(_PUTS, "stream-expires-at", _FAR, "deadline"),
    "ttl-and-deadline": Oddity(
        _PUTS, {"stream-ttl": "3600", "stream-expires-at": f"{_FAR}Z"}, uses=("ttl", "deadline")
    ),
    "cut-past-tail": _malformed(("fork",), "stream-fork-offset", "{past_tail}"),
    "cut-with-comma": _malformed(("fork",), "stream-fork-offset", "0,1"),
    "sub-offset-past-tail": _malformed(("fork",), "stream-fork-sub-offset", "99999", "sub-offset"),
    "stray-sub-offset": _malformed(("create",), "stream-fork-sub-offset", "0", "sub-offset"),
    "negative-sub-offset": _malformed(("fork",), "stream-fork-sub-offset", "-1", "sub-offset"),
    "sub-offset-with-point": _malformed(("fork",), "stream-fork-sub-offset", "0.5", "sub-offset"),
    "no-offset": Oddity(_READS, query={"offset": None}),
    "offset-with-comma": Oddity(_READS, query={"offset": "0,1"}, is_malformed=True),
    "unknown-parameter": Oddity(_READS, query={"colour": "green"}),
    "other-etag": Oddity(("read",), {"if-none-match": '"other"'}, uses=("etag",)),
    "cursor": Oddity(("poll",), query={"cursor": "{cursor}"}),
    "later-cursor": Oddity(("poll",), query={"cursor": "{later_cursor}"}),
}  # fmt: skip


def make_odd(draft: Draft, names: list[str], content_type: str, tail: str, cursor: str) -> None:
    """`tail` and `cursor` are the latest that were seen, or empty."""
    values = {
        "type": content_type,
        "TYPE": content_type.upper(),
        "cursor": cursor,
        "later_cursor": str(int(cursor) + 1_000) if cursor.isdecimal() else cursor,
        "past_tail": _past(tail),
    }
    for oddity in (ODDITIES[name] for name in names):
        for fields, changes in (draft.headers, oddity.headers), (draft.query, oddity.query):
            for name, template in changes.items():
                value = template and template.format_map(values)
                if value is None:
                    fields.pop(name, None)
                elif value or not template:
                    fields[name] = value
        if oddity.body is not None:
            draft.body = oddity.body


def _past(offset: str) -> str:
    """Offsets are opaque. This one has the form of a real one, and sorts well after it."""
    later = re.sub(r"\d{5}(\D*)$", r"99999\1", offset)
    return later if later > offset or not offset else f"{offset}9"
