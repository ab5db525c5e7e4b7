"""Serving a reference implementation for real."""

import logging
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hypercorn.asyncio
from hypercorn.config import Config

from wavetank.errors import BadInput
from wavetank_impl.streams import StreamServer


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


async def serve(app: Any, listener: socket.socket) -> None:
    config = endpoint_config(*listener.getsockname()[:2])
    config.bind = [f"fd://{os.dup(listener.fileno())}"]
    config.graceful_timeout = 0.5  # a long-poll would hold up the end
    await hypercorn.asyncio.serve(app, config)


async def serve_streams(
    app: StreamServer, listener: socket.socket, data: Path | None, announce: Callable[[], None]
) -> None:
    logging.basicConfig(format="wavetank: %(message)s")
    try:
        await app.start()
    except OSError as error:
        raise BadInput(f"cannot use the log in {data}: {error.strerror or error}") from None
    announce()
    await serve(app, listener)
