"""The commands of the release gate: `gate`, `merge` and `pin`."""

from pathlib import Path
from typing import Annotated

import typer

from wavetank.cli import options
from wavetank.cli.arguments import DEFAULT_OUT, prepare_folder
from wavetank.cli.naming import what_is_tested
from wavetank.cli.output import TerminalProgress, conclude, print_error, show, show_found
from wavetank.cli.recording import this_command
from wavetank.errors import BadInput
from wavetank.gate import ci, config, pins, shards
from wavetank.gate.budget import GateBudget, parse_shard, seed_of_commit
from wavetank.search.found import Found
from wavetank.search.outcome import Campaign
from wavetank.search.record import GateCheck
from wavetank.search.spans import seconds
from wavetank.search.text import counted

_REPORT_SECONDS = 8  # which the gate keeps back from `--time`


def gate(
    scenarios: options.Scenarios = None,
    handlers: options.Handlers = None,
    server: options.Server = None,
    client: options.Client = None,
    app: options.App = None,
    runtime: options.Runtime = None,
    system: options.System = None,
    seed: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=2**53,
            help="The first fresh seed.",
            metavar="N",
            show_default="by the commit",
        ),
    ] = None,
    seeds: options.Seeds = None,
    time: options.Time = None,
    shard: Annotated[str | None, typer.Option(help="Do this part alone.", metavar="I/N")] = None,
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    out: options.Out = DEFAULT_OUT,
    assignments: options.Set = None,
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Gate a release, as [tool.wavetank] in pyproject.toml says."""
    from wavetank.gate.run import run_gate, scenarios_of  # it imports every mutant

    stored = config.load()
    waivers = [config.Waiver(name, "given on the command line") for name in allow or ()]
    chosen = stored.overridden(
        options.subjects(
            handlers=handlers, server=server, client=client, app=app, runtime=runtime, system=system
        )
        | {
            "scenarios": scenarios,
            "seeds": seeds,
            "time": time,
            "waivers": stored.waivers + waivers,
        }
    )
    first_seed = seed_of_commit() if seed is None else seed
    budget = GateBudget(first_seed, chosen.seeds, seconds(chosen.time), *parse_shard(shard))
    prepare_folder(out)

    def on_check(check: GateCheck, found: Found | None) -> None:
        if not as_json:
            show(f"{check.verdict.upper()} {check.kind} {check.name}  {check.detail}")
            if found:
                show_found(found)

    tested = scenarios_of(chosen, assignments or [])
    if not as_json:
        show(f"{what_is_tested(tested)}\nFresh seeds start at {first_seed}.")
    provenance = this_command(tested, first_seed, fixed_seeds=True)
    reserve = 0.0
    if budget.seconds and budget.shards == 1:
        reserve = min(_REPORT_SECONDS, budget.seconds / 2)
    if budget.seconds and not as_json:
        show(_time_plan(budget.seconds - reserve, len(tested), has_report=bool(reserve)))
    with options.time_limit(budget.seconds, reserve), options.source(jobs, cluster) as source:
        progress = TerminalProgress(as_json, alone=False)
        campaign = run_gate(chosen, tested, budget, source, out, progress, on_check, provenance)
    if not campaign.results and not campaign.interrupted and not as_json:
        show(f"No seed falls to shard {shard}. Use more seeds, or fewer shards.")
    _publish(campaign, out, as_json)


def merge(
    folders: Annotated[
        list[Path], typer.Argument(help="The folders of every `gate --shard`.", metavar="DIR")
    ],
    out: options.Out = DEFAULT_OUT,
    as_json: options.Json = False,
) -> None:
    """Merge the shards of a gate into the result that one job would give."""
    prepare_folder(out)
    _publish(shards.merge(folders, out, TerminalProgress(as_json, alone=False)), out, as_json)


def pin(
    file: Annotated[Path, typer.Argument(help="A failure file, or a pin.")],
    refresh: Annotated[bool, typer.Option("--refresh", help="Move faults that miss.")] = False,
    retire: Annotated[bool, typer.Option("--retire", help="Delete the pin.")] = False,
) -> None:
    """Make every later gate replay a failure."""
    stored = config.load()
    if refresh and retire:
        raise BadInput("choose --refresh or --retire")
    if retire:
        pins.retire(stored, file)
        show(f"Retired {file}.")
    elif refresh:
        show("\n".join(pins.refresh(stored, file)) or "Every fault still strikes.")
    else:
        show(f"Pinned as {pins.add(stored, file)}. Commit that file.")


def _time_plan(searching: float, scenarios: int, has_report: bool) -> str:
    report = f", and then the report takes about {_REPORT_SECONDS} s" if has_report else ""
    return (
        f"Pins, canaries and {counted(scenarios, 'scenario')} share {searching:g} s{report}. "
        "Fixed seeds that do not fit are skipped."
    )


def _publish(campaign: Campaign, out: Path, as_json: bool) -> None:
    from wavetank.report.build import build

    result = campaign.save(out)
    ci.write(campaign, out)
    if not campaign.shard and not campaign.interrupted:
        try:
            page = build(out)
        except Exception as error:  # the verdict stands without its picture
            print_error(f"the report could not be built: {error}")
        else:
            if not as_json:
                show(f"report: {page}")
    conclude(result, as_json, totals=True)
