"""Declaring an agent, and reading its slots off the signatures of its methods."""

import dataclasses
import inspect
import re
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from wavetank_impl.streams import Secret
from wavetank_impl.streams.payloads import BYTES, JSON, is_json, media_type

F = TypeVar("F", bound=Callable[..., Any])

Stream = AsyncIterator
RESULT = "$result"
ID = r"[A-Za-z0-9._-]{1,128}"

_VARIABLE = re.compile(r"\{(\w+)\}")
_SEGMENTS = re.compile(r"(/([\w.~-]+|\{\w+\}))+", re.ASCII)
_QUERY = re.compile(r"(\w+)=\{(\w+)\}")
_FAMILY = (
    rf"(?:(?:/forks/(?P<_fork>{ID}))?/invocations/(?P<_id>{ID})(?:/streams/(?P<_slot>[^/]+))?)?"
)


class DeclarationError(ValueError):
    pass


class Slot(NamedTuple):
    name: str | None = None  # in URLs, in place of the canonical one
    content_type: str | None = None  # for a `Stream[bytes]`


@dataclass(frozen=True)
class SlotSpec:
    key: str  # the parameter, the field or `$result`
    name: str
    is_input: bool
    content_type: str
    item_type: Any
    decode: Callable[[bytes], list[Any]]  # of a JSON array; it raises if an item does not fit


@dataclass(frozen=True)
class Method:
    function: Callable[..., Any]
    template: str
    pattern: re.Pattern[str]
    query: Mapping[str, str]  # key: parameter
    arguments: type[msgspec.Struct]
    secrets: tuple[str, ...]
    slots: Mapping[str, SlotSpec]  # by public name
    returns: str  # "stream", "record", "scalar" or "nothing"
    allow_external_writes: bool
    allow_stream_delete: bool
    allow_invocation_delete: bool
    max_readers: int
    max_appends_per_second: int

    @property
    def is_bound_by_url(self) -> bool:
        in_url = {*self.pattern.groupindex, *self.query.values()}
        return in_url.issuperset(self.arguments.__struct_fields__)


class Agent:
    def __init__(self, mount: str) -> None:
        if not _SEGMENTS.fullmatch(mount):
            raise DeclarationError(f'the mount "{mount}" is not a path such as /pipes/{{name}}')
        self.mount = mount
        self.methods: list[Method] = []

    def method(
        self,
        path: str,
        *,
        slots: Mapping[str, str | Slot] | None = None,
        allow_external_writes: bool = True,
        allow_stream_delete: bool = True,
        allow_invocation_delete: bool = True,
        max_readers: int = 16,
        max_appends_per_second: int = 100,
    ) -> Callable[[F], F]:
        """Returns a decorator that serves a method at `path`. Both limits are for each stream."""

        def declare(function: F) -> F:
            try:
                if not all(
                    isinstance(n, int) and n > 0 for n in (max_readers, max_appends_per_second)
                ):
                    raise DeclarationError("a load limit is a whole number above 0")
                inputs, plain, secrets, result = _signature(function)
                returns, outputs = _outputs(function, result)
                template, pattern, query = self._route(path, {field[0] for field in plain})
                method = Method(
                    function,
                    template,
                    pattern,
                    query,
                    msgspec.defstruct("Arguments", plain, kw_only=True, forbid_unknown_fields=True),
                    secrets,
                    _slots(inputs, outputs, returns, slots or {}),
                    returns,
                    allow_external_writes,
                    allow_stream_delete,
                    allow_invocation_delete,
                    max_readers,
                    max_appends_per_second,
                )
            except DeclarationError as error:
                raise DeclarationError(f"{function.__name__}: {error}") from None
            self.methods.append(method)
            return function

        return declare

    def _route(self, path: str, plain: set[str]) -> tuple[str, re.Pattern[str], dict[str, str]]:
        path, _, query_text = path.partition("?")
        pairs = [_QUERY.fullmatch(pair) for pair in query_text.split("&") if pair]
        if not _SEGMENTS.fullmatch(path) or not all(pairs):
            raise DeclarationError("the path must look like /run/{name} or /run?key={name}")
        query = {pair[1]: pair[2] for pair in pairs if pair}
        template = self.mount + path
        if {"invocations", "forks"} & set(template.split("/")):
            raise DeclarationError('"invocations" and "forks" are reserved in a path')
        for name in *_VARIABLE.findall(path), *query.values():
            if name not in plain:
                raise DeclarationError(f"{{{name}}} is not a parameter that a URL can carry")
        names = [*_VARIABLE.findall(template), *query.values()]
        if len(set(names)) < len(names) or not all(name[0].isalpha() for name in names):
            raise DeclarationError("each {variable} must start with a letter, and be used once")
        if any(shape(method.template) == shape(template) for method in self.methods):
            raise DeclarationError(f"another method has the path {template}")
        base = _VARIABLE.sub(r"(?P<\1>[^/]+)", template.replace(".", r"\."))
        return template, re.compile(f"(?P<_base>{base}){_FAMILY}"), query


def shape(template: str) -> str:
    return _VARIABLE.sub("{}", template)


def _signature(
    function: Callable[..., Any],
) -> tuple[dict[str, Any], list[Any], tuple[str, ...], Any]:
    if not (inspect.isasyncgenfunction(function) or inspect.iscoroutinefunction(function)):
        raise DeclarationError("a method is an `async def`")
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise DeclarationError(f"an annotation cannot be resolved: {error}") from None
    inputs, plain, secrets = {}, list[Any](), []
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in hints or parameter.kind.name not in (
            "POSITIONAL_OR_KEYWORD",
            "KEYWORD_ONLY",
        ):
            raise DeclarationError(f"{name} must be a named parameter with a type")
        hint = hints[name]
        if _is_stream(hint):
            inputs[name] = _item_type(name, hint)
        elif hint is Secret:
            secrets.append(name)
        else:
            _check_data(name, hint)
            has_default = parameter.default is not parameter.empty
            plain.append((name, hint, parameter.default) if has_default else (name, hint))
    if "return" not in hints:
        raise DeclarationError("the result has no type")
    return inputs, plain, tuple(secrets), hints["return"]


def _outputs(function: Callable[..., Any], result: Any) -> tuple[str, dict[str, Any]]:
    if _is_stream(result):
        return "stream", {RESULT: _item_type(RESULT, result)}
    if inspect.isasyncgenfunction(function):
        raise DeclarationError("it yields, so its result is a Stream[…]")
    if result is type(None):
        return "nothing", {}
    fields = get_type_hints(result, include_extras=True) if dataclasses.is_dataclass(result) else {}
    if not any(map(_is_stream, fields.values())):
        _check_data(RESULT, result)
        return "scalar", {RESULT: result}
    if not all(map(_is_stream, fields.values())):
        raise DeclarationError("in a record of streams, every field is a stream")
    return "record", {name: _item_type(name, hint) for name, hint in fields.items()}


def _slots(
    inputs: dict[str, Any], outputs: dict[str, Any], returns: str, options: Mapping[str, str | Slot]
) -> dict[str, SlotSpec]:
    if not inputs and returns in ("scalar", "nothing"):
        raise DeclarationError("it neither takes nor gives a stream")
    if both := inputs.keys() & outputs.keys():
        raise DeclarationError(f"{min(both)} is both an input and an output; rename one")
    items = inputs | outputs
    if unknown := options.keys() - items.keys():
        raise DeclarationError(f"there is no slot {min(unknown)}; there are {', '.join(items)}")
    slots: dict[str, SlotSpec] = {}
    for key, item in items.items():
        option = options.get(key, Slot())
        name, content_type = Slot(option) if isinstance(option, str) else option
        is_bytes = item is bytes and (key in inputs or returns != "scalar")
        if name is not None and (not re.fullmatch(ID, name) or name in (".", "..", "__ds")):
            raise DeclarationError(f'the public name "{name}" does not match {ID}')
        if content_type and not is_bytes:
            raise DeclarationError(f"{key} is JSON; only a Stream[bytes] sets a content type")
        if content_type and not _is_opaque(content_type):
            raise DeclarationError(f'"{content_type}" is not a type for bytes, such as image/png')
        if (name := name or key) in slots:
            raise DeclarationError(f"two slots are named {name}")
        content_type = content_type or (BYTES if is_bytes else JSON)
        decode = msgspec.json.Decoder(list[item]).decode  # type: ignore[valid-type]
        slots[name] = SlotSpec(key, name, key in inputs, content_type, item, decode)
    return slots


def _is_opaque(content_type: str) -> bool:
    is_text = is_json(content_type) or media_type(content_type).startswith("text/")
    return not is_text and bool(re.fullmatch(r"[\w.+-]+/[\w.+-]+", content_type, re.ASCII))


def _is_stream(hint: Any) -> bool:
    return (get_origin(hint) or hint) in (AsyncIterator, AsyncIterable, AsyncGenerator)


def _item_type(name: str, hint: Any) -> Any:
    if not get_args(hint):
        raise DeclarationError(f"{name} needs an item type, as in Stream[str]")
    _check_data(name, get_args(hint)[0])
    return get_args(hint)[0]


def _check_data(name: str, hint: Any) -> None:
    try:
        msgspec.json.schema(hint)
    except TypeError:
        problem = f"{name} holds something that is not JSON; a stream must be at the top level"
        raise DeclarationError(problem) from None
