"""Where a client may connect, and with what."""

import functools
import ipaddress
import re
from collections.abc import Callable
from typing import NoReturn
from urllib.parse import urlsplit

from wavetank_impl.streams.client.options import refuse

_LOCALHOST = re.compile(r"([a-z0-9_-]+\.)*localhost\.?")


class Secret:
    """A bearer token that cannot be printed, pickled or serialised."""

    __slots__ = ("_reveal",)

    def __init__(self, token: str) -> None:
        if not isinstance(token, str):
            refuse(f"a token must be a string, not {type(token).__name__}")
        token = token.strip()  # a token read from a file ends in a newline
        if not re.fullmatch(r"[!-~]+", token):
            refuse("a token is visible ASCII, and not empty")
        self._reveal: Callable[[], str] = lambda: token

    def __repr__(self) -> str:
        return "Secret(…)"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Secret cannot be serialised")


def authorization(secret: Secret | None) -> dict[str, str]:
    return {"authorization": f"Bearer {secret._reveal()}"} if secret else {}


def redacted(text: str, secret: Secret | None) -> str:
    """Returns the text without the secret, since a server may quote the token in an error."""
    return text.replace(secret._reveal(), "…") if secret else text


def shown(url: str, secret: Secret | None) -> str:
    """A URL that has passed `check_url`, as an error may name it. A query may be a signature."""
    return redacted(url.partition("?")[0], secret)


def origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def check_url(url: str) -> None:
    """The messages do not quote the URL: in a malformed one, a credential may be anywhere."""
    if not isinstance(url, str):
        refuse(f"the URL must be a string, not {type(url).__name__}")
    _check_parts(url)


@functools.lru_cache(maxsize=256)
def _check_parts(url: str) -> None:
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018  # raises if it is no port
    except ValueError:
        refuse("the URL has a malformed host or port")
    if re.search(r"[\x00-\x20\x7f\\#]", url):
        refuse("the URL holds a space, a control character, a backslash or a fragment")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        refuse("the URL must start with https:// and a host")
    if "@" in parts.netloc:
        refuse("the URL holds credentials; pass a Secret as auth")
    if parts.scheme == "http" and not _is_local(parts.hostname):
        refuse(f"HTTPS is required for {parts.hostname}, which is neither localhost nor loopback")


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return bool(_LOCALHOST.fullmatch(host))
