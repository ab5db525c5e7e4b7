"""Planted bugs. Each is a small override of a reference implementation."""

from wavetank.mutants import (
    offload,
    sessions,
    stream_client,
    stream_log,
    stream_reads,
    stream_writes,
)
from wavetank.mutants.registry import MUTANTS, Mutant

__all__ = [
    "MUTANTS",
    "Mutant",
    "offload",
    "sessions",
    "stream_client",
    "stream_log",
    "stream_reads",
    "stream_writes",
]
