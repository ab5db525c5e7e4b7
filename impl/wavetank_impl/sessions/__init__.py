"""Golem's sessions: agents whose streams have URLs, and whose work survives a crash."""

from wavetank_impl.sessions.declare import Agent, DeclarationError, Slot, Stream
from wavetank_impl.sessions.execution import durably, fork
from wavetank_impl.sessions.server import SessionLimits, SessionServer

__all__ = [
    "Agent",
    "DeclarationError",
    "SessionLimits",
    "SessionServer",
    "Slot",
    "Stream",
    "durably",
    "fork",
]
