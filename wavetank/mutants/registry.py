"""How a planted bug is declared."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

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


def planting(role: str) -> Callable[..., Callable[[T], T]]:
    def mutant(name: str, breaks: str, scenario: str, source: str = "") -> Callable[[T], T]:
        def register(subject: T) -> T:
            address = f"{subject.__module__}:{subject.__name__}"
            summary = " ".join((subject.__doc__ or "").split())
            MUTANTS[name] = Mutant(name, summary, source, role, address, breaks, scenario)
            return subject

        return register

    return mutant
