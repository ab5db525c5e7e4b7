"""Durable Streams: a server, and the writers and readers that Golem describes."""

from wavetank_impl.streams.client.access import Secret
from wavetank_impl.streams.client.errors import DurableStreamError
from wavetank_impl.streams.client.handle import StreamHandle
from wavetank_impl.streams.client.link import Retry
from wavetank_impl.streams.client.reader import ByteReader, JsonReader
from wavetank_impl.streams.client.writer import ByteWriter, JsonWriter
from wavetank_impl.streams.limits import Limits
from wavetank_impl.streams.server import StreamServer

__all__ = [
    "ByteReader",
    "ByteWriter",
    "DurableStreamError",
    "JsonReader",
    "JsonWriter",
    "Limits",
    "Retry",
    "Secret",
    "StreamHandle",
    "StreamServer",
]
