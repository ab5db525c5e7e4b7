"""The object store port, and its implementation on S3."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol, cast, runtime_checkable
from urllib.parse import urlsplit

import obstore
from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import ObjectStore as Bucket
from obstore.store import S3Store

if TYPE_CHECKING:
    from obstore.store import ClientConfig

_EVERY_HOST = "*,0.0.0.0/0,::/0"
_LINK_LOCAL = "169.254.0.0/16"  # where AWS hands out credentials, over plain HTTP

# Once it is given one option for its client, obstore takes none of these from an `AWS_*` variable.
_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "randomize_addresses", "proxy_ca_certificate"),
    *("timeout", "connect_timeout", "read_timeout", "pool_idle_timeout", "pool_max_idle_per_host"),
    *("http1_only", "http2_only", "http2_max_frame_size", "default_content_type", "user_agent"),
    *("http2_keep_alive_interval", "http2_keep_alive_timeout", "http2_keep_alive_while_idle"),
)


@runtime_checkable
class Objects(Protocol):
    async def put(self, path: str, data: bytes) -> None: ...

    async def read(self, path: str) -> bytes:
        """Raises `FileNotFoundError` for a missing object, and for nothing else."""


class S3Objects:
    """Each failure is an `OSError`."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    @classmethod
    def from_url(cls, url: str) -> "S3Objects":
        """`s3://bucket/prefix`, with the endpoint and credentials from the `AWS_*` variables."""
        return cls(open_bucket(url))

    async def put(self, path: str, data: bytes) -> None:
        with as_os_errors(f"cannot write {path} to {self._bucket}"):
            await obstore.put_async(self._bucket, path, data)

    async def read(self, path: str) -> bytes:
        with as_os_errors(f"cannot read {path} from {self._bucket}", may_be_missing=True):
            response = await obstore.get_async(self._bucket, path)
            return bytes(await response.bytes_async())


def open_bucket(url: str) -> S3Store:
    with as_os_errors(f"cannot open {url}"):
        options = {}
        for name in _CLIENT_OPTIONS:
            if value := _variable(f"aws_{name}"):
                options[name] = value
        options |= _proxy_for_https_only()
        return S3Store.from_url(url, client_options=cast("ClientConfig", options))


@contextmanager
def as_os_errors(problem: str, may_be_missing: bool = False) -> Iterator[None]:
    """Turns obstore's errors into `OSError`s whose text begins with `problem`.

    obstore raises `FileNotFoundError` for any 404, that of a missing bucket too. Here it stays one
    only for a missing object, and only with `may_be_missing`.
    """
    try:
        yield
    except FileNotFoundError as error:
        is_missing = may_be_missing and _element("Code", error) in ("", "NoSuchKey")
        if is_missing:
            raise FileNotFoundError(_told(problem, error)) from None
        raise OSError(_told(problem, error)) from None
    except (PermissionDeniedError, UnauthenticatedError) as error:
        raise PermissionError(_told(problem, error)) from None
    except (BaseError, ValueError) as error:
        raise OSError(_told(problem, error)) from None


def _told(problem: str, error: Exception) -> str:
    """The problem with S3's code and message. The rest may quote the session token."""
    if code := _element("Code", error):
        return f"{problem}: {code} {_element('Message', error)}".strip()
    cause = re.split("[<\n]", str(error))[0]
    return f"{problem}: {cause}"


def _element(name: str, error: Exception) -> str:
    found = re.search(f"<{name}>([^<]*)<", str(error))
    return found[1] if found else ""


def _proxy_for_https_only() -> dict[str, str]:
    """The client options that keep plain HTTP requests away from any proxy.

    Such a request would show the proxy its signature and its token, or fresh credentials. Only
    naming a proxy stops obstore from using those of the environment for every request.
    """
    proxy = _variable("aws_proxy_url") or _variable("https_proxy") or _variable("all_proxy")
    if not proxy:
        return {"proxy_url": "http://unused.invalid", "proxy_excludes": _EVERY_HOST}
    direct = [_LINK_LOCAL, _variable("aws_proxy_excludes"), _variable("no_proxy")]
    for name, value in os.environ.items():
        if name.startswith("AWS_") and value.lower().startswith("http://") and value != proxy:
            direct.append(urlsplit(value).hostname or "")
    return {"proxy_url": proxy, "proxy_excludes": ",".join(filter(None, direct))}


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")
