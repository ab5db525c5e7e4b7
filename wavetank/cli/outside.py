"""`live`: testing a real server, which runs outside the simulator."""

import signal
from typing import Annotated

import typer

from wavetank.cli import options
from wavetank.cli.arguments import DEFAULT_OUT, prepare_folder
from wavetank.cli.output import TerminalProgress, conclude
from wavetank.cli.recording import this_command
from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import parse_assignment
from wavetank.search.live.target import LONGEST_PREFILL, Durability, LiveTarget, Protocol


def live(
    protocol: Annotated[
        Protocol, typer.Argument(help="What the server speaks: streams, sessions or offload.")
    ],
    url: Annotated[
        str, typer.Option(help="Where streams may be made; a route's base; or Restate's ingress.")
    ],
    start: Annotated[
        str | None,
        typer.Option(help="Start the server thus, and kill and pause it.", metavar="COMMAND"),
    ] = None,
    durability: Annotated[
        Durability,
        typer.Option(
            help="What the server's data outlasts: none, process or power.", metavar="LEVEL"
        ),
    ] = "process",
    header: Annotated[
        list[str] | None, typer.Option(help="Sent, and never stored.", metavar="'NAME: VALUE'")
    ] = None,
    object_name: Annotated[
        str, typer.Option("--object", help="For offload: the virtual object.", metavar="NAME")
    ] = LiveTarget("offload", "").object,
    archive: Annotated[
        str | None,
        typer.Option(help="For offload: the folder, or s3://bucket/prefix.", metavar="DIR"),
    ] = None,
    endpoint: Annotated[
        str | None, typer.Option(help="For offload: where the handlers are served.", metavar="URL")
    ] = None,
    endpoint_start: Annotated[
        str | None,
        typer.Option(help="Start the endpoint thus, and kill and pause it.", metavar="COMMAND"),
    ] = None,
    admin: Annotated[
        str | None,
        typer.Option(
            help="Restate's admin API. For the run, the endpoint's deployment is pointed at a "
            "proxy that holds and cuts its streams.",
            metavar="URL",
        ),
    ] = None,
    prefill: Annotated[
        int,
        typer.Option(
            min=0,
            max=LONGEST_PREFILL,
            help="For offload: the most appends in search of the first offload; 0 for none.",
            metavar="N",
        ),
    ] = LiveTarget("offload", "").prefill,
    time: options.Time = "30s",
    seed: options.Seed = 0,
    seeds: options.Seeds = None,
    out: options.Out = DEFAULT_OUT,
    assignments: options.Set = None,
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Run the workloads against a real server, through a proxy that injects faults."""
    from wavetank.search.live.source import LiveSource

    settings = dict(map(parse_assignment, assignments or []))
    target = LiveTarget(
        protocol=protocol,
        url=url,
        start=start,
        durability=durability,
        headers=header or [],
        time=time or "30s",
        seed=seed,
        seeds=seeds,
        object=object_name,
        archive=archive,
        settings=settings,
        endpoint=endpoint,
        endpoint_start=endpoint_start,
        admin=admin,
        prefill=prefill,
    )
    scenario = target.scenario().with_changes(allow=allow or [])
    prepare_folder(out)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    progress = TerminalProgress(as_json, alone=True)
    provenance = this_command([scenario], seed)
    campaign = run_campaign([scenario], Budget(), out, progress, LiveSource(target, out))
    campaign.provenance = provenance
    conclude(campaign.save(out), as_json, totals=campaign.verdict == "fail")
