import dataclasses
import datetime
import decimal
import enum
import json
import uuid
from random import Random
from typing import Any, Literal, TypedDict

import msgspec
import pytest
from pydantic import BaseModel, Field, HttpUrl, TypeAdapter

from wavetank.protocols.restate.values import is_vague, make_up, schema_of


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(gt=0, lt=3)


class Dog(BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = []


class Everything(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    size: Size
    id: uuid.UUID
    born: datetime.date
    seen: datetime.datetime | None
    wait: datetime.timedelta
    home: HttpUrl
    price: decimal.Decimal
    share: float = Field(gt=0, lt=1)
    debt: int = Field(le=-5)
    year: int = Field(ge=2000, multiple_of=4)
    code: str = Field(min_length=8, max_length=8, alias="Code")
    pair: tuple[int, str]
    tags: set[str] = Field(min_length=3)
    counts: dict[str, int]


class Row(TypedDict):
    cats: list[Cat]


@dataclasses.dataclass
class Point:
    x: float
    next: "Point | None"


@pytest.mark.parametrize("hint", [Everything, Point, list[Cat], dict[str, list[int]], bool])
def test_made_up_values_are_valid(hint):
    schema, adapter = schema_of(hint), TypeAdapter(hint)
    made = [json.dumps(make_up(schema, Random(seed), ("ann", "bob"))) for seed in range(100)]
    assert len(set(made)) > 1
    for each in made:
        adapter.validate_json(each)


class Coded(BaseModel):
    code: str = Field(pattern="^[A-Z]{3}$")


class Shown(BaseModel):
    code: str = Field(pattern="^[A-Z]{3}$", examples=["EUR"])


class Bag(msgspec.Struct):
    extra: dict[str, Any]


@pytest.mark.parametrize(
    ("hints", "expected"),
    [((None, Any, dict, list, bytes, Bag, Coded), True), ((int, Row, Point, Dog, Shown), False)],
)
def test_a_schema_is_vague_if_any_part_leaves_the_value_open(hints, expected):
    assert [hint for hint in hints if is_vague(schema_of(hint)) != expected] == []
