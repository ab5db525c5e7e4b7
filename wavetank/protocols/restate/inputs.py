"""The input for each public handler: one of the user's examples, or a made-up value."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

import msgspec

from wavetank.errors import unknown
from wavetank.protocols.restate import values
from wavetank.protocols.restate.settings import Settings
from wavetank.protocols.restate.system import AppSystem
from wavetank.sim.blame import Unsupported
from wavetank.systems.restate.manifest import Handler

# In an input, these stand for an id that exists only once the run is under way.
AWAKEABLE, INVOCATION = "$awakeable", "$invocation"

Path = tuple[str | int, ...]


@dataclass
class Input:
    handler: Handler
    schema: values.Schema | None  # None if it takes no input
    examples: list[Any]
    ids: dict[Path, str] = field(default_factory=dict)  # where a made-up input needs an id

    @property
    def is_guess(self) -> bool:
        """Whether nothing tells what the handler expects, so that it may rightly choke."""
        return self.schema is not None and not self.examples and values.is_vague(self.schema)

    @property
    def is_blind_guess(self) -> bool:
        """Whether it takes JSON of which not even the outermost shape is known."""
        return self.is_guess and self.schema is True and _takes_json(self.handler)

    def draw(self, random: Random, keys: tuple[str, ...]) -> Any:
        if self.examples:
            return msgspec.to_builtins(random.choice(self.examples))  # TOML has dates
        if self.schema is None:
            return None
        made = values.make_up(self.schema, random, keys)
        return with_strings(made, lambda path, text: self.ids.get(path, text))

    def encode(self, value: Any) -> bytes:
        if self.schema is None:
            return b""
        if isinstance(value, str) and not _takes_json(self.handler):
            return value.encode()
        return json.dumps(value).encode()


def inputs_of(system: AppSystem, settings: Settings) -> dict[str, Input]:
    """The input of each handler that clients call, by `Service/handler`."""
    handlers = {each.title: each for each in system.endpoint.handlers}
    for setting in "examples", "awakeables", "skip":
        for name in getattr(settings, setting):
            if name not in handlers:
                raise Unsupported(f"settings.{setting}: {unknown('handler', name, handlers)}")
    inputs = {
        name: Input(handler, _schema(system, handler), settings.examples.get(name, []))
        for name, handler in handlers.items()
        if not handler.private and name not in settings.skip
    }
    if not inputs:
        raise Unsupported("each handler is private or skipped, so a client can call none")
    return inputs


def with_strings(value: Any, replace: Callable[[Path, str], str], path: Path = ()) -> Any:
    """A copy in which each string is replaced. All items of a list have the same path."""
    if isinstance(value, dict):
        return {name: with_strings(each, replace, (*path, name)) for name, each in value.items()}
    if isinstance(value, list):
        return [with_strings(each, replace, (*path, 0)) for each in value]
    return replace(path, value) if isinstance(value, str) else value


def _schema(system: AppSystem, handler: Handler) -> values.Schema | None:
    if not handler.input:
        return None
    if not _takes_json(handler):
        return True
    return system.input_schema(handler)


def _takes_json(handler: Handler) -> bool:
    return "json" in (handler.input or {}).get("contentType", "json")
