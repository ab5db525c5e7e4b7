"""Deterministic simulation and verification of a history offload and Durable Streams."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wavetank.protocols.offload.handlers import Handlers
    from wavetank.protocols.workload import Workload
    from wavetank.report.result import load
    from wavetank.sim.plan import Step
    from wavetank.systems.asgi import Asgi
    from wavetank.systems.system import System
    from wavetank.testing.api import Violated, check, plans, simulate, simulation
    from wavetank_model.check import Check

__all__ = [
    "Asgi",
    "Check",
    "Handlers",
    "Step",
    "System",
    "Violated",
    "Workload",
    "check",
    "load",
    "plans",
    "simulate",
    "simulation",
]

_HOMES = {
    "Asgi": "wavetank.systems.asgi",
    "Check": "wavetank_model.check",
    "Handlers": "wavetank.protocols.offload.handlers",
    "Step": "wavetank.sim.plan",
    "System": "wavetank.systems.system",
    "Workload": "wavetank.protocols.workload",
    "load": "wavetank.report.result",
}


def __getattr__(name: str) -> Any:
    """Late, since pandas and Hypothesis take longer to import than most commands take to run."""
    if name not in __all__:
        raise AttributeError(f"module 'wavetank' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES.get(name, "wavetank.testing.api")), name)
