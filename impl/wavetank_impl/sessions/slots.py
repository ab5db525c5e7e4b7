"""Where a slot, which is an input or output stream of a session, differs from a plain stream."""

import msgspec

from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.sessions.declare import SlotSpec
from wavetank_impl.sessions.registry import Registry
from wavetank_impl.sessions.session import SlotState
from wavetank_impl.streams import payloads, wire
from wavetank_impl.streams.reads import Page, Reads
from wavetank_impl.streams.records import Appended
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes


class SlotWrites(Writes):
    store: Registry

    def append(self, stream: Stream, request: Request) -> Response:
        request.headers.pop("stream-seq", None)  # Golem never reads it
        return super().append(stream, request)

    def commit(self, stream: Stream, record: Appended) -> None:
        slot = self.store.slots[stream.id]
        slot.session.write(slot, record)

    def data(self, stream: Stream, body: bytes) -> bytes:
        return checked(self.store, self.store.slots[stream.id].spec, body)


class SlotReads(Reads):
    store: Registry
    cache_control = "no-store"  # a cache would outlive a tombstone

    def head(self, stream: Stream) -> Response:
        response, slot = super().head(stream), self.store.slots[stream.id]
        response.headers |= self.outcome(slot) | wire.expiry_headers(
            slot.session.log.created.expiry
        )
        return response

    def page_headers(self, stream: Stream, page: Page) -> Headers:
        headers = super().page_headers(stream, page)
        return headers | self.outcome(self.store.slots[stream.id]) if page.closed else headers

    def outcome(self, slot: SlotState) -> Headers:
        return {"stream-cancelled": "true"} if slot.ending == "cancelled" else {}

    def gone(self, stream: Stream) -> int | None:
        if stream.deleted:
            return 404
        return 410 if self.store.slots[stream.id].deleted else None

    def most_readers(self, stream: Stream) -> int:
        return self.store.slots[stream.id].session.address.method.max_readers


def check_first_append(registry: Registry, spec: SlotSpec, request: Request) -> None:
    """Refuses a malformed first append early, so that it does not create a session."""
    wire.producer(request.headers)
    content_type = request.headers.get("content-type")
    if not (content_type if request.body else wire.closes(request.headers)):
        raise Refusal(400, "an append needs a body with a Content-Type, or Stream-Closed: true")
    if not request.body:
        return
    if payloads.media_type(content_type or "") != payloads.media_type(spec.content_type):
        raise Refusal(409, f"the slot is {spec.content_type}")
    if not checked(registry, spec, request.body):
        raise Refusal(400, "an empty array appends nothing")


def checked(registry: Registry, spec: SlotSpec, body: bytes) -> bytes:
    """A body as a chunk, if every item fits the slot's type."""
    if not body or not payloads.is_json(spec.content_type):
        return body
    chunk, most = payloads.as_chunk(body), registry.limits.messages
    if payloads.first_messages(chunk, most + 1)[0] > most:
        raise Refusal(413, f"an append holds at most {most:,} messages")
    try:
        spec.decode(payloads.as_array(chunk))
    except msgspec.DecodeError as error:
        raise Refusal(400, f"an item does not fit the type of {spec.name}: {error}") from None
    return chunk
