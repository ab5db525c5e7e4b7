"""Building a whole server or client around one faulty part."""

from typing import Any

from wavetank.protocols.streams.library import ReferenceClient
from wavetank_impl.streams import StreamServer
from wavetank_impl.streams.client.link import Link
from wavetank_impl.streams.client.reader import Reader
from wavetank_impl.streams.client.source import Source
from wavetank_impl.streams.client.writer import JsonWriter, Writer
from wavetank_impl.streams.data_files import DataFiles
from wavetank_impl.streams.log import Log
from wavetank_impl.streams.reads import Reads
from wavetank_impl.streams.reserve import Reserve
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.upkeep import Upkeep
from wavetank_impl.streams.writes import Writes

# Each part of a store, the part that holds it, and under which name. Inner parts come first.
_NESTING = (
    (Reserve, Log, "reserve_type"),
    (DataFiles, Upkeep, "data_type"),
    (Log, Store, "log_type"),
    (Upkeep, Store, "upkeep_type"),
)


def server_with(part: Any, server: type = StreamServer) -> Any:
    if issubclass(part, StreamServer):
        return part
    for base, holder, slot in _NESTING:
        if issubclass(part, base):
            part = type(part.__name__, (holder,), {slot: part})
    slots = {Store: "store_type", Writes: "writes_type", Reads: "reads_type"}
    return type(part.__name__, (server,), {slots[k]: part for k in slots if issubclass(part, k)})


def client_with(part: Any) -> Any:
    changed = {}
    for name in "json_writer", "byte_writer", "json_reader", "byte_reader":
        whole = getattr(ReferenceClient, name)
        if issubclass(part, Link):
            changed[name] = type(name, (whole,), {"link_type": part})
        elif issubclass(part, Source) and issubclass(whole, Reader):
            changed[name] = type(name, (whole,), {"source_type": part})
        elif issubclass(part, JsonWriter):
            changed["json_writer"] = part
        elif any(issubclass(part, base) and issubclass(whole, base) for base in (Reader, Writer)):
            changed[name] = type(name, (part, whole), {})
    return type(part.__name__, (ReferenceClient,), changed)
