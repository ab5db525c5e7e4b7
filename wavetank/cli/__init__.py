"""The `wavetank` command."""

import sys

import typer

from wavetank.cli import checking, gating, listing, outside, running, searching, serving
from wavetank.cli.output import print_error
from wavetank.errors import BadInput
from wavetank.sim.ambient import Unsupported

app = typer.Typer(
    help="Runs protocol code under simulated faults, and explains what breaks. "
    "Exit status: 0 all held, 1 a violation, 2 bad input, 3 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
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
app.add_typer(serving.app, name="serve")


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (BadInput, Unsupported) as error:
        print_error(str(error))
        sys.exit(2)
    except Exception:
        # Python's own status for this is 1, which would read as a violation.
        sys.excepthook(*sys.exc_info())
        sys.exit(3)
