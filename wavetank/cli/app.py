"""The commands by name, and the Typer application that parses them."""

import importlib

import typer

from wavetank.cli.help import Command, Group

# In the order of `--help`, each with its module and function.
_COMMANDS = {
    "init": ("starting", "init"),
    "list": ("listing", "list_all"),
    "run": ("running", "run"),
    "replay": ("running", "replay"),
    "gate": ("gating", "gate"),
    "merge": ("gating", "merge"),
    "pin": ("gating", "pin"),
    "report": ("reporting", "report"),
    "live": ("outside", "live"),
    "check": ("checking", "check"),
    "explore": ("searching", "explore"),
    "mutants": ("searching", "mutants"),
    "salvage": ("serving", "salvage"),
}
_SERVED = "streams", "sessions", "offload"


def application(wanted: str = "") -> typer.Typer:
    """If `wanted` is a command, it has only that one, and the others are not imported."""
    app = typer.Typer(
        cls=Group, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(no_args_is_help=True)(_wavetank)
    wants_all = wanted not in (*_COMMANDS, "serve")
    for name, (module, function) in _COMMANDS.items():
        if wants_all or name == wanted:
            _add(app, name, module, function)
    if wants_all or wanted == "serve":
        serve = typer.Typer(
            cls=Group,
            help="Serve a reference implementation.",
            no_args_is_help=True,
            rich_markup_mode=None,
        )
        for name in _SERVED:
            _add(serve, name, "serving", name)
        app.add_typer(serve, name="serve")
    return app


def _wavetank() -> None:
    """Run protocol code under simulated faults, and explain what breaks.

    Exit status: 0 all held, 1 a violation, 2 bad input, 3 inconclusive.
    """


def _add(app: typer.Typer, name: str, module: str, function: str) -> None:
    home = importlib.import_module(f"wavetank.cli.{module}")
    app.command(name, cls=Command)(getattr(home, function))
