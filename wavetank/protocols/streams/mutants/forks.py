"""The stream server, with a bug in what a fork takes from its source, or in who may fork."""

from msgspec.structs import replace

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Refusal, Request, Response
from wavetank_impl.streams import StreamServer
from wavetank_impl.streams.records import Created, Expiry, Record
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes
from wavetank_model.streams import rules

mutant = planting("server", server_with)

_FORKS = "streams/forks"


@mutant("fork-type-unchecked", rules.FORK_TYPE, _FORKS, "DS c6fa9eba")
class ForkTypeUnchecked(Writes):
    """A fork may ask for another content type than its source's."""

    def fork_source(self, path: str, content_type: str | None) -> Stream:
        return super().fork_source(path, None)


@mutant("deleted-source-forked", rules.FORK_NEEDS_SOURCE, _FORKS)
class DeletedSourceForked(Writes):
    """A stream that is deleted, and kept for its forks, can be forked again."""

    def fork_source(self, path: str, content_type: str | None) -> Stream:
        source = self.store.find(path)
        return source if source and source.deleted else super().fork_source(path, content_type)


@mutant("repeated-fork-refused", rules.SAME_PUT, _FORKS)
class RepeatedForkRefused(Writes):
    """A PUT that repeats a fork gets 409."""

    def create(self, request: Request) -> Response:
        if "stream-forked-from" in request.headers and self.store.find(request.path):
            raise Refusal(409, "the stream exists")
        return super().create(request)


@mutant("held-source-is-missing", rules.SOFT_DELETE, _FORKS)
class HeldSourceIsMissing(StreamServer):
    """A deleted stream that forks hold answers 404."""

    def existing(self, path: str) -> Stream:
        try:
            return super().existing(path)
        except Refusal:
            raise Refusal(404, "there is no such stream") from None


class _Inheriting(Store):
    def inherit(self, fork: Stream, source: Stream) -> None:
        raise NotImplementedError

    def apply(self, record: Record) -> None:
        super().apply(record)
        if isinstance(record, Created) and record.source:
            self.inherit(self.by_id[record.stream], self.by_id[record.source])


@mutant("fork-inherits-stream-seq", rules.FORK_HAS_NO_STREAM_SEQ, "streams/grammar")
class ForkInheritsStreamSeq(_Inheriting):
    """A fork starts with its source's `Stream-Seq`."""

    def inherit(self, fork: Stream, source: Stream) -> None:
        fork.stream_seq = source.stream_seq


@mutant("fork-inherits-close", rules.FORK_STARTS_OPEN, _FORKS)
class ForkInheritsClose(_Inheriting):
    """A fork of a closed stream is closed."""

    def inherit(self, fork: Stream, source: Stream) -> None:
        fork.closed = source.closed


@mutant("fork-never-expires", rules.FORK_EXPIRY, "streams/lifecycle")
class ForkNeverExpires(Store):
    """A fork loses the expiry that it shares with its source."""

    def apply(self, record: Record) -> None:
        if isinstance(record, Created) and record.source:
            is_shared = record.expiry == self.by_id[record.source].created.expiry
            record = replace(record, expiry=Expiry()) if is_shared else record
        super().apply(record)
