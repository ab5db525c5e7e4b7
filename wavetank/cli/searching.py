"""`explore`, which tries every run within a bound, and `mutants`, which plants known bugs."""

import json
import statistics
from typing import Annotated

import msgspec
import typer

from wavetank.cli import options
from wavetank.cli.arguments import DEFAULT_OUT, prepare_folder
from wavetank.cli.output import TerminalProgress, finish, show, show_problems
from wavetank.cli.recording import this_command
from wavetank.errors import BadInput, unknown
from wavetank.search.campaign import Budget, Source, run_campaign
from wavetank.search.catalog import customize, select
from wavetank.search.record import Record, Verdict
from wavetank.search.spans import seconds
from wavetank.search.tables import SERIES_FILE
from wavetank.search.text import counted

Faults = Annotated[
    int | None,
    typer.Option(
        min=0,
        max=5,
        help="The most faults in a run, up to 5.",
        metavar="N",
        show_default="the scenario's",
    ),
]
Delays = Annotated[
    int | None,
    typer.Option(
        min=0,
        max=5,
        help="The most delays in a run, up to 5.",
        metavar="N",
        show_default="the scenario's",
    ),
]


def explore(
    scenario: Annotated[str, typer.Argument(help="A scenario that states a bound.")],
    handlers: options.Handlers = None,
    server: options.Server = None,
    client: options.Client = None,
    system: options.System = None,
    faults: Faults = None,
    delays: Delays = None,
    time: options.Time = None,
    jobs: options.Jobs = None,
    out: options.Out = DEFAULT_OUT,
    allow: options.Allow = None,
    as_json: options.Json = False,
) -> None:
    """Try every interleaving and fault placement within the scenario's bound."""
    from wavetank.search.explore.search import (  # networkx is slow to import
        Exploration,
        within_bound,
    )

    subjects = options.subjects(handlers=handlers, server=server, client=client, system=system)
    first, *others = customize(select([scenario]), subjects, [], allow or [])
    if others:
        raise BadInput(f"explore takes one scenario, and {scenario} is {1 + len(others)}")
    chosen, bound = within_bound(first)
    given = {name: n for name, n in (("faults", faults), ("delays", delays)) if n is not None}
    exploration = Exploration(msgspec.structs.replace(bound, **given), jobs or options.cores())
    prepare_folder(out)
    progress = TerminalProgress(quiet=True, alone=True)
    provenance = this_command([chosen], seed=None)
    with options.time_limit(seconds(time)):
        exploration.load([chosen])
        campaign = run_campaign([chosen], Budget(), out, progress, exploration)
    campaign.provenance = provenance
    [result] = campaign.results
    if not (exploration.exhausted or result.violated or result.problems or result.survey.skipped):
        result.add_problem("the time ran out before the bound was exhausted", "more-time")
    campaign.exploration = facts = exploration.to_json()
    series = {chosen.name: {"states": exploration.drawing()}}
    (out / SERIES_FILE).write_text(json.dumps(series), encoding="utf-8")
    saved = campaign.save(out)
    if not as_json:
        progress.show(result)
        show_problems(Record.of(saved))
        limits = exploration.bound
        show(
            f"bound: {facts['bound']['clients']} clients, faults ≤ {limits.faults} "
            f"({', '.join(limits.kinds)}), delays ≤ {limits.delays} "
            f"(1 to {limits.longest_delay_ms} ms)\n"
            f"{'exhausted' if exploration.exhausted else 'not exhausted'}: {result.runs:,} runs, "
            f"{facts['pruned']:,} pruned, {facts['states']:,} states, depth {facts['depth']}"
        )
    finish(campaign.verdict, saved if as_json else None)


def mutants(
    names: Annotated[
        list[str] | None, typer.Argument(help="A known bug.", metavar="NAME", show_default="all")
    ] = None,
    seed: options.Seed = 0,
    time: Annotated[
        str, typer.Option(help="CPU time for each, in its own scenario.", metavar="SPAN")
    ] = "30s",
    jobs: options.Jobs = None,
    out: options.Out = DEFAULT_OUT,
    as_json: options.Json = False,
) -> None:
    """Plant each known bug, and show that its own scenario and the default gate catch it."""
    from wavetank.gate import power
    from wavetank.protocols.mutants import MUTANTS
    from wavetank.search import hunt

    for name in names or ():
        if name not in MUTANTS:
            raise BadInput(unknown("mutant", name, MUTANTS))
    prepare_folder(out)
    chosen = names or list(MUTANTS)
    source = Source(jobs or options.cores())

    def say(message: str) -> None:
        if not as_json:
            show(message)

    say("In the scenario that was chosen for each:")
    catches = []
    for catch in hunt.hunt(chosen, seed, seconds(time) or 0, source.jobs, out):
        catches.append(catch)
        cost = f"{catch.seconds:6.2f} s {counted(catch.runs, 'run'):>11}"
        story = f"{catch.invariant}, {counted(catch.steps or 0, 'step')}"
        say(f"{catch.name:<32} {cost}  {story if catch.caught else 'SURVIVED'}")

    say("\nAs a user's code, in the default gate:")
    gated = []
    for name in chosen:
        gated.append(found := power.try_gate(MUTANTS[name], seed, source))
        place = f"{found.invariant}, in {found.scenario} at seed {found.seed}"
        say(f"{name:<32} {counted(found.runs, 'run'):>20}  {place if found.caught else 'SURVIVED'}")

    caught = [each for each in catches if each.caught]
    by_gate = sum(each.caught for each in gated)
    verdict: Verdict = "pass" if len(caught) == by_gate == len(chosen) else "fail"
    if as_json:
        rows = [
            own._asdict() | {"gate": gate._asdict()}
            for own, gate in zip(catches, gated, strict=True)
        ]
        result: dict[str, object]
        result = {"verdict": verdict, "runs": sum(each.runs for each in catches), "violations": []}
        finish(
            verdict, result | {"caught": len(caught), "caught_by_gate": by_gate, "mutants": rows}
        )
    show(f"\n{verdict.upper()}: {len(caught)} of {len(catches)} caught")
    for unit, values in (
        ("CPU s", [c.seconds for c in caught]),
        ("steps", [c.steps or 0 for c in caught]),
    ):
        if values:
            show(f"     {unit}: median {statistics.median(values):g}, most {max(values):g}")
    show(f"     as a user's code, in the default gate: {by_gate} of {len(gated)} caught")
    finish(verdict)
