"""`serve`."""

from pathlib import Path
from typing import Annotated

import msgspec
import restate
import typer

from wavetank.catalog import parse_assignment
from wavetank.cli import options
from wavetank.cli.output import show, stderr
from wavetank.errors import BadInput
from wavetank.scenario import convert
from wavetank.subjects import load_subject
from wavetank.workloads import WORKLOADS
from wavetank_impl.files import LocalFiles
from wavetank_impl.objects import S3Objects
from wavetank_impl.offload.archive import Storage

app = typer.Typer(help="Serve a reference implementation.", no_args_is_help=True)

Host = Annotated[str, typer.Option(help="The address to bind.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")]


class _Sizes(msgspec.Struct, forbid_unknown_fields=True):
    segment_size: Annotated[int, msgspec.Meta(ge=1)] = 128
    keep_segments: Annotated[int, msgspec.Meta(ge=1)] = 8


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
    from wavetank import serving  # an HTTP server is slow to import, and other commands need none

    workload, name = WORKLOADS["offload"], handlers or "hardened"
    version = load_subject(name, workload.subjects["handlers"], "handlers")
    if problem := workload.check_subject("handlers", version):
        raise BadInput(f"{name} cannot be the handlers: {problem}")
    sizes = convert(dict(map(parse_assignment, assignments or [])), _Sizes, "--set")
    history = version(_storage(data), **msgspec.structs.asdict(sizes))
    with serving.listen(host, port) as listener:
        url = serving.url_of(listener)
        show(f"Serving {name} at {url}\nRegister it: restate deployments register {url}", stderr)
        serving.serve_endpoint(restate.app([history.virtual_object]), listener)


def _storage(data: str) -> Storage:
    if data.startswith("s3://"):
        return S3Objects.from_url(data)
    options.prepare_folder(Path(data))
    return LocalFiles(data)
