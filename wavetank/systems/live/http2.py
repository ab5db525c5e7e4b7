"""One end of an HTTP/2 connection in cleartext. h2 does all the parsing and framing."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes

Headers = list[tuple[bytes, bytes]]

_MOST_STREAMS = 10_000  # Restate runs all of its attempts over a few connections


class Stream:
    """A request and its response. What arrived before a reset can still be read."""

    def __init__(self, connection: "Connection", number: int) -> None:
        self.headers: Headers = []  # from the other end
        self.reset_code: int | None = None
        self._connection, self._number = connection, number
        self._unread = bytearray()
        self._has_ended = False
        self._arrived, self._may_write = asyncio.Event(), asyncio.Event()

    async def receive_headers(self) -> Headers:
        await self._until(lambda: bool(self.headers))
        return self.headers

    async def read(self) -> bytes:
        """All that has arrived, or nothing at the end. A reset raises a `ConnectionError`."""
        await self._until(lambda: bool(self._unread) or self._has_ended)
        data = bytes(self._unread)
        self._unread.clear()
        return data

    def send_headers(self, headers: Headers) -> None:
        self._connection.attempt(lambda http: http.send_headers(self._number, headers))

    async def write(self, data: bytes) -> None:
        """Sends the data as the window allows. After a reset it goes nowhere, as on a socket."""
        http = self._connection.http
        with contextlib.suppress(H2Error):
            while data and self.reset_code is None:
                window = http.local_flow_control_window(self._number)
                size = min(window, http.max_outbound_frame_size)
                if size > 0:
                    http.send_data(self._number, data[:size])
                    self._connection.flush()
                    data = data[size:]
                else:
                    self._may_write.clear()
                    await self._may_write.wait()

    def end(self) -> None:
        self._connection.attempt(lambda http: http.end_stream(self._number))

    def close(self, code: int = ErrorCodes.CANCEL) -> None:
        """Resets it, unless both ends have finished."""
        if self._connection.streams.pop(self._number, None) and self.reset_code is None:
            self._connection.attempt(lambda http: http.reset_stream(self._number, code))
            self.note_reset(code)

    def note(self, event: events.Event) -> None:
        if isinstance(event, events.RequestReceived | events.ResponseReceived):
            self.headers = [(bytes(name), bytes(value)) for name, value in event.headers]
        elif isinstance(event, events.DataReceived):
            self._unread += event.data
        elif isinstance(event, events.StreamEnded):
            self._has_ended = True
        elif isinstance(event, events.StreamReset):
            self.note_reset(event.error_code)
        self._arrived.set()

    def note_reset(self, code: int) -> None:
        self.reset_code = code
        self._arrived.set()
        self._may_write.set()

    def note_window(self) -> None:
        self._may_write.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self.reset_code is not None:
                raise ConnectionError("the stream was reset")
            self._arrived.clear()
            await self._arrived.wait()


class Connection:
    """A connection with its streams. It is the server's end if it is given `on_request`."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        on_request: Callable[[Stream], object] | None = None,
    ) -> None:
        self.streams: dict[int, Stream] = {}
        self.greeted = asyncio.Event()  # the other end has stated its limits, or has left
        self.http = H2Connection(H2Configuration(client_side=on_request is None))
        self._reader, self._writer, self._on_request = reader, writer, on_request
        self.http.local_settings[SettingCodes.MAX_CONCURRENT_STREAMS] = _MOST_STREAMS
        self.http.local_settings.acknowledge()
        self.attempt(H2Connection.initiate_connection)

    @property
    def is_open(self) -> bool:
        return not self._writer.is_closing()

    @property
    def has_room(self) -> bool:
        return len(self.streams) < self.http.remote_settings.max_concurrent_streams

    def request(self, headers: Headers) -> Stream:
        number = self.http.get_next_available_stream_id()
        self.streams[number] = stream = Stream(self, number)
        try:
            self.http.send_headers(number, headers)
        except H2Error:
            stream.note_reset(ErrorCodes.REFUSED_STREAM)
        self.flush()
        return stream

    async def run(self) -> None:
        """Feeds the streams until the other end leaves, or sends what is not HTTP/2."""
        try:
            with contextlib.suppress(OSError, H2Error):
                while self.is_open:
                    data = await self._reader.read(262_144)
                    if not data:
                        break
                    self._take(self.http.receive_data(data))
                    self.flush()
        finally:
            self.close()

    def close(self) -> None:
        self._writer.close()
        self.greeted.set()
        for stream in self.streams.values():
            stream.note_reset(ErrorCodes.INTERNAL_ERROR)

    def attempt(self, action: Callable[[H2Connection], None]) -> None:
        """Does the action and sends its bytes. If the stream is already over, it does nothing."""
        with contextlib.suppress(H2Error):
            action(self.http)
        self.flush()

    def flush(self) -> None:
        data = self.http.data_to_send()
        if data and self.is_open:
            self._writer.write(data)

    def _take(self, arrived: Iterable[events.Event]) -> None:
        for event in arrived:
            if isinstance(event, events.RequestReceived) and self._on_request:
                self.streams[event.stream_id] = Stream(self, event.stream_id)
                self._on_request(self.streams[event.stream_id])
            elif isinstance(event, events.DataReceived):
                # At once, or a stream that is held would stop all others on its connection.
                self.http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, events.WindowUpdated | events.RemoteSettingsChanged):
                self.greeted.set()
                for each in self.streams.values():
                    each.note_window()
            elif isinstance(event, events.ConnectionTerminated):
                self._writer.close()  # h2 takes no frame after that
            if stream := self.streams.get(getattr(event, "stream_id", 0)):
                stream.note(event)
