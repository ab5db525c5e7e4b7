"""Drawing how the client library under test is used in one step. A false detail is left out."""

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
