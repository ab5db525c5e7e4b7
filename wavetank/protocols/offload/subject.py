"""The forms in which handlers can be given, behind one face."""

import inspect
from collections.abc import Callable
from typing import Any

import restate

from wavetank.protocols.base import check_arguments
from wavetank.sim.ambient import Unsupported
from wavetank_impl.offload.state import OBJECT_NAME
from wavetank_impl.offload.versions import ConversationHistory

_PORTS = {"files", "objects", "storage"}
_OFFERED = {*_PORTS, "segment_size", "keep_segments"}
_FORMS = (
    "a restate.VirtualObject with the handlers append and history, "
    "a list of services that has one, or a function that returns either"
)


class Handlers:
    """Only a subclass of ours is looked into. Any other is judged by what its clients see."""

    def __init__(self, subject: Any) -> None:
        self._subject = subject
        self.is_ours = isinstance(subject, type) and issubclass(subject, ConversationHistory)
        self._parameters = (
            set(inspect.signature(subject).parameters) if callable(subject) else set()
        )
        self.has_port = self.is_ours or bool(self._parameters & _PORTS)
        self.name = OBJECT_NAME
        self.label = getattr(subject, "__name__", "").lower()
        self.rebuild: Callable[[Any], list[str]] | None = None

    def archive_kind(self, wanted: str) -> str:
        if not self.has_port:
            return "ordinary files"
        return next((port for port in ("files", "objects") if port in self._parameters), wanted)

    def services(self, storage: Any, segment_size: int, keep_segments: int) -> list[Any]:
        sizes = {"segment_size": segment_size, "keep_segments": keep_segments}
        if self.is_ours:
            return [self._subject(storage, **sizes).virtual_object]
        built = self._subject
        if callable(built):
            offers = sizes | dict.fromkeys(_PORTS, storage)
            built = built(**{name: offers[name] for name in offers.keys() & self._parameters})
        if (conversation := _conversation_in(built)) is None:
            raise Unsupported(f"the handlers must be {_FORMS}")
        self.name, self.rebuild = conversation.name, getattr(conversation, "rebuild", None)
        return list(built) if isinstance(built, list | tuple) else [built]

    def directory(self, key: str) -> str:
        return str(self._subject.directory(key))


def check_handlers(subject: Any) -> str | None:
    if not callable(subject):
        return None if _conversation_in(subject) else f"it is not {_FORMS}"
    return None if handlers_of(subject).is_ours else check_arguments(subject, _OFFERED)


def _conversation_in(built: Any) -> Any:
    services = built if isinstance(built, list | tuple) else [built]
    objects = (each for each in services if isinstance(each, restate.VirtualObject))
    return next((each for each in objects if each.handlers.keys() >= {"append", "history"}), None)


_known: dict[int, Handlers] = {}


def handlers_of(subject: Any) -> Handlers:
    """By identity, since a list has no hash. The entry keeps its subject alive."""
    return _known.get(id(subject)) or _known.setdefault(id(subject), Handlers(subject))
