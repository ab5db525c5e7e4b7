"""A real Restate server, through its ingress, and the archive that its handlers write."""

import asyncio
from urllib.parse import quote

import obstore
from obstore.store import S3Store

from wavetank.errors import BadInput
from wavetank.sim.scratch import LocalArchive
from wavetank.sim.trace import current_topic
from wavetank.systems.live.system import RealServer
from wavetank.systems.restate.ingress import Reply

_OUTSIDE = "cannot be seen from outside"


class RealIngress(RealServer):
    """Its `url` is that of one virtual object."""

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
        """None if there was no answer in time, or only one that says to try again."""
        current_topic.set(topic)
        url = f"{self.url}/{quote(key, safe='')}/{handler}"
        headers = {"content-type": "application/json"} if body else {}
        if idempotency_key:
            headers["idempotency-key"] = idempotency_key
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
        return None if response.status in (502, 503, 504) else Reply(response.status, bytes(answer))


class RealArchive:
    """A folder or `s3://bucket/prefix`, as a reader of a view sees it."""

    def __init__(self, place: str | None) -> None:
        self.was_read = False
        self._is_given = bool(place)
        is_bucket = place and place.startswith("s3://")
        self._files = (_Bucket if is_bucket else LocalArchive)(place or ".")

    def peek(self, path: str) -> bytes | None:
        return self._files.peek(path)

    def peek_names(self, directory: str) -> list[str]:
        if not self._is_given:
            raise BadInput("the conversation has been offloaded; give --archive, to read it")
        if not (names := self._files.peek_names(directory)):
            # A wrong option is far likelier than a lost archive, and must not pass for one.
            raise BadInput(f"a view names {directory}, and --archive has no file there")
        self.was_read = True
        return names


class _Bucket:
    def __init__(self, url: str) -> None:
        self._store = S3Store.from_url(url)

    def peek(self, path: str) -> bytes | None:
        try:
            return bytes(obstore.get(self._store, path).bytes())
        except FileNotFoundError:
            return None

    def peek_names(self, directory: str) -> list[str]:
        listing = obstore.list_with_delimiter(self._store, directory)
        return [each["path"].rpartition("/")[2] for each in listing["objects"]]
