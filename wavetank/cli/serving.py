"""`serve`, which runs a reference implementation for real, and `salvage`, for its damaged data.

The simulator is imported late, so that a stream server starts quickly.
"""

import asyncio
import errno
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import msgspec
import typer

from wavetank.cli.arguments import prepare_folder
from wavetank.errors import BadInput
from wavetank.search.text import printable
from wavetank_impl.files import LocalFiles
from wavetank_impl.streams import DurableStreamError, Limits, Secret, StreamServer, data_files, log
from wavetank_impl.streams import salvage as salvaging

if TYPE_CHECKING:
    from wavetank_impl.offload.archive import Storage

T = TypeVar("T")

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
    memory_bytes: _Positive = Limits.memory_bytes


class _Sizes(msgspec.Struct, forbid_unknown_fields=True):
    segment_size: Annotated[int, msgspec.Meta(ge=1)] = 128
    keep_segments: Annotated[int, msgspec.Meta(ge=1)] = 8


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
    chosen = _settings(assignments, _Limits)
    limits = Limits(**msgspec.structs.asdict(chosen), long_poll_seconds=long_poll)
    _serve("streams", StreamServer(_files(data), limits), host, port, data)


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
    from wavetank.search.subjects import load_subject
    from wavetank_impl.sessions import Agent, DeclarationError, SessionLimits, SessionServer
    from wavetank_impl.sessions.example import pipe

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


def offload(
    handlers: Annotated[
        str | None,
        typer.Option(help="An offload: file.py:attribute or module:attribute.", metavar="NAME"),
    ] = None,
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
    import restate

    from wavetank.cli import listening
    from wavetank.protocols.offload.handlers import handlers_of
    from wavetank.protocols.stock import WORKLOADS
    from wavetank.search.subjects import load_subject

    workload, name = WORKLOADS["offload"], handlers or "hardened"
    version = load_subject(name, workload.subjects["handlers"], "handlers")
    if problem := workload.check_subject("handlers", version):
        raise BadInput(f"{name} cannot be the handlers: {problem}")
    sizes = _settings(assignments, _Sizes)
    services = handlers_of(version).services(_storage(data), *msgspec.structs.astuple(sizes))
    with listening.listen(host, port) as listener:
        url = listening.url_of(listener)
        message = f"Serving {name} at {url}\nRegister it: restate deployments register {url}"
        asyncio.run(listening.serve(restate.app(services), listener, lambda: _tell(message)))


def salvage(
    folder: Annotated[Path, typer.Argument(help="A server's --data folder.", metavar="DIR")],
    target: Annotated[Path, typer.Argument(help="A new or empty folder.", metavar="NEW_DIR")],
) -> None:
    """Copy what is whole in a damaged data folder to a new one, and list what is not."""
    if not any((folder / name).exists() for name in (log.NAME, data_files.FOLDER)):
        raise BadInput(f"{folder} is no data folder: it has no {log.NAME}")
    _make_folder(target)
    if any(target.iterdir()):
        raise BadInput(f"{target} is not empty")
    try:
        streams, has_gap = asyncio.run(salvaging.salvage(LocalFiles(folder), LocalFiles(target)))
    except OSError as error:
        raise BadInput(f"cannot salvage {folder} to {target}: {error.strerror or error}") from None
    for stream in streams:
        if stream.problem:
            print(printable(f"{stream.path}: {stream.problem}"))
    if has_gap:
        print("Part of the log is lost: a stream may be missing, or a deleted one may be back.")
    whole = sum(not stream.problem for stream in streams)
    print(printable(f"{whole:,} of {len(streams):,} streams are whole in {target}"))


def _settings(assignments: list[str] | None, kind: type[T]) -> T:
    if not assignments:
        return kind()
    from wavetank.search.catalog import parse_assignment
    from wavetank.search.scenario import convert

    return convert(dict(map(parse_assignment, assignments)), kind, "--set")


def _tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def _serve(what: str, server: StreamServer, host: str, port: int, data: Path | None) -> None:
    from wavetank.cli import listening

    with listening.listen(host, port) as listener:
        message = f"Serving {what} at {listening.url_of(listener)} from {data or 'memory'}"
        asyncio.run(listening.serve_streams(server, listener, data, lambda: _tell(message)))


def _secret(name: str) -> Secret:
    variable = f"WAVETANK_SECRET_{name.upper()}"
    try:
        return Secret(os.environ.get(variable, ""))
    except DurableStreamError:
        raise BadInput(f"set {variable} to a token of visible ASCII") from None


def _files(data: Path | None) -> LocalFiles | None:
    if data is None:
        return None
    _make_folder(data)
    return LocalFiles(data)


def _storage(data: str) -> "Storage":
    if data.startswith("s3://"):
        from wavetank_impl.objects import S3Objects

        return S3Objects.from_url(data)
    _make_folder(Path(data))
    return LocalFiles(data)


def _make_folder(folder: Path) -> None:
    """Each folder above it is synced, since an earlier start may have made it and then died."""
    prepare_folder(folder)
    asyncio.run(_sync_parents(folder))


async def _sync_parents(folder: Path) -> None:
    for parent in folder.resolve().parents:
        try:
            await LocalFiles(parent).sync_directory(".")
        except OSError as error:
            if os.access(parent, os.W_OK) and error.errno != errno.EINVAL:  # or it is not ours
                raise BadInput(f"cannot sync {parent}: {error.strerror}") from None
