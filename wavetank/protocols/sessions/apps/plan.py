"""Drawing the steps of a run of the `agents` workload.

Each session calls one method, and has one client that writes and one that reads.
"""

from collections import Counter
from random import Random
from typing import Any

from wavetank.protocols.sessions.apps.inputs import Inputs, inputs_of
from wavetank.protocols.sessions.apps.settings import Settings
from wavetank.sim.plan import Step
from wavetank_impl.sessions.declare import Method

START = "session of "  # and the name of a method

_PAUSES_MS = (0, 0, 2, 10, 50, 1_200, 6_000)  # the long ones let an agent's timeouts fire


def draw(
    methods: dict[str, Method], inputs: Inputs, settings: Settings, random: Random
) -> list[Step]:
    steps: list[Step] = []
    counts = Counter[str]()

    def add(client: str, at_ms: int, action: str, letter: str, **details: Any) -> None:
        counts[letter] += 1
        given = {name: value for name, value in details.items() if value}
        steps.append(Step(client, at_ms, action, f"{letter}{counts[letter]}", given))

    for number in range(1, random.choice((1, 2, 2, 3)) + 1):
        name, at_ms = random.choice(inputs.called), random.randrange(20)
        writer, slots = f"client-{number}", inputs_of(methods[name])
        add(writer, at_ms, START + name, "s", arguments=inputs.arguments(name, random))
        for _ in range(random.randint(1, settings.items)):
            at_ms += random.choice(_PAUSES_MS)
            if slots:
                slot = random.choice(slots)
                items = [
                    inputs.item(name, slot, random) for _ in range(random.choice((1, 1, 2, 3)))
                ]
                closes = random.random() < 0.05
                add(writer, at_ms, "append", "m", slot=slot.name, items=items, close=closes)
            if random.random() < 0.4:
                add(f"reader-{number}", at_ms + random.randrange(20), "read", "r")
        if random.random() < 0.1 and methods[name].allow_invocation_delete:
            add(writer, at_ms, "cancel", "c")
        elif slots and random.random() < 0.7:
            add(writer, at_ms, "close", "c")
    return sorted(steps, key=lambda step: step.at_ms)
