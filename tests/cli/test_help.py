import re
import shlex

import pytest
import typer

from wavetank.cli.app import application
from wavetank.protocols.mutants import MUTANTS
from wavetank.search.catalog import select

ROOT = typer.main.get_command(application())


def commands(command=ROOT, path=()):
    yield " ".join(path)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


def parsed(words):
    """The values of the parameters, with no command run."""
    command, words = ROOT, [word for word in words if word != "--help"]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command.make_context("wavetank", words).params


@pytest.mark.parametrize("command", list(commands()))
def test_help_is_plain_and_its_examples_parse(cli, command):
    done = cli(*command.split(), "--help")
    assert done.status == 0
    assert not re.search(r"<\w|<=|None\b|[{}]", done.out)

    examples = re.findall(r"^  wavetank (.*)", done.out.partition("\nExamples:\n")[2], re.MULTILINE)
    assert examples
    for example in examples:
        assert example.startswith(command)
        values = parsed(shlex.split(example))
        assert set(values.get("names") or ()) <= MUTANTS.keys()
        if name := values.get("scenario"):
            assert select([name])[0].document.explore
        if names := values.get("scenarios"):
            assert select(names)
