"""What a program's Restate handlers and awakeables take, by their TypeScript types."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import msgspec

from wavetank.errors import BadInput
from wavetank.sim.blame import Place
from wavetank.systems.node import toolchain
from wavetank.systems.node.program import Program

GUESS = "x-guess"  # in a schema that may allow values which the code was never meant to take

Schema = dict[str, Any] | bool  # True if the types say nothing


class _Service(msgspec.Struct):
    name: str | None  # None if only the running program knows it
    handlers: dict[str, Schema | None]


class _Awakeable(msgspec.Struct):
    file: str
    line: int
    schema: dict[str, Any]


class Types(msgspec.Struct, rename="camel"):
    """What js/tools/schemas.ts prints."""

    services: list[_Service] = []
    awakeables: list[_Awakeable] = []
    has_own_serde: bool = False
    problem: str = ""  # why there are none

    def of_input(self, service: str, handler: str, all_handlers: Collection[str]) -> Schema | None:
        """The schema of a handler's input, or None if it takes no input."""
        named = [each for each in self.services if each.name == service]
        nameless = [each for each in self.services if each.name is None]
        found = [
            each.handlers[handler]
            for each in named or nameless
            if each.handlers.keys() == set(all_handlers)
        ]
        if not found or any(each != found[0] for each in found):
            return True
        # A service that is known only by the names of its handlers may be another one.
        return _guessed(found[0]) if self.has_own_serde or not named else found[0]

    def of_awakeable(self, stack: Sequence[Place]) -> Schema:
        """The schema of the awakeable that these lines made. The innermost comes first."""
        for place in stack:
            found = [e.schema for e in self.awakeables if Place(e.file, e.line) == place]
            if len(found) > 1:
                return True
            if found:
                return _guessed(found[0]) if self.has_own_serde else found[0]
        return True


@cache
def types_of(program: Program) -> Types:
    """Reads the types with the user's compiler. If that fails, `problem` says what to do."""
    if toolchain.package_near(program.path, "typescript") is None:
        advice = toolchain.how_to_install(program.path, "-D typescript")
        return Types(problem=f"to have its types read, {advice}")
    try:
        types = msgspec.json.decode(toolchain.run_tool("schemas.ts", program.path), type=Types)
    except BadInput as error:
        types = Types(problem=str(error))
    if types.problem:
        advice = toolchain.how_to_install(program.path, "-D typescript@latest")
        return Types(problem=f"its types cannot be read ({types.problem}); {advice}")
    return types


def _guessed(schema: Schema | None) -> Schema:
    if schema is None:
        return {"type": "null", GUESS: True}
    return schema | {GUESS: True} if isinstance(schema, dict) else schema
