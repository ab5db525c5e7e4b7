"""Options that several commands share."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from wavetank.errors import BadInput
from wavetank.scenario import MOST_SEEDS

DEFAULT_OUT = Path("reports/latest")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}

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
        help="The offload code: hardened, original, module:attribute or file.py:attribute.",
        metavar="NAME",
    ),
]
Server = Annotated[
    str | None,
    typer.Option(help="The stream server: a factory of an ASGI application.", metavar="NAME"),
]
Client = Annotated[
    str | None, typer.Option(help="The stream client: an adapter class.", metavar="NAME")
]
Runtime = Annotated[
    str | None, typer.Option(help="The host of agents: a `SessionServer` class.", metavar="NAME")
]


def subjects(**by_role: str | None) -> dict[str, str]:
    return {role: name for role, name in by_role.items() if name is not None}


def seconds(span: str | None) -> float | None:
    if span is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|)", span.strip())
    if not match or not float(match[1]):
        raise BadInput(f'--time takes a span above zero, such as 30s, 5m or 1h, not "{span}"')
    return float(match[1]) * _SECONDS[match[2]]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def prepare_folder(folder: Path) -> None:
    """Fails now rather than after the campaign."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write to {folder}: Permission denied")
