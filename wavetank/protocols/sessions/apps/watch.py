"""Looking inside the executions of a runtime, whichever subclass it uses for them.

`Watched` is mixed into the runtime's class of execution. It notes what each action was given, and
where a replay left its journal, for `verdicts.py` to judge.
"""

import dataclasses
import datetime
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, partial
from types import FunctionType
from typing import Any

import msgspec

from wavetank.sim import blame
from wavetank_impl.sessions.execution import Execution
from wavetank_impl.sessions.replay import Divergence

Bound = dict[str, Any]  # the plain values that an action holds, by where it holds each

_PLAIN = (str, bytes, int, float, Decimal, uuid.UUID, datetime.date, datetime.time)
_DEEPEST, _WIDEST = 6, 20


@dataclass
class Seen:
    """What is known of one session, over all lives of the server."""

    actions: dict[int, tuple[str, Bound]] = field(default_factory=dict)  # by operation
    divergence: Divergence | None = None
    failure: str = ""
    execution: "Watched | None" = None


class Watched(Execution):
    seen: Seen
    on_divergence: Callable[[], None]
    on_entry: Callable[[], None]

    @property
    def waits_for_nothing(self) -> bool:
        """Whether only an input can make it go on."""
        return not (self._operations or self._stopped or self._is_due)

    async def run(self, label: str, action: Any, result_type: Any) -> Any:
        self.seen.actions[self._started] = label, dict(_bound(action, "", _DEEPEST))
        return await super().run(label, action, result_type)

    def apply(self, entry: Any) -> None:
        super().apply(entry)
        self.on_entry()

    def refuse(self, divergence: Divergence) -> None:
        if self.seen.divergence is None:
            self.seen.divergence = divergence
            self.on_divergence()
        super().refuse(divergence)

    def report_failure(self, error: BaseException) -> None:
        if getattr(error, "kind", None) not in ("cancelled", "gone"):
            place = blame.innermost_own(filter(is_agents_own, blame.raised_at(error)))
            text = blame.without_addresses(f"{type(error).__name__}: {error}")
            self.seen.failure = " ".join(text.split())[:200] + (f" ({place})" if place else "")
        super().report_failure(error)


@cache
def mixed(watched: type[Watched], own: type[Execution]) -> type[Any]:
    return type(own.__name__, (watched, own), {}) if own is not Execution else watched


def is_runtime(file: str) -> bool:
    return "wavetank_impl" in file


def is_agents_own(place: blame.Place) -> bool:
    return blame.is_under_test(place.file) and not is_runtime(place.file)


def _bound(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, _PLAIN):
        yield path, str(value)
    elif depth:
        for name, inner in list(_parts(value))[:_WIDEST]:
            yield from _bound(inner, f"{path}.{name}" if path else str(name), depth - 1)


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    """Other objects, such as a client or a connection, rightly differ in a replay."""
    if isinstance(value, partial):
        yield "function", value.func
        yield from ((f"argument {number}", each) for number, each in enumerate(value.args, 1))
        yield from value.keywords.items()
    elif isinstance(value, FunctionType):
        yield from ((f"default {n}", each) for n, each in enumerate(value.__defaults__ or (), 1))
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            try:
                yield name, cell.cell_contents
            except ValueError:  # it is not assigned yet
                continue
    elif isinstance(value, dict):
        yield from ((name, each) for name, each in value.items() if isinstance(name, str))
    elif isinstance(value, list | tuple):
        yield from enumerate(value)
    elif isinstance(value, msgspec.Struct):
        yield from msgspec.structs.asdict(value).items()
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        yield from (
            (each.name, getattr(value, each.name, None)) for each in dataclasses.fields(value)
        )
