"""`serve`."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import msgspec
import restate
import typer

from wavetank.cli import options
from wavetank.cli.output import show, stderr
from wavetank.errors import BadInput
from wavetank.protocols.offload.handlers import handlers_of
from wavetank.protocols.stock import WORKLOADS
from wavetank.search.catalog import parse_assignment
from wavetank.search.scenario import convert
from wavetank.search.subjects import load_subject
from wavetank_impl.files import LocalFiles
from wavetank_impl.objects import S3Objects
from wavetank_impl.offload.archive import Storage
from wavetank_impl.sessions import Agent, DeclarationError, SessionLimits, SessionServer
from wavetank_impl.sessions.example import pipe
from wavetank_impl.streams import DurableStreamError, Limits, Secret, StreamServer

app = typer.Typer(help="Serve a reference implementation.", no_args_is_help=True)

Host = Annotated[str, typer.Option(help="The address to bind.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")]
Data = Annotated[
    Path | None, typer.Option(help="Keep everything here, not in memory alone.", metavar="DIR")
]
LongPoll = Annotated[
    float, typer.Option(min=0.001, max=3600, help="How long a poll waits.", metavar="SECONDS")
]
_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**30)]


class _Limits(msgspec.Struct, forbid_unknown_fields=True):
    body_bytes: _Positive = Limits.body_bytes
    page_bytes: _Positive = Limits.page_bytes
    readers: _Positive = Limits.readers
    appends_per_second: _Positive | None = Limits.appends_per_second


class _Sizes(msgspec.Struct, forbid_unknown_fields=True):
    segment_size: Annotated[int, msgspec.Meta(ge=1)] = 128
    keep_segments: Annotated[int, msgspec.Meta(ge=1)] = 8


@app.command()
def streams(
    host: Host = "127.0.0.1",
    port: Port = 4437,
    data: Data = None,
    long_poll: LongPoll = 30,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", help="A limit, such as readers=16.", metavar="KEY=VALUE"),
    ] = None,
) -> None:
    """Serve Durable Streams, at any path."""
    chosen = convert(dict(map(parse_assignment, assignments or [])), _Limits, "--set")
    limits = Limits(**msgspec.structs.asdict(chosen), long_poll_seconds=long_poll)
    _serve("streams", StreamServer(_files(data), limits), host, port, data)


@app.command()
def sessions(
    agents: Annotated[
        str | None,
        typer.Option(
            "--app",
            help="An Agent, or a list of them: module:attribute or file.py:attribute.",
            metavar="NAME",
            show_default="the uppercase example",
        ),
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 4437,
    data: Data = None,
    long_poll: LongPoll = 30,
) -> None:
    """Serve agents. A `Secret` parameter NAME comes from the variable WAVETANK_SECRET_NAME."""
    loaded = load_subject(agents or "uppercase", {"uppercase": pipe}, "app")
    chosen = list(loaded) if isinstance(loaded, list | tuple) else [loaded]
    if not chosen or not all(isinstance(each, Agent) for each in chosen):
        raise BadInput(f"{agents} is neither an Agent nor a list of them")
    methods = [method for agent in chosen for method in agent.methods]
    secrets = {name: _secret(name) for method in methods for name in method.secrets}
    try:
        server = SessionServer(
            chosen, _files(data), SessionLimits(long_poll_seconds=long_poll), secrets
        )
    except DeclarationError as error:
        raise BadInput(f"{agents}: {error}") from None
    _serve(", ".join(method.template for method in methods), server, host, port, data)


@app.command()
def offload(
    handlers: options.Handlers = None,
    host: Host = "127.0.0.1",
    port: Port = 9080,
    data: Annotated[
        str,
        typer.Option(
            help="The folder, or s3://bucket/prefix, for .history-archive.", metavar="DIR"
        ),
    ] = ".",
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", help="segment_size or keep_segments.", metavar="KEY=VALUE"),
    ] = None,
) -> None:
    """Serve the offload handlers to a real Restate server."""
    from wavetank.cli import (
        listening,  # an HTTP server is slow to import, and other commands need none
    )

    workload, name = WORKLOADS["offload"], handlers or "hardened"
    version = load_subject(name, workload.subjects["handlers"], "handlers")
    if problem := workload.check_subject("handlers", version):
        raise BadInput(f"{name} cannot be the handlers: {problem}")
    sizes = convert(dict(map(parse_assignment, assignments or [])), _Sizes, "--set")
    services = handlers_of(version).services(_storage(data), *msgspec.structs.astuple(sizes))
    with listening.listen(host, port) as listener:
        url = listening.url_of(listener)
        show(f"Serving {name} at {url}\nRegister it: restate deployments register {url}", stderr)
        asyncio.run(listening.serve(restate.app(services), listener))


def _serve(what: str, server: StreamServer, host: str, port: int, data: Path | None) -> None:
    from wavetank.cli import listening

    with listening.listen(host, port) as listener:
        message = f"Serving {what} at {listening.url_of(listener)} from {data or 'memory'}"
        asyncio.run(listening.serve_streams(server, listener, data, lambda: show(message, stderr)))


def _secret(name: str) -> Secret:
    variable = f"WAVETANK_SECRET_{name.upper()}"
    try:
        return Secret(os.environ.get(variable, ""))
    except DurableStreamError:
        raise BadInput(f"set {variable} to a token of visible ASCII") from None


def _files(data: Path | None) -> LocalFiles | None:
    if data is None:
        return None
    options.prepare_folder(data)
    return LocalFiles(data)


def _storage(data: str) -> Storage:
    if data.startswith("s3://"):
        return S3Objects.from_url(data)
    options.prepare_folder(Path(data))
    return LocalFiles(data)
