"""The layout of `--help`. Typer's own shows Python's types and bounds, and wraps an example."""

import inspect
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

from wavetank.cli.examples import EXAMPLES


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_usage_of, self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = self._arguments()
        options = [each for each in self.get_params(ctx) if each not in arguments]
        for title, parameters in ("Arguments", arguments), ("Options", options):
            if parameters:
                with formatter.section(title):
                    formatter.write_dl([(_term_of(each), _text_of(each)) for each in parameters])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(ctx, formatter)

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]


class Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Each with its whole first sentence, which Typer would cut short."""
        helps = {name: inspect.cleandoc(each.help or "") for name, each in self.commands.items()}
        with formatter.section("Commands"):
            formatter.write_dl([(name, text.partition("\n")[0]) for name, text in helps.items()])

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(ctx, formatter)


def _usage_of(argument: TyperArgument) -> str:
    usage = _term_of(argument)
    if argument.nargs != 1:
        usage += "..."
    return usage if argument.required else f"[{usage}]"


def _term_of(parameter: Any) -> str:
    if isinstance(parameter, TyperArgument):
        return parameter.metavar or str(parameter.name).upper()
    if parameter.is_flag:
        return str(parameter.opts[0])
    return f"{parameter.opts[0]} {parameter.metavar or parameter.name.upper()}"


def _text_of(parameter: Any) -> str:
    if parameter.required:
        return f"{parameter.help} Required."
    default = (
        parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    )
    if default is None or isinstance(default, bool):
        return str(parameter.help)
    return f"{parameter.help} [default: {default}]"


def _write_examples(ctx: Any, formatter: Any) -> None:
    words: list[str] = []
    while ctx.parent:
        words.insert(0, ctx.info_name)
        ctx = ctx.parent
    with formatter.section("Examples"):
        for index, (purpose, command) in enumerate(EXAMPLES[" ".join(words)].items()):
            if index:
                formatter.write_paragraph()
            formatter.write(f"  # {purpose}\n  {command}\n")
