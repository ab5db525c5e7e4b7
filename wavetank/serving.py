"""Serving a reference implementation for real."""

import asyncio
from typing import Any

import hypercorn.asyncio
from hypercorn.config import Config


def endpoint_config(host: str, port: int) -> Config:
    """Restate multiplexes long-lived HTTP/2 streams, which Hypercorn's defaults cut under load."""
    config = Config()
    config.bind = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}"]
    config.keep_alive_max_requests = 2**31 - 1
    config.keep_alive_timeout = 24 * 3600
    config.h2_max_concurrent_streams = 2**31 - 1
    config.loglevel = "ERROR"
    return config


def serve_endpoint(app: Any, host: str, port: int) -> None:
    asyncio.run(hypercorn.asyncio.serve(app, endpoint_config(host, port)))
