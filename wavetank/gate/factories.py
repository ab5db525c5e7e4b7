"""Each offload mutant as a user would hand it in: `wavetank.gate.factories:torn-read`."""

import functools
from collections.abc import Callable
from typing import Any

from wavetank.protocols.mutants import MUTANTS
from wavetank.search.subjects import load_subject


@functools.cache
def __getattr__(name: str) -> Callable[..., Any]:
    if name not in MUTANTS:
        raise AttributeError(name)
    version = load_subject(MUTANTS[name].subject, {}, "handlers")

    def factory(storage: Any, segment_size: int, keep_segments: int) -> Any:
        built = version(storage, segment_size=segment_size, keep_segments=keep_segments)
        return built.virtual_object

    return factory
