"""Deterministic simulation and verification of a history offload and Durable Streams."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wavetank.protocols.offload.handlers import Handlers
    from wavetank.protocols.workload import Workload
    from wavetank.report.result import load
    from wavetank.sim.plan import Step
    from wavetank.systems.asgi import Asgi, Node
    from wavetank.systems.restate.system import Restate
    from wavetank.systems.system import System
    from wavetank.testing.campaigns import check
    from wavetank.testing.decorator import simulation
    from wavetank.testing.drawn import plans, simulate
    from wavetank.testing.machine import Machine
    from wavetank.testing.reporting import Violated
    from wavetank_model.check import Check

__all__ = [
    "Asgi",
    "Check",
    "Handlers",
    "Machine",
    "Node",
    "Restate",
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
    "Machine": "wavetank.testing.machine",
    "Node": "wavetank.systems.asgi",
    "Restate": "wavetank.systems.restate.system",
    "Step": "wavetank.sim.plan",
    "System": "wavetank.systems.system",
    "Violated": "wavetank.testing.reporting",
    "Workload": "wavetank.protocols.workload",
    "check": "wavetank.testing.campaigns",
    "load": "wavetank.report.result",
    "plans": "wavetank.testing.drawn",
    "simulate": "wavetank.testing.drawn",
    "simulation": "wavetank.testing.decorator",
}


def __getattr__(name: str) -> Any:
    """Late, since pandas and Hypothesis take longer to import than most commands take to run."""
    if name not in __all__:
        raise AttributeError(f"module 'wavetank' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
