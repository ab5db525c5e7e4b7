"""The commands, by name."""

import typer

from wavetank.cli import checking, gating, listing, outside, running, searching, serving, starting

app = typer.Typer(
    help="Runs protocol code under simulated faults, and explains what breaks. "
    "Exit status: 0 all held, 1 a violation, 2 bad input, 3 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(starting.init)
app.command("list")(listing.list_all)
app.command()(running.run)
app.command()(running.replay)
app.command()(gating.gate)
app.command()(gating.merge)
app.command()(gating.pin)
app.command()(gating.report)
app.command()(outside.live)
app.command()(checking.check)
app.command()(searching.explore)
app.command()(searching.mutants)
app.command()(serving.salvage)
app.add_typer(serving.app, name="serve")
