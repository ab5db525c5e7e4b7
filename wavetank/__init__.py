"""Deterministic simulation and verification of a history offload and Durable Streams."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wavetank.report.result import load
    from wavetank.testing.api import Violated, check, plans, simulate, simulation

__all__ = ["Violated", "check", "load", "plans", "simulate", "simulation"]


def __getattr__(name: str) -> Any:
    """Late, since pandas and Hypothesis take longer to import than most commands take to run."""
    if name not in __all__:
        raise AttributeError(f"module 'wavetank' has no attribute {name!r}")
    module = "wavetank.report.result" if name == "load" else "wavetank.testing.api"
    return getattr(importlib.import_module(module), name)
