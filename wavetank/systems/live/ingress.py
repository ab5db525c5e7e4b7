"""A real Restate server, through its ingress, and the archive that its handlers write."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlsplit

import obstore

from wavetank.errors import BadInput
from wavetank.sim import faults
from wavetank.sim.scratch import LocalArchive
from wavetank.sim.trace import current_topic
from wavetank.systems.live.attempt import STEP_HEADER, Claim
from wavetank.systems.live.system import RealServer
from wavetank.systems.restate.ingress import Reply
from wavetank_impl.objects import as_os_errors, open_bucket

_OUTSIDE = "cannot be seen from outside"

_OF_THE_ENDPOINT = faults.ENDPOINT_CRASH, faults.ENDPOINT_PAUSE
_OF_THE_FRAMES = faults.PARTITION, faults.DISCONNECT
_NOT_OWNED = "wavetank does not own the endpoint; give --endpoint and --endpoint-start"
_NO_PROXY = "no proxy stands between the server and the endpoint; give --endpoint and --admin"


class RealIngress(RealServer):
    """A real Restate server as one round sees it. Its `url` is that of one virtual object."""

    faults = (*RealServer.faults, *_OF_THE_ENDPOINT, *_OF_THE_FRAMES)

    def claim(self, key: str, on_half_written: Callable[[], None]) -> None:
        """This round's faults strike the invocations of that key, until another round claims it."""
        if self._rig.frames:
            self._rig.frames.claims[key] = Claim(self.world, on_half_written)

    def faults_turned_off(self) -> dict[str, str]:
        reasons: dict[str, str] = {}
        if self._rig.endpoint is None:
            reasons |= {kind.name: _NOT_OWNED for kind in _OF_THE_ENDPOINT}
        if self._rig.frames is None:
            reasons |= {kind.name: _NO_PROXY for kind in _OF_THE_FRAMES}
        return reasons

    def lacks(self) -> dict[str, str]:
        lacking = super().lacks()
        lacking |= dict.fromkeys(("readable-state", "published-layout"), f"state {_OUTSIDE}")
        lacking["readable-archive"] = f"the writes to the archive {_OUTSIDE}"
        lacking["slow-archive"] = "a real archive cannot be made to hang"
        return lacking

    async def request(
        self,
        handler: str,
        key: str,
        body: bytes,
        idempotency_key: str | None,
        topic: str,
        timeout: float,
    ) -> Reply | None:
        """Calls a handler. Returns None if no answer comes in time, or one says to try again."""
        current_topic.set(topic)
        url, headers = self._url_of(key, handler), _headers_of(body, idempotency_key)
        if self._rig.frames:
            headers[STEP_HEADER] = topic
        answer = bytearray()
        try:
            async with asyncio.timeout(max(timeout, self.timeout_seconds)):
                response = await self.transport.send("POST", url, headers, body)
                try:
                    while piece := await response.read():
                        answer += piece
                finally:
                    await response.aclose()
        except (ConnectionError, TimeoutError):
            return None
        return _reply_of(response.status, bytes(answer))

    async def request_directly(
        self, handler: str, key: str, body: bytes, idempotency_key: str | None
    ) -> Reply | None:
        """Calls a handler past the proxy, which would cost several times as much."""
        path = urlsplit(self._url_of(key, handler)).path
        headers = _headers_of(body, idempotency_key)
        try:
            async with asyncio.timeout(self.timeout_seconds):
                return _reply_of(*await self._rig.proxy.upstream.post(path, headers, body))
        except OSError:
            return None

    def _url_of(self, key: str, handler: str) -> str:
        return f"{self.url}/{quote(key, safe='')}/{handler}"


def _headers_of(body: bytes, idempotency_key: str | None) -> dict[str, str]:
    headers = {"content-type": "application/json"} if body else {}
    if idempotency_key:
        headers["idempotency-key"] = idempotency_key
    return headers


def _reply_of(status: int, body: bytes) -> Reply | None:
    return None if status in (502, 503, 504) else Reply(status, body)


class RealArchive:
    """A folder or `s3://bucket/prefix`, as a reader of a view sees it."""

    def __init__(self, place: str | None) -> None:
        self.was_read = False
        self._is_given = bool(place)
        place = place or "."
        self._files = _Bucket(place) if place.startswith("s3://") else LocalArchive(place)

    def peek(self, path: str) -> bytes | None:
        return self._files.peek(path)

    def peek_names(self, directory: str) -> list[str]:
        if not self._is_given:
            raise BadInput("the conversation has been offloaded; give --archive, to read it")
        names = self._files.peek_names(directory)
        if not names:
            # A wrong option is far likelier than a lost archive, and must not pass for one.
            raise BadInput(f"a view names {directory}, and --archive has no file there")
        self.was_read = True
        return names


class _Bucket:
    def __init__(self, url: str) -> None:
        self._url = url
        with _as_bad_input():
            self._store = open_bucket(url)

    def peek(self, path: str) -> bytes | None:
        with _as_bad_input():
            try:
                with as_os_errors(f"cannot read {path} from {self._url}", may_be_missing=True):
                    return bytes(obstore.get(self._store, path).bytes())
            except FileNotFoundError:
                return None

    def peek_names(self, directory: str) -> list[str]:
        with _as_bad_input(), as_os_errors(f"cannot list {directory} in {self._url}"):
            listing = obstore.list_with_delimiter(self._store, directory)
        return [each["path"].rpartition("/")[2] for each in listing["objects"]]


@contextmanager
def _as_bad_input() -> Iterator[None]:
    """A bucket that cannot be read says nothing about the handlers under test."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"--archive: {error}") from None
