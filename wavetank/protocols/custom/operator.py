"""What a test can do to Restate's invocations, and see of its state, as an operator could."""

import asyncio
import json
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from wavetank.errors import unknown
from wavetank.sim.happenings import Changed
from wavetank.sim.loop import settle
from wavetank.sim.watchdog import refuse
from wavetank.systems.restate.server import Server

T = TypeVar("T")

Action = Literal["cancel", "kill", "pause", "resume"]

_APPLIES_TO = {
    "pause": ("running", "backing-off", "suspended"),
    "resume": ("paused", "backing-off", "suspended"),
}


async def operate(server: Server, action: Action, named: Any) -> bool:
    """Applies the action, and returns whether the invocation was in a state that allows it."""
    invocation_id = getattr(named, "invocation_id", named)  # as the SDK's client returns it
    if not isinstance(invocation_id, str) or invocation_id not in server.invocations:
        problem = 'is not the id of an invocation (the answer to a send has one, as "invocationId")'
        refuse(server.world, f"gives sim.{action} {named!r}, which {problem}")
    invocation = server.invocations[invocation_id]

    def act() -> bool:
        if invocation.status == "completed":
            return False
        if action in _APPLIES_TO and invocation.status not in _APPLIES_TO[action]:
            return False
        world = server.world
        world.trace.add(world.now_us, "operator", "", Changed(f"{action}s {invocation.topic}"))
        getattr(server, action)(invocation)
        return True

    return await _at_the_server(server, act)


async def read_state(server: Server, service: str, key: str) -> dict[str, Any]:
    keyed = {handler.service for _, handler in server.handlers.values() if handler.is_keyed}
    if service not in keyed:
        problem = unknown("object or workflow", str(service), keyed)
        refuse(server.world, f"gives sim.state an {problem}")
    if not isinstance(key, str):
        refuse(server.world, f"gives sim.state the key {key!r}, which is not a string")
    state = await _at_the_server(server, lambda: dict(server.object(service, key).state))
    return {name: _decoded(value) for name, value in state.items()}


async def _at_the_server(server: Server, function: Callable[[], T]) -> T:
    """Runs the function on the server, once a crash or a pause of it is over.

    No fault of the network touches it.
    """
    done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    server.later(0, lambda: settle(done, function()))
    return await done


def _decoded(value: bytes) -> Any:
    try:
        return json.loads(value)
    except ValueError:
        return value
