"""`run` and `replay`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from wavetank.catalog import customize, select
from wavetank.cli import options
from wavetank.cli.output import TerminalProgress, finish, replay_command, show
from wavetank.search import replay as replaying
from wavetank.search.campaign import Budget, Found, run_campaign


def run(
    scenarios: Annotated[
        list[str] | None,
        typer.Argument(
            help="A name, a group, a file or a folder.", show_default="all built-in ones"
        ),
    ] = None,
    handlers: options.Handlers = None,
    server: options.Server = None,
    client: options.Client = None,
    runtime: options.Runtime = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = None,
    time: options.Time = None,
    jobs: options.Jobs = None,
    out: options.Out = options.DEFAULT_OUT,
    assignments: options.Set = None,
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Run scenarios, and shrink the first violation in each to a short story."""
    subjects = options.subjects(handlers=handlers, server=server, client=client, runtime=runtime)
    chosen = customize(select(scenarios or []), subjects, assignments or [], allow or [])
    budget = Budget(seed, seeds, options.seconds(time), jobs or options.cores())
    options.prepare_folder(out)
    campaign = run_campaign(chosen, budget, out, TerminalProgress(as_json, alone=len(chosen) == 1))
    result = campaign.to_json()
    (out / "result.json").write_text(json.dumps(result, indent=2) + "\n")
    if not as_json and len(chosen) > 1:
        totals = f"{result['runs']:,} runs, {result['operations']:,} operations"
        show(f"{campaign.verdict.upper()}: {totals}, digest {result['digest'][:12]}")
    finish(campaign.verdict, result if as_json else None)


def replay(
    file: Annotated[Path, typer.Argument(help="A failure file that `run` wrote.")],
    handlers: options.Handlers = None,
    server: options.Server = None,
    client: options.Client = None,
    runtime: options.Runtime = None,
    trace: Annotated[bool, typer.Option("--trace", help="Print every event first.")] = False,
    as_json: options.Json = False,
) -> None:
    """Run a saved failure again, on the same code or on a repair, and print its steps."""
    subjects = options.subjects(handlers=handlers, server=server, client=client, runtime=runtime)
    again = replaying.replay(file, subjects)
    if as_json:
        finish(
            again.verdict,
            {
                "verdict": again.verdict,
                "runs": 1,
                "operations": len(again.trial.findings.history),
                "digest": again.trial.digest().hex(),
                "violations": [Found(again.failure, file, False).to_json()]
                if again.failure
                else [],
                "doubts": again.doubts,
            },
        )
    for event in again.trial.events if trace else ():
        what = f"{event.topic}: {event.text}" if event.topic else event.text
        show(f"{event.time_us / 1000:>10.0f} ms  {event.node:<9} {what}")
    if again.failure:
        show(again.failure.render())
        if not subjects:
            show(f"\n{replay_command(file)}")
    else:
        saved = again.saved
        title = f"{again.verdict.upper()} {saved.scenario}  seed {saved.plan.seed}"
        show(f"{title}  {saved.invariant} did not break")
        for doubt in again.doubts:
            show(f"     {doubt}")
    finish(again.verdict)
