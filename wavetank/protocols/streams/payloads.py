"""What clients send. Each payload holds the name of its step, so no two are alike."""

import json
from typing import Any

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
    },
    "text": {
        "plain": b"@;",
        "spaces": b" @; ",
        "newlines": b"@;\n\nevent: control\n data\n",
        "emoji": "@;\U0001f30aé".encode(),
        "nested": b"@;\r\nline\rline",
        "big": b"@;" + b"0123456789" * 30,
    },
    "bytes": {
        "plain": b"@;",
        "spaces": b" \x00@;\x00",
        "newlines": b"@;\r\n\r",
        "emoji": b"@;\xf0\x9f\x8c",
        "nested": b"\xff\xfe@;\x80",
        "big": b"@;" + bytes(range(65, 256)),
    },
}
FLAVOURS = tuple(TEMPLATES["json"])
KINDS = tuple(TEMPLATES)

# The slots of the uppercase example hold strings.
_STRINGS = {
    "spaces": b'" @ "',
    "nested": '"@ stra\u00dfe"'.encode(),
    "big": b'"@%s"' % (b"x" * 300),
}
for _slot in "inbox", "outbox", "session":
    TEMPLATES[_slot], CONTENT_TYPES[_slot] = TEMPLATES["json"] | _STRINGS, CONTENT_TYPES["json"]


def kind_of(stream: str) -> str:
    """The name of a stream starts with its kind: `json-1`."""
    return stream.partition("-")[0]


def is_json(stream: str) -> bool:
    return CONTENT_TYPES[kind_of(stream)] == CONTENT_TYPES["json"]


def items(stream: str, name: str, details: dict[str, Any]) -> list[bytes]:
    template = TEMPLATES[kind_of(stream)][details.get("flavour", "plain")]
    tags = [name, *(f"{name}.{number}" for number in range(2, details.get("count", 1) + 1))]
    padding = b" " * details.get("padding", 0)
    return [template.replace(b"@", tag.encode()) + padding for tag in tags]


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
    return list(map(json.loads, parts)) if is_json(stream) else b"".join(parts)
