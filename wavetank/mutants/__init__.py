"""Planted bugs. Each is a small override of a reference implementation."""

from wavetank.mutants import offload
from wavetank.mutants.registry import MUTANTS, Mutant

__all__ = ["MUTANTS", "Mutant", "offload"]
