"""Making up values from a JSON schema.

They are the values of an ordinary caller, and not the edge cases that a fuzzer would try: a handler
that fails on one of these is in trouble that its author will recognise.
"""

import math
import re
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

import msgspec

from wavetank.systems.node.schemas import GUESS

Schema = Mapping[str, Any] | bool

_DEEPEST = 5  # a schema can refer to itself
_DRAWS_FOR_AN_ITEM = 20  # to find one that differs from the others
_NUMBERS = (1, 2, 3, 5, 10, 100)
_WORDS = ("red", "green", "blue", "gold")
_UUIDS = ("6f1c2a9e-3b4d-4e5f-8a6b-7c8d9e0f1a2b", "0d9e8f7a-6b5c-4d3e-9f2a-1b0c9d8e7f6a")
_BY_FORMAT: dict[str, Sequence[str]] = {
    "date": ("2027-01-20", "2027-02-03"),
    "date-time": ("2027-01-20T09:30:00Z", "2027-02-03T18:00:00Z"),
    "time": ("09:30:00", "18:00:00"),
    "duration": ("PT5S", "PT1H"),
    "email": ("ann@example.com", "bob@example.com"),
    "uri": ("https://example.com/a", "https://example.com/b"),
    "hostname": ("example.com",),
    "ipv4": ("192.0.2.1",),
    "ipv6": ("2001:db8::1",),
    "uuid": _UUIDS,
    "uuid4": _UUIDS,
}
# A plain string often has a format that only the last word of its name gives away.
_FORMAT_BY_WORD = {
    "date": "date",
    "day": "date",
    "at": "date-time",
    "time": "date-time",
    "timestamp": "date-time",
    "datetime": "date-time",
    "email": "email",
    "url": "uri",
    "uri": "uri",
    "uuid": "uuid",
}


def schema_of(type_hint: Any) -> Schema:
    """The JSON schema of a type, or True, which allows anything, if the hint says too little."""
    if hasattr(type_hint, "model_json_schema"):
        schema: Schema = type_hint.model_json_schema()
        return schema
    if type_hint in (None, bytes):
        return True
    try:
        return msgspec.json.schema(type_hint, schema_hook=_of_a_model) or True
    except (TypeError, NameError):
        return True


def _of_a_model(type_hint: Any) -> dict[str, Any]:
    """The schema of a pydantic model inside another type. Empty if it has references."""
    schema = schema_of(type_hint) if hasattr(type_hint, "model_json_schema") else True
    return dict(schema) if isinstance(schema, Mapping) and "$defs" not in schema else {}


def is_vague(schema: Schema) -> bool:
    """Whether a value made from it may be one that the handler was never meant to take."""
    if isinstance(schema, bool) or GUESS in schema:
        return True
    kinds = _kinds(schema)
    choices = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())]
    if schema.keys() & {"examples", "enum", "const"}:
        return False
    if not (kinds or choices or "$ref" in schema) or "pattern" in schema:
        return True
    parts = [*choices, *schema.get("$defs", {}).values(), *schema.get("prefixItems", ())]
    if "object" in kinds and "properties" in schema:
        parts += schema["properties"].values()
    elif "object" in kinds:
        parts.append(schema.get("additionalProperties", True))
    if "array" in kinds and "prefixItems" not in schema:
        parts.append(schema.get("items", True))
    return any(map(is_vague, parts))


def make_up(schema: Schema, random: Random, keys: Sequence[str]) -> Any:
    """Draws a value that fits the schema.

    Most strings are `keys`, so that a handler which calls an object by one meets other calls.
    """
    return _Maker(schema, random, keys).value(schema, "", 0)


class _Maker:
    def __init__(self, root: Schema, random: Random, keys: Sequence[str]) -> None:
        self._root, self._random, self._keys = root, random, keys

    def value(self, schema: Schema, name: str, depth: int) -> Any:
        choose = self._random.choice
        if isinstance(schema, bool) or depth > 4 * _DEEPEST:
            return choose(self._keys)
        if "const" in schema:
            return schema["const"]
        if listed := schema.get("examples") or schema.get("enum"):
            return choose(listed)
        if "$ref" in schema:
            return self.value(self._referred(schema["$ref"]), name, depth + 1)
        if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            nulls = [each for each in choices if each == {"type": "null"}]
            is_null = nulls and (depth > _DEEPEST or self._random.random() < 0.2)
            others = [each for each in choices if each not in nulls] or nulls
            if {"type": "number"} in others:  # as in a Decimal, whose strings must be numbers too
                others = [each for each in others if _kinds(each) != ["string"]]
            if depth > _DEEPEST:
                others = self._shallowest(others)
            return None if is_null else self.value(choose(others), name, depth + 1)
        kinds = _kinds(schema)
        if kinds == ["null"]:
            return None
        kind = choose([each for each in kinds if each != "null"] or ["string"])
        if kind == "object":
            return self._object(schema, depth)
        if kind == "array":
            return self._array(schema, name, depth)
        if kind == "boolean":
            return choose((True, False))
        if kind == "string":
            return self._string(schema, name)
        return self._number(schema, is_whole=kind == "integer")

    def _shallowest(self, choices: list[Schema]) -> list[Schema]:
        """The choices that end soonest, so that a tree ends in its leaves and is not cut off."""
        for levels in range(_DEEPEST):
            if ending := [each for each in choices if self._can_end(each, levels)]:
                return ending
        return choices

    def _can_end(self, schema: Schema, levels: int) -> bool:
        """Whether it has a value that follows no more than this many references in a row."""
        if isinstance(schema, bool):
            return True
        if "$ref" in schema:
            return levels > 0 and self._can_end(self._referred(schema["$ref"]), levels - 1)
        if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return any(self._can_end(each, levels) for each in choices)
        members = schema.get("properties", {})
        needed = [members[name] for name in schema.get("required", ()) if name in members]
        needed += schema.get("prefixItems", ())
        return all(self._can_end(each, levels) for each in needed)

    def _referred(self, reference: str) -> Schema:
        found: Any = self._root
        for name in reference.split("/")[1:]:
            found = found.get(name, True) if isinstance(found, Mapping) else True
        return found  # type: ignore[no-any-return]

    def _object(self, schema: Mapping[str, Any], depth: int) -> dict[str, Any]:
        made = {}
        for name, inner in schema.get("properties", {}).items():
            is_wanted = depth <= _DEEPEST and self._random.random() < 0.6
            if name in schema.get("required", ()) or is_wanted:
                made[name] = self.value(inner, name, depth + 1)
        others = schema.get("additionalProperties")
        if "properties" not in schema and isinstance(others, Mapping) and depth <= _DEEPEST:
            for name in self._random.sample(_WORDS, self._random.randint(1, 3)):
                made[name] = self.value(others, name, depth + 1)
        return made

    def _array(self, schema: Mapping[str, Any], name: str, depth: int) -> list[Any]:
        if "prefixItems" in schema:
            return [self.value(each, name, depth + 1) for each in schema["prefixItems"]]
        wanted = self._random.randint(1, 3) if depth <= _DEEPEST else 0
        count = min(max(wanted, schema.get("minItems", 0)), schema.get("maxItems", math.inf))
        items: list[Any] = []
        for _ in range(count * _DRAWS_FOR_AN_ITEM):
            if len(items) == count:
                break
            item = self.value(schema.get("items", True), name, depth + 1)
            if not (schema.get("uniqueItems") and item in items):
                items.append(item)
        return items

    def _string(self, schema: Mapping[str, Any], name: str) -> str:
        last_word = re.split(r"[_-]|(?<=[a-z])(?=[A-Z])", name)[-1].lower()
        if known := _BY_FORMAT.get(schema.get("format") or _FORMAT_BY_WORD.get(last_word, "")):
            return self._random.choice(known)
        text = self._random.choice(self._keys if self._random.random() < 0.7 else _WORDS)
        return text.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]

    def _number(self, schema: Mapping[str, Any], is_whole: bool) -> float:
        least = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf))
        most = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
        step = schema.get("multipleOf", 1)
        base = 0 if least < 1 else math.ceil(least / step)
        candidates = [(base + each) * step for each in _NUMBERS]
        if inside := [each for each in candidates if least < each < most]:
            number: float = self._random.choice(inside)
            return number if is_whole else float(number)
        middle: float = most - 1 if least == -math.inf else (least + most) / 2
        return math.ceil(middle) if is_whole else middle


def _kinds(schema: Mapping[str, Any]) -> list[str]:
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)
