"""The object store port, and its implementation on S3."""

from typing import Protocol, runtime_checkable

import obstore
from obstore.store import ObjectStore as Bucket
from obstore.store import S3Store


@runtime_checkable
class Objects(Protocol):
    async def put(self, path: str, data: bytes) -> None: ...

    async def read(self, path: str) -> bytes:
        """Raises `FileNotFoundError` for a missing object."""


class S3Objects:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    @classmethod
    def from_url(cls, url: str) -> "S3Objects":
        """`s3://bucket/prefix`, with the endpoint and credentials from the `AWS_*` variables."""
        return cls(S3Store.from_url(url))

    async def put(self, path: str, data: bytes) -> None:
        await obstore.put_async(self._bucket, path, data)

    async def read(self, path: str) -> bytes:
        response = await obstore.get_async(self._bucket, path)
        return bytes(await response.bytes_async())
