"""A piece of a project that wavetank may be able to test."""

from enum import Enum
from typing import NamedTuple

# A stream server puts this in nearly every answer, and no other protocol has it.
STREAM_HEADER = "stream-next-offset"


class Kind(Enum):
    """Each has the key of `[tool.wavetank]` that takes it, and its name in a message."""

    DECLARED_OFFLOAD = "handlers", "a declared offload"
    OFFLOAD = "handlers", "an offload"
    RESTATE_APP = "handlers", "a Restate application"
    RESTATE_SERVICE = "handlers", "a Restate service"
    SERVER = "server", "a stream server"
    SERVER_CLASS = "server", "a stream server's class"
    CLIENT = "client", "a stream client's adapter"
    AGENTS = "app", "a list of agents"
    AGENT = "app", "an agent"
    RUNTIME = "runtime", "a host of agents"
    WORKLOAD = "scenarios", "a workload"
    SCENARIO = "scenarios", "a scenario"

    def __init__(self, key: str, words: str) -> None:
        self.key = key
        self.words = words


class Candidate(NamedTuple):
    kind: Kind
    name: str  # as the command line takes it, such as "src/shop/app.py:app"
