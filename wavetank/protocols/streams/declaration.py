"""What a user says of a stream server: the features that it has and lacks, and its choices."""

from collections.abc import Mapping
from typing import NamedTuple

from wavetank.errors import unknown
from wavetank_model.streams.choices import problem_with

# What a server may leave out. docs/stream-servers.md describes each.
FEATURES = (
    *("json", "text", "binary", "initial-content", "head", "delete", "close", "ttl", "deadline"),
    *("fork", "sub-offset", "producer", "stream-seq", "long-poll", "sse", "now", "etag"),
)
CONTENT_FEATURES = {"json": "json", "text": "text", "bytes": "binary"}  # by kind of stream
EXPIRY = frozenset({"ttl", "deadline"})

# The attributes of a factory, the exports of a program, and the settings.
KEYS = ("has", "lacks", "choices")


class Declaration(NamedTuple):
    """A feature that is in neither set is left to the probe."""

    has: frozenset[str] = frozenset()
    lacks: frozenset[str] = frozenset()
    choices: tuple[tuple[str, str], ...] = ()

    def overridden_by(self, other: "Declaration") -> "Declaration":
        return Declaration(
            (self.has - other.lacks) | other.has,
            (self.lacks - other.has) | other.lacks,
            tuple(dict(self.choices + other.choices).items()),
        )


def declaration_from(has: object = (), lacks: object = (), choices: object = None) -> Declaration:
    """From what a user wrote. Raises a `ValueError` that says what is wrong with it."""
    absent = _features("lacks", lacks)
    if "fork" in absent:
        absent |= {"sub-offset"}
    if absent.issuperset(CONTENT_FEATURES.values()):
        raise ValueError("lacks: a server needs one of json, text and binary")
    has_all = has in ("all", ["all"], ("all",))
    present = frozenset(FEATURES) - absent if has_all else _features("has", has)
    if both := sorted(present & absent):
        raise ValueError(f'has and lacks contradict each other on "{both[0]}"')
    if "sub-offset" in present:
        present |= {"fork"}
    return Declaration(present, absent, _choices({} if choices is None else choices))


def _features(key: str, names: object) -> frozenset[str]:
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    if not isinstance(names, list | tuple | set | frozenset):
        raise ValueError(f'{key} takes a list of features, such as ["fork"], and not {names!r}')
    features: set[str] = set()
    for name in sorted(map(str, names)):
        if name == "expiry":
            features |= EXPIRY
        elif name in FEATURES:
            features.add(name)
        else:
            problem = unknown("feature", name, [*FEATURES, "expiry"])
            raise ValueError(f"{key}: {problem} Valid: {', '.join(FEATURES)}, expiry")
    return frozenset(features)


def _choices(choices: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(choices, Mapping):
        raise ValueError(f"choices takes a table of names and values, and not {choices!r}")
    if problem := problem_with(choices):
        raise ValueError(f"choices: {problem}")
    return tuple(choices.items())
