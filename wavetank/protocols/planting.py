"""Declaring a *mutant*: a reference implementation with one bug planted in it.

Each says which invariant it breaks and in which scenario, and a test holds the search to that. The
docstring of its class is its summary in the docs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from wavetank_model.verdict import Rule

T = TypeVar("T", bound=type)


class Mutant(NamedTuple):
    name: str
    summary: str
    source: str  # where the bug was seen
    role: str  # the option that takes it: "handlers"
    subject: str  # module:attribute
    breaks: str  # an invariant
    scenario: str  # a stock scenario in which random search breaks it
    rule: str = ""  # the rule of the specification that the violation must cite


MUTANTS: dict[str, Mutant] = {}


def planting(
    role: str, assemble: Callable[[Any], Any] = lambda whole: whole
) -> Callable[..., Callable[[T], T]]:
    """Returns the decorator that registers a class as a mutant in this role.

    If the class is only a part, `assemble` builds the whole subject around it.
    """

    def mutant(name: str, breaks: str | Rule, scenario: str, source: str = "") -> Callable[[T], T]:
        invariant, rule = breaks, ""
        if isinstance(breaks, Rule):
            invariant, rule = breaks.invariant.name, breaks.name

        def register(part: T) -> T:
            address = f"{part.__module__}:{part.__name__}"
            summary = " ".join((part.__doc__ or "").split())
            MUTANTS[name] = Mutant(
                name, summary, source, role, address, str(invariant), scenario, rule
            )
            subject: T = assemble(part)
            subject.__module__ = part.__module__
            return subject

        return register

    return mutant
