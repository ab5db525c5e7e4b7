"""Drawing the details of a step that uses the client library under test.

Each function is for one kind of step. A detail that comes out false is left out of the plan.
"""

from random import Random
from typing import Any

Details = dict[str, Any]


def write(random: Random) -> Details:
    return {}


def follow(random: Random) -> Details:
    return {
        "sse": random.random() < 0.5,
        "impatient": random.random() < 0.4,
        "stop_after": random.random() < 0.3 and random.randint(1, 6),
    }


def catch_up(random: Random) -> Details:
    return {
        "impatient": random.random() < 0.4,
        "stop_after": random.random() < 0.2 and random.randint(1, 6),
    }
