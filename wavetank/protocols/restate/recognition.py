"""Telling which scenarios `--handlers` is meant for: those of the offload, or those of any app."""

from typing import Any

from wavetank.protocols.offload.handlers import Handlers, handlers_of
from wavetank.protocols.restate.system import problem_of
from wavetank.sim.scratch import private_directory
from wavetank.systems import factories
from wavetank.systems.node.program import Program
from wavetank.systems.restate import sdk
from wavetank.systems.restate.system import Restate


def is_an_app(subject: Any) -> bool:
    """Whether it is a general application, and not an offload.

    An offload takes a storage port or its sizes, or is an object with `append` and `history`.
    """
    if problem_of(subject):
        return False
    handlers = handlers_of(subject)
    if isinstance(subject, Program):
        return not _has_a_conversation(subject, handlers)
    if handlers.takes_port or handlers.takes_sizes:
        return False
    if callable(subject) and "receive" not in factories.parameters_of(subject):
        with private_directory():
            subject = subject()
    if sdk.is_servable(subject):
        services = list(subject) if isinstance(subject, list | tuple) else [subject]
        return handlers.conversation_in(services) is None
    return problem_of(subject) is None


def _has_a_conversation(program: Program, handlers: Handlers) -> bool:
    """Whether it serves an offload's object. It must be started, to say what it serves."""
    system = Restate(program)

    async def look() -> bool:
        return handlers.conversation_among(system.endpoint.handlers) is not None

    return system.probe(look)
