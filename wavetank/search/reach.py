"""Which of an application's handlers a campaign reached, and the words for it.

A pass says nothing of a handler that no run called, so that is a doubt.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from wavetank.protocols.workload import Reach
from wavetank.search.record import Remedy
from wavetank.search.text import counted

ADVICE = (
    "If a handler turns away made-up input, give it examples: "
    """--set 'examples={"Service/handler" = [INPUT, …]}'"""
    ' (for an agent, "method/parameter")'
)


def add_to(total: dict[str, Reach], more: Mapping[str, Reach]) -> None:
    for name, each in more.items():
        total.setdefault(name, Reach()).add(each)


def doubts(handlers: Mapping[str, Reach]) -> Iterator[tuple[str, Remedy]]:
    for name, each in handlers.items():
        if each.doubt:
            yield f"{name}: {each.doubt}", "as-said"
    if missed := [name for name, each in handlers.items() if each.is_public and not each.calls]:
        yield f"no run reached {', '.join(missed)}; try more seeds", "more-seeds"


def state_of(handler: Reach) -> str:
    if handler.successes:
        return "succeeded"
    return "called" if handler.calls else "never reached"


def to_json(handlers: Mapping[str, Reach]) -> dict[str, Any]:
    return {
        name: {"state": state_of(each), **msgspec.structs.asdict(each)}
        for name, each in handlers.items()
    }


def of_all(scenarios: Iterable[Mapping[str, Any]]) -> dict[str, Reach]:
    """Adds up the reach of each handler over the entries of `scenarios` in `result.json`."""
    total: dict[str, Reach] = {}
    for scenario in scenarios:
        add_to(total, msgspec.convert(scenario.get("handlers", {}), dict[str, Reach]))
    return total


def describe(handler: Reach) -> str:
    if handler.successes:
        return f"succeeded in {handler.successes:,} of {counted(handler.calls, 'call')}"
    if not handler.calls:
        return "never reached"
    ending = f": {handler.error}" if handler.error else ""
    return f"called {counted(handler.calls, 'time')}, and never succeeded{ending}"


def lines(handlers: Mapping[str, Reach]) -> Iterator[str]:
    width = max(map(len, handlers), default=0)
    yield from (f"{name:<{width}}  {describe(each)}" for name, each in handlers.items())
    if needs_examples(handlers):
        yield ADVICE


def needs_examples(handlers: Mapping[str, Reach]) -> bool:
    return any(each.is_public and each.error and not each.successes for each in handlers.values())
