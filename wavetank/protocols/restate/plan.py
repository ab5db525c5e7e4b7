"""Drawing the calls of one run."""

from collections.abc import Mapping
from random import Random
from typing import Any

from wavetank.protocols.restate.inputs import Input
from wavetank.protocols.restate.settings import Settings
from wavetank.sim.plan import Step

CLIENT = "client"

# Mean milliseconds between calls: from a queue at the lock, to a timer that fires in between.
_PACES_MS = (2, 2, 30, 500, 6_000)
_ANSWERS = ("resolve", "resolve", "resolve", "reject", "abandon")
_ANSWER_AFTER_MS = (5, 300, 20_000, 90_000)


def draw(inputs: Mapping[str, Input], settings: Settings, random: Random) -> list[Step]:
    names, pace_ms = _focus(inputs, random), random.choice(_PACES_MS)
    steps, at_ms = [], 0
    count = random.randint((settings.calls + 1) // 2, settings.calls)
    for number in range(1, count + 1):
        name = random.choice(names)
        details: dict[str, Any] = {}
        if inputs[name].handler.is_keyed:
            details["key"] = random.choice(settings.keys)
        if inputs[name].schema is not None:
            details["input"] = inputs[name].draw(random, settings.keys)
        if (answer := random.choice(_ANSWERS)) != "abandon":
            details |= {"awakeables": answer, "after_ms": random.choice(_ANSWER_AFTER_MS)}
        steps.append(Step(CLIENT, at_ms, name, f"c{number}", details))
        at_ms += round(random.expovariate(1 / pace_ms))
    return steps


def _focus(inputs: Mapping[str, Input], random: Random) -> list[str]:
    """Draws the few handlers that one run calls.

    Calls meet only if they go to few services, and one bad handler must not mask the others.
    """
    services = list(dict.fromkeys(each.handler.service for each in inputs.values()))
    chosen = random.sample(services, min(len(services), random.choice((1, 1, 2, 4))))
    names = [name for name, each in inputs.items() if each.handler.service in chosen]
    if random.random() < 0.3:
        return random.sample(names, random.randint(1, len(names)))
    return names
