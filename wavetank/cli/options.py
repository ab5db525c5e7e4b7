"""The options that several commands share, and what `--time`, `--jobs` and `--cluster` do."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from wavetank.errors import BadInput
from wavetank.search import deadline, workers
from wavetank.search.campaign import Source
from wavetank.search.scenario import MOST_SEEDS

Scenarios = Annotated[
    list[str] | None,
    typer.Argument(
        help="A name, a group, a file or a folder.",
        metavar="SCENARIO",
        show_default="all that apply",
    ),
]
Cluster = Annotated[
    str | None, typer.Option(help="Run on this Dask scheduler's workers.", metavar="ADDRESS")
]
Seed = Annotated[int, typer.Option(min=0, max=2**53, help="The first seed.", metavar="N")]
Seeds = Annotated[
    int | None, typer.Option(min=1, max=MOST_SEEDS, help="Runs for each scenario.", metavar="N")
]
Time = Annotated[str | None, typer.Option(help="Stop after this long: 30s, 5m.", metavar="SPAN")]
Jobs = Annotated[
    int | None,
    typer.Option(min=1, max=512, help="Worker processes.", metavar="N", show_default="every core"),
]
Out = Annotated[Path, typer.Option(help="Where results and failure files go.", metavar="DIR")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", help="Override a setting, or faults.KIND.", metavar="KEY=VALUE"),
]
Allow = Annotated[
    list[str] | None, typer.Option(help="Do not fail on this invariant.", metavar="INVARIANT")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
Handlers = Annotated[
    str | None,
    typer.Option(
        help="A Restate app or an offload: file.py:attribute, module:attribute or file.ts.",
        metavar="NAME",
    ),
]
Server = Annotated[
    str | None,
    typer.Option(
        help="The stream server: a factory of an ASGI application, or file.ts.", metavar="NAME"
    ),
]
Client = Annotated[
    str | None,
    typer.Option(help="The stream client: an adapter class, or file.ts.", metavar="NAME"),
]
App = Annotated[
    str | None,
    typer.Option(
        help="An Agent, or a list of them: file.py:attribute or module:attribute.", metavar="NAME"
    ),
]
Runtime = Annotated[
    str | None, typer.Option(help="The host of agents: a `SessionServer` class.", metavar="NAME")
]
System = Annotated[
    str | None, typer.Option(help="The system of a workload of your own.", metavar="NAME")
]

# What Python and the imports took, before any command could look at the clock.
_START_UP_SECONDS = min(time.process_time(), 2)


@contextlib.contextmanager
def time_limit(seconds: float | None, reserve: float = 0) -> Iterator[None]:
    """Keeps `--time`, counted from the start of the process, with some left for what follows."""
    if seconds:
        seconds -= _START_UP_SECONDS + reserve
    with deadline.within(seconds):
        yield


def subjects(**by_role: str | None) -> dict[str, str]:
    """The code under test that the options name, by role."""
    return {role: name for role, name in by_role.items() if name is not None}


@contextlib.contextmanager
def source(jobs: int | None, cluster: str | None) -> Iterator[Source]:
    """Where the runs are done: in workers here, or on a Dask cluster."""
    if cluster is None:
        count = jobs or cores()
        if deadline.left() < math.inf:
            workers.warm_up(count)
        yield Source(count)
        return
    try:
        from wavetank.search.cluster import connect
    except ModuleNotFoundError:
        raise BadInput("--cluster needs Dask: install wavetank with its extra `cluster`") from None
    with connect(cluster) as remote:
        yield remote


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
