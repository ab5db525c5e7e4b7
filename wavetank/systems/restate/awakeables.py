"""An awakeable is a signal to one invocation. Its id holds the invocation's id, and an index."""

import base64
import binascii

_PREFIX = "sign_1"
_INDEX_BYTES = 4


def id_of(invocation_id: str, index: int) -> str:
    """Returns the id of an awakeable, in the form that the SDK gives it."""
    content = invocation_id.encode() + index.to_bytes(_INDEX_BYTES)
    return _PREFIX + base64.urlsafe_b64encode(content).decode().rstrip("=")


def parse(awakeable_id: str) -> tuple[str, int]:
    """The invocation's id and the index. It raises `ValueError` for a malformed id."""
    try:
        content = base64.urlsafe_b64decode(awakeable_id.removeprefix(_PREFIX) + "==")
    except (binascii.Error, ValueError):
        content = b""
    if not (awakeable_id.startswith(_PREFIX) and content.startswith(b"inv_")):
        raise ValueError(f"{awakeable_id!r} is not the id of an awakeable")
    return content[:-_INDEX_BYTES].decode(errors="replace"), int.from_bytes(content[-_INDEX_BYTES:])
