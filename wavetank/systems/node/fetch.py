"""The requests that a program makes, on the simulated network."""

import asyncio
import errno
from base64 import b64decode
from contextvars import ContextVar

from wavetank.sim import outgoing
from wavetank.sim.loop import current_loop
from wavetank.systems.node.life import Life
from wavetank_impl.http import Transport

_SILENCE_SECONDS = 300  # after which Node's `fetch` gives up on a head, or on more of a body

# Set for a client library, whose requests are written into the history.
chosen_transport: ContextVar[Transport | None] = ContextVar("chosen_transport", default=None)


async def fetch(
    life: Life,
    request_id: int,
    method: str,
    url: str,
    headers: dict[str, str],
    encoded_body: str,
    stack: str,
) -> None:
    """Hands the head and each piece of the answer to the program, as they arrive."""
    world, url, body = current_loop().world, url.partition("#")[0], b64decode(encoded_body)
    if problem := outgoing.why_unreachable(world, url):
        life.refuse(problem, stack)
    transport = chosen_transport.get() or outgoing.begin_request(world, method, url, body)
    try:
        async with asyncio.timeout(_SILENCE_SECONDS):
            response = await transport.send(method, url, headers, body)
        try:
            life.tell("progress", request_id, (response.status, response.headers))
            while True:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    piece = await response.read()
                if not piece:
                    return
                life.tell("progress", request_id, piece)
        finally:
            await response.aclose()
    except TimeoutError:
        raise OSError(errno.ETIMEDOUT, "no answer in time") from None
    except ConnectionRefusedError as error:
        raise OSError(errno.ECONNREFUSED, str(error)) from None
    except ConnectionError as error:
        raise OSError(errno.ECONNRESET, str(error)) from None
