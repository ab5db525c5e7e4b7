"""Declarations that the runtime must take, and those that it must refuse for one flaw each."""

from collections.abc import AsyncGenerator, AsyncIterable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from wavetank_impl.sessions import Agent, SessionServer, Slot, Stream
from wavetank_impl.streams import Secret


@dataclass
class _Point:
    x: int


@dataclass
class _Mixed:
    items: Stream[int]
    count: int


@dataclass
class _Echo:
    words: Stream[str]


def _method(result: Any, yields: bool = False, **parameters: Any) -> Callable[..., Any]:
    """Returns a function to declare. `parameters` replace the hints of its three parameters."""

    async def returning(words: Any, data: Any, *, key: Any) -> None: ...

    async def yielding(words: Any, data: Any, *, key: Any) -> Any:
        yield

    function = yielding if yields else returning
    hints = {"words": Stream[str], "data": Stream[bytes], "key": int, "return": result} | parameters
    function.__annotations__ = {name: hint for name, hint in hints.items() if hint is not ...}
    return function


def _plain(words: Stream[str]) -> None: ...
async def _spread(words: Stream[str], *others: int) -> None: ...
async def _underscored(words: Stream[str], _key: int) -> None: ...


class Declaration(NamedTuple):
    is_sound: bool
    function: Callable[..., Any] = _method(Stream[bytes], yields=True)
    path: str = "/run"
    options: dict[str, Any] = {}  # noqa: RUF012
    mount: str = "/things/{name}"
    beside: str = "/other"  # the path of another method of the agent
    other_mount: str = "/others"  # of another agent, whose method has the path /run

    def attempt(self, runtime: type[SessionServer]) -> None:
        agent, other = Agent(self.mount), Agent(self.other_mount)
        agent.method(self.beside)(_method(None))
        other.method("/run")(_method(None))
        agent.method(self.path, **self.options)(self.function)
        runtime([agent, other], secrets={"data": Secret("s")}, transport=object())  # type: ignore[arg-type]


def _slots(is_sound: bool, slots: dict[str, Any], *function: Any) -> Declaration:
    return Declaration(is_sound, *function)._replace(options={"slots": slots})


DECLARATIONS = {
    "a plain method": Declaration(True),
    "an argument in the path": Declaration(True, path="/run/{key}"),
    "an argument in the query": Declaration(True, path="/run?k={key}"),
    "the least limits": Declaration(True, options={"max_readers": 1, "max_appends_per_second": 1}),
    "other names for streams": Declaration(
        True, _method(AsyncGenerator[int, None], True, words=AsyncIterable[str])
    ),
    "a record as a result": Declaration(True, _method(_Point)),
    "an output alone": Declaration(True, _method(Stream[int], words=int, data=int)),
    "a secret": Declaration(True, _method(None, data=Secret)),
    "types for bytes": _slots(
        True, {"data": Slot("in", "image/png"), "$result": Slot(None, "a/b")}
    ),
    "a type for bytes beside a result": _slots(True, {"data": Slot(None, "a/b")}, _method(bytes)),
    "a mount that is no path": Declaration(False, mount="things"),
    "a path that is no path": Declaration(False, path="run"),
    "a query that is no pair": Declaration(False, path="/run?k"),
    "a reserved word in the path": Declaration(False, path="/forks"),
    "a variable with no parameter": Declaration(False, path="/run/{other}"),
    "a stream in the query": Declaration(False, path="/run?w={words}"),
    "a variable used twice": Declaration(False, path="/run/{key}?k={key}"),
    "a variable with an underscore": Declaration(False, _underscored, path="/run/{_key}"),
    "two methods at one path": Declaration(False, beside="/run"),
    "two agents at one path": Declaration(False, other_mount="/things/{id}"),
    "a limit of zero": Declaration(False, options={"max_readers": 0}),
    "a negative limit": Declaration(False, options={"max_appends_per_second": -1}),
    "a limit that is a fraction": Declaration(False, options={"max_appends_per_second": 1.5}),
    "a plain function": Declaration(False, _plain),
    "a parameter with no type": Declaration(False, _method(None, key=...)),
    "a parameter with no name": Declaration(False, _spread),
    "a type that is not defined": Declaration(False, _method(None, key="Undefined")),
    "a result with no type": Declaration(False, _method(...)),
    "a generator of no stream": Declaration(False, _method(int, yields=True)),
    "a record of a stream and a number": Declaration(False, _method(_Mixed)),
    "an input that is an output": Declaration(False, _method(_Echo)),
    "no stream and no result": Declaration(False, _method(None, words=int, data=int)),
    "no stream but a result": Declaration(False, _method(int, words=int, data=int)),
    "a stream with no item type": Declaration(False, _method(None, words=Stream)),
    "a stream of streams": Declaration(False, _method(None, words=Stream[Stream[int]])),
    "a stream in an argument": Declaration(False, _method(None, key=list[Stream[int]])),
    "a stream in a result": Declaration(False, _method(list[Stream[int]])),
    "a secret that is not provided": Declaration(False, _method(None, key=Secret)),
    "a slot that it lacks": _slots(False, {"other": "x"}),
    "a public name with a slash": _slots(False, {"words": "a/b"}),
    "a reserved public name": _slots(False, {"words": "__ds"}),
    "two slots of one name": _slots(False, {"words": "data"}),
    "a type for JSON": _slots(False, {"words": Slot(None, "image/png")}),
    "a type for a result": _slots(False, {"$result": Slot(None, "a/b")}, _method(bytes)),
    "a type of text for bytes": _slots(False, {"data": Slot(None, "text/plain")}),
    "the type of JSON for bytes": _slots(False, {"data": Slot(None, "application/json")}),
    "a type that is none": _slots(False, {"data": Slot(None, "png")}),
}
