"""Every planted bug. Each is a small override of a reference implementation."""

from wavetank.protocols.offload import mutants as offload
from wavetank.protocols.planting import MUTANTS, Mutant
from wavetank.protocols.restate import mutants as restate
from wavetank.protocols.sessions import mutants as sessions
from wavetank.protocols.sessions.apps import mutants as agents
from wavetank.protocols.stream_clients import mutants as stream_clients
from wavetank.protocols.streams.mutants import (
    admission,
    answers,
    client,
    data_files,
    forks,
    grammar,
    live,
    log,
    public_clients,
    public_servers,
    reads,
    writes,
)

__all__ = [
    "MUTANTS",
    "Mutant",
    "admission",
    "agents",
    "answers",
    "client",
    "data_files",
    "forks",
    "grammar",
    "live",
    "log",
    "offload",
    "public_clients",
    "public_servers",
    "reads",
    "restate",
    "sessions",
    "stream_clients",
    "writes",
]
