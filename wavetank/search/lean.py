"""Importing libraries without the optional parts that no run uses.

Each of these is imported in a `try` that expects an `ImportError`, which is what Python raises for
a name that `sys.modules` maps to None. Together they took a third of a worker's start.
"""

import importlib
import importlib.util
import sys
from typing import Any

_modules: dict[str, Any] = sys.modules


def skip_unused_parts() -> None:
    """Only for a process of wavetank's own, before it imports httpx or Restate's SDK."""
    _modules.setdefault("httpx._main", None)  # its command line, with Rich and Pygments
    if not importlib.util.find_spec("testcontainers"):
        _modules.setdefault("restate.harness", None)  # it would load Hypercorn, and then fail


def skip_debugger() -> None:
    """Before ipykernel is imported."""
    _modules.setdefault("debugpy", None)


def import_time_machine() -> None:
    """Without its pytest fixture, for which it would import all of pytest."""
    if "pytest" in _modules:
        return
    _modules["pytest"] = None
    try:
        importlib.import_module("time_machine")
    finally:
        del _modules["pytest"]
