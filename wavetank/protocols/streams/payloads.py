"""The bodies that stream clients append.

Each holds the name of its step, so no two are alike, and a check can tell which was lost or
repeated. A flavour is a template that is awkward in one way, with "@" in the place of the name.
"""

from typing import Any

import msgspec

CONTENT_TYPES = {
    "json": "application/json",
    "text": "text/plain",
    "bytes": "application/octet-stream",
}

# By kind of stream, then by flavour. A step with no flavour gets the first.
TEMPLATES: dict[str, dict[str, bytes]] = {
    "json": {
        "plain": b'"@"',
        "spaces": b'{ "id" : " @",\n  "price": 1.10 }',
        "newlines": rb'"@\n\nevent: control\r\n"',
        "emoji": '"@ \U0001f30a\\u00e9"'.encode(),
        "nested": b'["@",[[],[1]]]',
        "big": b'{"id":"@","n":9007199254740993}',
        "separators": '"@\u2028\u2029\x85\ufeff\x7f\\f\\u000b\\u0000"'.encode(),
        "syntax": rb'{"__proto__":"@],[\"}\\","":",]\/\ud83c\udf0a\\"}',
        "fields": rb'":@\ndata: x\nid: 1\n\nevent: control\ndata: {}\n\n"',
        "edges": b'{\r\n\r\n\t"id":"@",\r"n":[1e21,\n\n-1E-7]\n}',
        "empties": b'"@"',
    },
    "text": {
        "plain": b"@;",
        "spaces": b" @; ",
        "newlines": b"@;\n\nevent: control\n data\n",
        "emoji": "@;\U0001f30aé".encode(),
        "nested": b"@;\r\nline\rline",
        "big": b"@;" + b"0123456789" * 30,
        "separators": "@;\u2028a\u2029b\x85c\fd\ve\x1cf\x00g\ufeffh".encode(),
        "syntax": b'["@;",\\n\\"],%41+',
        "fields": b':@;\ndata: x\nid: 1\nretry: 1\n\nevent: control\ndata: {"upToDate": true}\n\n',
        "edges": b"\n\t @;\t \n\n",
        "empties": b"@;\n\n\n \n[]",
    },
    "bytes": {
        "plain": b"@;",
        "spaces": b" \x00@;\x00",
        "newlines": b"@;\r\n\r",
        "emoji": b"@;\xf0\x9f\x8c",
        "nested": b"\xff\xfe@;\x80",
        "big": b"@;" + bytes(range(65, 256)),
        "separators": b"\xef\xbb\xbf@;\xe2\x80\xa8\x85\x0c\x1a",
        "syntax": b"@;\xfb\xef\xbe\xff\xff\xff\xfb\xef\xbe=",  # in base64, full of + and /
        "fields": b"data:@;\n\nQUJD",
        "edges": b"\n@;\t \n",
        "empties": b"@;\x00\x00\x00\x00",
    },
}
FLAVOURS = tuple(TEMPLATES["json"])
KINDS = tuple(TEMPLATES)

# On a JSON stream, the flavour "empties" puts these around its own messages.
_EMPTIES_BEFORE, _EMPTIES_AFTER = [b"null", b"[]"], [b"false", b"0", b'""', b"{}", b"null"]

# The slots of the uppercase example hold strings.
_STRINGS = {
    "spaces": b'" @ "',
    "nested": '"@ stra\u00dfe"'.encode(),
    "big": b'"@%s"' % (b"x" * 300),
    "syntax": rb'"@],[\"}\/\ud83c\udf0a\\"',
    "edges": rb'"\n\t @\t \n"',
}
for _slot in "inbox", "outbox", "session":
    TEMPLATES[_slot], CONTENT_TYPES[_slot] = TEMPLATES["json"] | _STRINGS, CONTENT_TYPES["json"]


def kind_of(stream: str) -> str:
    """The name of a stream starts with its kind: `json-1`."""
    return stream.partition("-")[0]


def is_json(stream: str) -> bool:
    return CONTENT_TYPES[kind_of(stream)] == CONTENT_TYPES["json"]


def items(stream: str, name: str, details: dict[str, Any]) -> list[bytes]:
    kind, flavour = kind_of(stream), details.get("flavour", "plain")
    template = TEMPLATES[kind][flavour]
    padding = b" " * details.get("padding", 0)
    parts = [template.replace(b"@", name.encode()) + padding]
    for number in range(2, details.get("count", 1) + 1):
        parts.append(template.replace(b"@", f"{name}.{number}".encode()) + padding)
    if (kind, flavour) == ("json", "empties"):
        return [*_EMPTIES_BEFORE, *parts, *_EMPTIES_AFTER]
    return parts


def body(stream: str, name: str, details: dict[str, Any]) -> bytes:
    parts = items(stream, name, details)
    if not is_json(stream):
        return b"".join(parts)
    if len(parts) == 1 and not parts[0].startswith(b"["):
        return parts[0]
    return b"[" + b",".join(parts) + b"]"


def values(stream: str, name: str, details: dict[str, Any]) -> Any:
    """What a client library is given: a list of values, or bytes."""
    parts = items(stream, name, details)
    if is_json(stream):
        return msgspec.json.decode(b"[%b]" % b",".join(parts))
    return b"".join(parts)
