"""How the offload workload calls the handlers under test.

A user may give a virtual object, a list of services, a function that builds either, or a TypeScript
file. `Handlers` hides which it was from the rest of the workload.
"""

import json
import typing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import restate

from wavetank.sim.ambient import Unsupported
from wavetank.systems import factories
from wavetank.systems.node.program import Program, names_a_program, program_named_by_caller
from wavetank.systems.restate.archive import Port
from wavetank.systems.restate.manifest import Handler, Kind

_PORTS = {"files", "objects", "storage"}
_SIZES = {"segment_size", "keep_segments"}
_DECLARABLE = range(20_001)


class Conversation(NamedTuple):
    """The virtual object that has the append and the history."""

    name: str
    kinds: dict[str, Kind]  # of its handlers, by name


@dataclass(frozen=True, eq=False)
class Handlers:
    """Says how to call handlers whose names or messages are not those of the published protocol.

    `code` is a virtual object, a list of services that has one, a function that returns either, or
    a TypeScript file. `message` makes the argument of an append from a text. `rebuild` makes the
    list of messages from what `history` returns. `offloads_by` is an append by which they have
    offloaded, or 0 if they never do; it is found out if it is left out.
    """

    code: Any
    append: str = "append"
    history: str = "history"
    message: Callable[[str], object] | None = None
    rebuild: Callable[[Any], list[Any]] | None = None
    offloads_by: int | None = None

    def __post_init__(self) -> None:
        if names_a_program(self.code):
            object.__setattr__(self, "code", program_named_by_caller(self.code))

    @property
    def name(self) -> str:
        return str(getattr(self.code, "__name__", self.code)).lower()

    @property
    def takes_sizes(self) -> bool:
        return self._parameters >= _SIZES

    @property
    def takes_port(self) -> bool:
        return bool(self._parameters & _PORTS)

    def port(self, wanted: Port) -> Port:
        if "files" in self._parameters:
            return "files"
        if "objects" in self._parameters:
            return "objects"
        return wanted if self.takes_port else None

    def services(self, storage: Any, segment_size: int, keep_segments: int) -> list[Any]:
        built = self.code
        if callable(built):
            sizes = {"segment_size": segment_size, "keep_segments": keep_segments}
            built = factories.build(built, **sizes, **dict.fromkeys(_PORTS, storage))
        built = getattr(built, "virtual_object", built)
        services = list(built) if isinstance(built, list | tuple) else [built]
        if problem := self._check_services(services):
            raise Unsupported(f"the handlers cannot be tested: {problem}")
        return services

    def conversation_in(self, services: list[Any]) -> Any:
        objects = (each for each in services if isinstance(each, restate.VirtualObject))
        wanted = {self.append, self.history}
        return next((each for each in objects if each.handlers.keys() >= wanted), None)

    def conversation_among(self, discovered: Sequence[Handler]) -> Conversation | None:
        objects = _objects_among(discovered)
        wanted = {self.append, self.history}
        return next((each for each in objects if each.kinds.keys() >= wanted), None)

    def why_none_among(self, discovered: Sequence[Handler]) -> str:
        for each in _objects_among(discovered):
            return self._other_names(each.name, each.kinds)
        return "they have no virtual object"

    def encode(self, text: str) -> bytes:
        if self.message is None:
            return json.dumps(text).encode()
        return msgspec.json.encode(self.message(text), enc_hook=_from_pydantic)

    def check(self) -> str | None:
        if self.offloads_by is not None and self.offloads_by not in _DECLARABLE:
            return f"its `offloads_by` is not a whole number from 0 to {_DECLARABLE[-1]:,}"
        if isinstance(self.code, Program):
            return None  # until it has started, nothing is known of it
        if callable(self.code):
            return factories.check_arguments(self.code, _PORTS | _SIZES)
        built = getattr(self.code, "virtual_object", self.code)
        return self._check_services(list(built) if isinstance(built, list | tuple) else [built])

    @property
    def _parameters(self) -> frozenset[str]:
        if isinstance(self.code, Program) and self.code.uses_files:
            return frozenset({"files"})
        return factories.parameters_of(self.code) if callable(self.code) else frozenset()

    def _check_services(self, services: list[Any]) -> str | None:
        conversation = self.conversation_in(services)
        if conversation is not None:
            return self._check_message(conversation.handlers[self.append].handler_io)
        objects = [each for each in services if isinstance(each, restate.VirtualObject)]
        if not objects:
            return (
                "it is not a restate.VirtualObject, a list of services that has one, "
                "or a function that returns either"
            )
        return self._other_names(objects[0].name, objects[0].handlers)

    def _other_names(self, service: str, handlers: Iterable[str]) -> str:
        return (
            f"{service} has the handlers {', '.join(handlers)}, and not "
            f'{self.append} and {self.history}. Name yours: wavetank.Handlers(it, append="…", '
            'history="…")'
        )

    def _check_message(self, handler_io: Any) -> str | None:
        """A message of the wrong type is a mistake in the test, and none of the handlers."""
        body = self.encode("m1")
        wanted = handler_io.input_type.annotation if handler_io.input_type else None
        wanted = typing.get_origin(wanted) or wanted
        try:
            value = handler_io.input_serde.deserialize(body)
            fits = not (
                isinstance(value, str) and isinstance(wanted, type) and issubclass(wanted, dict)
            )
        except Exception:
            fits = False
        if fits:
            return None
        return (
            f"{self.append} does not take {body.decode()}. Say how a text becomes its argument: "
            'wavetank.Handlers(it, message=lambda text: {"content": text})'
        )


def _objects_among(discovered: Sequence[Handler]) -> list[Conversation]:
    kinds: dict[str, dict[str, Kind]] = {}
    for each in discovered:
        if each.is_keyed and not each.in_workflow:
            kinds.setdefault(each.service, {})[each.name] = each.kind
    return [Conversation(name, own) for name, own in kinds.items()]


def _from_pydantic(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True)


_known: dict[int, Handlers] = {}


def handlers_of(subject: Any) -> Handlers:
    """Returns the subject as `Handlers`: the same object each time for the same subject.

    The cache goes by identity, since a list has no hash. Each entry keeps its subject alive, so no
    `id` is used twice.
    """
    if isinstance(subject, Handlers):
        return subject
    return _known.get(id(subject)) or _known.setdefault(id(subject), Handlers(subject))
