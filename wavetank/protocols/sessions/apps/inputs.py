"""The arguments of each method, and the items of its inputs, made up from their types."""

import base64
from collections import Counter
from collections.abc import Sequence
from functools import cache
from random import Random
from typing import Any

import msgspec
from msgspec import inspect as types

from wavetank.errors import unknown
from wavetank.protocols.restate import values
from wavetank.protocols.sessions.apps.settings import Settings
from wavetank.sim.blame import Unsupported
from wavetank_impl.sessions import Agent
from wavetank_impl.sessions.declare import Method, SlotSpec
from wavetank_impl.streams.payloads import is_json

_KEYS = ("ann", "bob", "two words")
_CHUNKS = ("one line\n", "two\nlines", "x", "\x00\x01\x7f", "café ")
_DRAWS = 30  # to find a value that also fits a pattern, or a check of the type's own
_RECORDS = (types.StructType, types.DataclassType, types.TypedDictType)
_LISTS = (types.ListType, types.SetType, types.FrozenSetType, types.VarTupleType)


def methods_of(agents: Sequence[Agent]) -> dict[str, Method]:
    """Returns every method by its function's name, or by its path where two share a name."""
    every = [method for agent in agents for method in agent.methods]
    counts = Counter(method.function.__name__ for method in every)
    return {
        each.function.__name__ if counts[each.function.__name__] == 1 else each.template: each
        for each in every
    }


def inputs_of(method: Method) -> list[SlotSpec]:
    """Returns the method's input slots that a client may write to."""
    return [s for s in method.slots.values() if s.is_input and method.allow_external_writes]


class Inputs:
    def __init__(self, methods: dict[str, Method], settings: Settings) -> None:
        self._methods = methods
        self._examples = msgspec.to_builtins(settings.examples)  # TOML has dates
        self._hints = {
            f"{name}/{parameter}": hint
            for name, method in methods.items()
            for parameter, hint in _parameters(method).items()
        }
        for name in settings.skip:
            if name not in methods:
                raise Unsupported(f"settings.skip: {unknown('method', name, methods)}")
        for name in self._examples:
            if name not in self._hints:
                raise Unsupported(f"settings.examples: {unknown('parameter', name, self._hints)}")
        self.called = [name for name in methods if name not in settings.skip]
        if not self.called:
            raise Unsupported("each method is skipped, so a client can call none")

    def arguments(self, name: str, random: Random) -> dict[str, Any]:
        made = {}
        for field in msgspec.structs.fields(self._methods[name].arguments):
            key = f"{name}/{field.name}"
            if field.required or key in self._examples or random.random() < 0.6:
                made[field.name] = self._value(key, random)
        return made

    def item(self, name: str, slot: SlotSpec, random: Random) -> Any:
        """Draws one item for the slot. For a slot of bytes it is a text, to be sent as UTF-8."""
        key = f"{name}/{slot.key}"
        if is_json(slot.content_type):
            return self._value(key, random)
        chunk = random.choice(self._examples.get(key, _CHUNKS))
        if not (isinstance(chunk, str) and chunk):
            raise Unsupported(f"settings.examples: {key} takes bytes, so give it texts")
        return chunk

    def _value(self, key: str, random: Random) -> Any:
        hint = self._hints[key]
        if key in self._examples:
            example = random.choice(self._examples[key])
            if problem := _misfit(example, hint):
                raise Unsupported(f"settings.examples: a value of {key} does not fit: {problem}")
            return example
        schema, info = _described(hint)
        for _ in range(_DRAWS):
            # The wrapper lets the name suggest a format, as `url` and `email` do.
            name = key.rpartition("/")[2]
            wrapped = values.make_up(_as_member(name, schema), random, _KEYS)
            made = _with_formats(info, wrapped[name], random)
            if not (problem := _misfit(made, hint)):
                return made
        raise Unsupported(
            f"no made-up value fits {key} ({problem}); "
            f"""give it some: --set 'examples={{"{key}" = [VALUE, …]}}'"""
        )


def _parameters(method: Method) -> dict[str, Any]:
    plain = {field.name: field.type for field in msgspec.structs.fields(method.arguments)}
    return plain | {slot.key: slot.item_type for slot in inputs_of(method)}


def _misfit(value: Any, hint: Any) -> str:
    try:
        msgspec.json.decode(msgspec.json.encode(value), type=hint)
    except msgspec.DecodeError as error:
        return str(error)
    return ""


def _described(hint: Any) -> tuple[values.Schema, types.Type]:
    try:
        return _remembered(hint)
    except TypeError:  # the hint cannot be hashed
        return _remembered.__wrapped__(hint)


@cache
def _remembered(hint: Any) -> tuple[values.Schema, types.Type]:
    return values.schema_of(hint), types.type_info(hint)


def _as_member(name: str, schema: values.Schema) -> values.Schema:
    definitions = {} if isinstance(schema, bool) else schema.get("$defs", {})
    return {
        "type": "object",
        "properties": {name: schema},
        "required": [name],
        "$defs": definitions,
    }


def _with_formats(info: types.Type, value: Any, random: Random) -> Any:
    """Puts right the strings whose form a JSON schema does not give: times, bytes and keys."""
    if isinstance(info, types.Metadata):
        return _with_formats(info.type, value, random)
    if isinstance(info, types.UnionType):
        for member in info.types:
            value = _with_formats(member, value, random)
    elif isinstance(value, str):
        return _formatted(info, value, random)
    elif isinstance(value, list) and isinstance(info, _LISTS):
        return [_with_formats(info.item_type, each, random) for each in value]
    elif isinstance(value, list) and isinstance(info, types.TupleType | types.NamedTupleType):
        is_named = isinstance(info, types.NamedTupleType)
        members = [field.type for field in info.fields] if is_named else info.item_types  # type: ignore[union-attr]
        return [_with_formats(*pair, random) for pair in zip(members, value, strict=False)]
    elif isinstance(value, dict) and isinstance(info, types.DictType):
        return {
            _key(info.key_type, key, random): _with_formats(info.value_type, each, random)
            for key, each in value.items()
        }
    elif isinstance(value, dict) and isinstance(info, _RECORDS):
        tag_field = getattr(info, "tag_field", None)
        if tag_field is None or value.get(tag_field) == getattr(info, "tag", None):
            for field in info.fields:
                if (name := field.encode_name) in value:
                    value[name] = _with_formats(field.type, value[name], random)
    return value


def _key(info: types.Type, key: str, random: Random) -> str:
    if isinstance(info, types.StrType | types.AnyType):
        return key
    if isinstance(info, types.EnumType):
        return str(random.choice(list(info.cls)).value)
    if isinstance(info, types.LiteralType):
        return str(random.choice(info.values))
    if isinstance(info, types.DateType | types.UUIDType):
        form = "date" if isinstance(info, types.DateType) else "uuid"
        return str(values.make_up({"type": "string", "format": form}, random, _KEYS))
    return _formatted(info, str(random.randint(1, 5)), random)


def _formatted(info: types.Type, text: str, random: Random) -> str:
    if isinstance(info, types.DateTimeType | types.TimeType):
        day = f"2027-01-{random.randint(10, 28)}T" if isinstance(info, types.DateTimeType) else ""
        return f"{day}{random.randint(10, 18)}:30:00{'' if info.tz is False else 'Z'}"
    if isinstance(info, types.DecimalType):
        return random.choice(("1", "2.50", "19.99"))
    if isinstance(info, types.BytesType | types.ByteArrayType | types.MemoryViewType):
        return base64.b64encode(text.encode()).decode()
    return text
