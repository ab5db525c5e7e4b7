"""`live` and `check`: systems that run outside the simulator."""

import signal
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from wavetank.cli import options
from wavetank.cli.output import TerminalProgress, conclude, finish, show
from wavetank.errors import BadInput, unknown
from wavetank.protocols.stock import WORKLOADS
from wavetank.search import histories
from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import parse_assignment
from wavetank.search.live.target import Durability, LiveTarget, Protocol
from wavetank.search.outcome import Verdict
from wavetank.search.outline import outline_of


def live(
    protocol: Annotated[Protocol, typer.Argument(help="What the server speaks.")],
    url: Annotated[
        str, typer.Option(help="Where streams may be made; a route's base; or Restate's ingress.")
    ],
    start: Annotated[
        str | None,
        typer.Option(help="Start the server thus, and kill and pause it.", metavar="COMMAND"),
    ] = None,
    durability: Annotated[Durability, typer.Option(help="What the server promises.")] = "process",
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
    time: options.Time = "30s",
    seed: options.Seed = 0,
    seeds: options.Seeds = None,
    out: options.Out = options.DEFAULT_OUT,
    assignments: options.Set = None,
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Run the workloads against a real server, through a proxy that injects faults."""
    from wavetank.search.live.source import LiveSource

    settings = dict(map(parse_assignment, assignments or []))
    target = LiveTarget(
        *(protocol, url, "", start, durability, header or [], time or "30s"),
        *(seed, seeds, object_name, archive, settings),
    )
    scenario = target.scenario().with_changes(allow=allow or [])
    options.prepare_folder(out)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped too
    progress = TerminalProgress(as_json, alone=True)
    campaign = run_campaign([scenario], Budget(), out, progress, LiveSource(target, out))
    conclude(campaign.save(out), as_json, totals=campaign.verdict == "fail")


def check(
    file: Annotated[Path, typer.Argument(help="A history, as JSON Lines.")],
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Judge a history that was recorded elsewhere."""
    known = {rule.name for workload in map(outline_of, WORKLOADS) for rule in workload.invariants}
    for name in set(allow or ()) - known:
        raise BadInput(f"--allow: {unknown('invariant', name, known)}")
    operations, judgement = histories.judge(file)
    violations, doubts = judgement.violations, judgement.undecided
    counts = Counter(each.invariant for each in violations if each.invariant not in (allow or ()))
    first = [next(each for each in violations if each.invariant == name) for name in counts]
    verdict: Verdict = "fail" if counts else "inconclusive" if doubts else "pass"
    if as_json:
        found = [
            {k: v for k, v in each._asdict().items() if k != "time"}
            | {"count": counts[each.invariant]}
            for each in first
        ]
        result = {"verdict": verdict, "runs": 1, "operations": operations}
        finish(verdict, result | {"violations": found, "doubts": doubts})
    for each in first:
        times = f"  ({counts[each.invariant]:,} times)" * (counts[each.invariant] > 1)
        show(f"FAIL {each.invariant}{times}\n{each.headline}\n     {each.evidence}\n")
    show("\n     ".join([f"{verdict.upper()} {file}  {operations:,} operations", *doubts[:10]]))
    finish(verdict)
