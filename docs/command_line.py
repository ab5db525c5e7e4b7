"""The reference of the commands, as Markdown, from the same declarations that `--help` prints."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import typer

from wavetank.cli.app import application
from wavetank.cli.examples import EXAMPLES

_SHARED_FROM = 3  # an option that so many commands have is described only once

Row = tuple[str, str, str]  # an option, its meaning and its default


def reference() -> str:
    commands = dict(_commands("wavetank", typer.main.get_command(application())))
    uses = Counter(_row(option) for command in commands.values() for option in command.params)
    shared = [row for row, count in uses.items() if count >= _SHARED_FROM and "`--" in row[0]]
    parts = ["Several commands take these options:", _options(shared)]
    for name, command in commands.items():
        parts += _describe(name, command, shared)
    return "\n\n".join(parts) + "\n"


def markdown_table(head: Sequence[object], *rows: Sequence[object]) -> str:
    return "".join(
        f"| {' | '.join(map(str, row))} |\n" for row in (head, ["---"] * len(head), *rows)
    )


def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
        return
    for word, inner in command.commands.items():
        yield from _commands(f"{name} {word}", inner)


def _describe(name: str, command: Any, shared: Sequence[Row]) -> Iterator[str]:
    yield f"### `{name}`"
    yield inspect.cleandoc(command.help)
    rows = [_row(option) for option in command.params]
    if own := [row for row in rows if row not in shared]:
        yield _options(own)
    if others := [f"`{option.opts[0]}`" for option in command.params if _row(option) in shared]:
        yield f"Shared options: {', '.join(others)}."
    examples = EXAMPLES[name.removeprefix("wavetank ")]
    lines = "\n\n".join(f"# {purpose}\n{typed}" for purpose, typed in examples.items())
    yield f"```sh\n{lines}\n```"


def _options(rows: Iterable[Row]) -> str:
    return markdown_table(("Argument or option", "Meaning", "Default"), *rows).rstrip()


def _row(option: Any) -> Row:
    value = option.metavar or option.name.upper()
    if option.param_type_name == "argument":
        written = f"{value}…" if option.nargs == -1 else value
    elif option.is_flag:
        written = option.opts[0]
    else:
        written = f"{option.opts[0]} {value}"
    return f"`{written}`", option.help or "", _default_of(option)


def _default_of(option: Any) -> str:
    if isinstance(option.show_default, str):
        return option.show_default
    if option.required:
        return "required"
    if option.default is None or option.default is False or option.default == "":
        return ""
    return f"`{option.default}`"
