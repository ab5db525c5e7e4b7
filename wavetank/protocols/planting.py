"""How a planted bug is declared."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T", bound=type)


class Mutant(NamedTuple):
    name: str
    summary: str
    source: str  # where the bug was seen
    role: str  # the option that takes it: "handlers"
    subject: str  # module:attribute
    breaks: str  # an invariant
    scenario: str  # a stock scenario in which random search breaks it


MUTANTS: dict[str, Mutant] = {}


def planting(
    role: str, assemble: Callable[[Any], Any] = lambda whole: whole
) -> Callable[..., Callable[[T], T]]:
    """`assemble` builds the whole subject around a part that has the bug."""

    def mutant(name: str, breaks: str, scenario: str, source: str = "") -> Callable[[T], T]:
        def register(part: T) -> T:
            address = f"{part.__module__}:{part.__name__}"
            summary = " ".join((part.__doc__ or "").split())
            MUTANTS[name] = Mutant(name, summary, source, role, address, breaks, scenario)
            subject: T = assemble(part)
            subject.__module__ = part.__module__
            return subject

        return register

    return mutant
