"""Serving an ASGI application on a real port with Hypercorn, for `wavetank serve`."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hypercorn.asyncio
from hypercorn.config import Config, Sockets

from wavetank.errors import BadInput
from wavetank_impl.streams import StreamServer

_GRACE_SECONDS = 1  # for the requests in progress at a SIGTERM
_STALLED_MS = 60_000  # a peer that takes no data for this long loses its connection


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise BadInput(f"cannot listen on {host}:{port}: {error.strerror}") from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def endpoint_config(host: str, port: int) -> Config:
    """Restate multiplexes long-lived HTTP/2 streams, which Hypercorn's defaults cut under load."""
    config = Config()
    config.bind = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}"]
    config.keep_alive_max_requests = 2**31 - 1
    config.keep_alive_timeout = 24 * 3600
    config.h2_max_concurrent_streams = 2**31 - 1
    config.loglevel = "ERROR"
    return config


def _reset_on_timeout(call: Callable[..., Any]) -> Any:
    def guarded(*arguments: Any) -> Any:
        try:
            return call(*arguments)
        except TimeoutError:
            raise ConnectionResetError from None

    return guarded


class _Connection(socket.socket):
    """Hypercorn takes a reset in silence, and prints a traceback if the kernel drops a peer."""

    recv = _reset_on_timeout(socket.socket.recv)
    send = _reset_on_timeout(socket.socket.send)
    sendmsg = _reset_on_timeout(socket.socket.sendmsg)


class _Listener(socket.socket):
    """It can cut its connections. Hypercorn would wait for ever on a peer that does not read."""

    def __init__(self, listener: socket.socket) -> None:
        super().__init__(fileno=os.dup(listener.fileno()))
        self.setblocking(False)
        self._connections = weakref.WeakSet[socket.socket]()

    def accept(self) -> tuple[socket.socket, Any]:
        plain, address = super().accept()
        self._connections.add(connection := _Connection(fileno=plain.detach()))
        return connection, address

    def cut_connections(self) -> None:
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


async def serve(
    app: Any,
    listener: socket.socket,
    on_ready: Callable[[], None] = lambda: None,
    on_signal: Callable[[], None] = lambda: None,
) -> None:
    """Returns after a SIGTERM or SIGINT."""
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        loop.add_signal_handler(number, signalled.set)
    own = _Listener(listener)

    async def until_signalled() -> None:
        on_ready()
        await signalled.wait()
        on_signal()
        loop.call_later(_GRACE_SECONDS, own.cut_connections)

    config = endpoint_config(*listener.getsockname()[:2])
    config.create_sockets = lambda: Sockets([], [own], [])  # type: ignore[method-assign]
    config.backlog = 2048
    config.graceful_timeout = _GRACE_SECONDS + 3
    await hypercorn.asyncio.serve(app, config, shutdown_trigger=until_signalled)


async def serve_streams(
    app: StreamServer, listener: socket.socket, data: Path | None, announce: Callable[[], None]
) -> None:
    logging.basicConfig(format="wavetank: %(message)s")
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALLED_MS)
    try:
        await app.start()
    except OSError as error:
        raise BadInput(f"cannot use the log in {data}: {error.strerror or error}") from None
    await serve(app, listener, announce, app.end_live_reads)
