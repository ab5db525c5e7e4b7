"""Where a client may connect, and with what."""

import functools
import ipaddress
import re
from collections.abc import Callable
from typing import NoReturn
from urllib.parse import urlsplit

from wavetank_impl.streams.client.errors import DurableStreamError

_LOCALHOST = re.compile(r"([a-z0-9_-]+\.)*localhost\.?")


class Secret:
    """A bearer token that cannot be printed, pickled or serialised."""

    __slots__ = ("_reveal",)

    def __init__(self, token: str) -> None:
        token = token.strip()  # a token read from a file ends in a newline
        if not re.fullmatch(r"[!-~]+", token):
            raise DurableStreamError("invalid-request", "a token is visible ASCII, and not empty")
        self._reveal: Callable[[], str] = lambda: token

    def __repr__(self) -> str:
        return "Secret(…)"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Secret cannot be serialised")


def authorization(secret: Secret | None) -> dict[str, str]:
    return {"authorization": f"Bearer {secret._reveal()}"} if secret else {}


def redacted(text: str, secret: Secret | None) -> str:
    """A server may quote the token in an error."""
    return text.replace(secret._reveal(), "…") if secret else text


@functools.lru_cache(maxsize=256)
def check_url(url: str) -> None:
    """The messages do not quote the URL, which may hold a credential."""
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018  # raises if it is no port
    except ValueError:
        _refuse("the URL has a malformed host or port")
    if re.search(r"[\x00-\x20\x7f\\#]", url):
        _refuse("the URL holds a space, a control character, a backslash or a fragment")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        _refuse("the URL must start with https:// and a host")
    if "@" in parts.netloc:
        _refuse("the URL holds credentials; pass a Secret as auth")
    if parts.scheme == "http" and not _is_local(parts.hostname):
        _refuse("HTTPS is required, except for localhost and loopback addresses")


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return bool(_LOCALHOST.fullmatch(host))


def _refuse(problem: str) -> NoReturn:
    raise DurableStreamError("invalid-request", problem) from None
