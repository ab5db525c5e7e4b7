"""Serves `original`, and holds the connection to Restate for a moment after each write of state."""

import asyncio
import struct
import sys

import restate

from wavetank.cli import listening
from wavetank_impl.files import LocalFiles
from wavetank_impl.offload import Original

SET_STATE = 0x0403  # in Restate's service protocol, where a message has a header of 8 bytes

app = restate.app(
    [Original(LocalFiles(sys.argv[1]), segment_size=4, keep_segments=1).virtual_object]
)


async def holding(scope, receive, send):
    async def slowly(event):
        body = event.get("body", b"") if "/invoke/" in scope.get("path", "") else b""
        while body:
            kind, _, length = struct.unpack_from(">HHI", body)
            await send({**event, "body": body[: 8 + length], "more_body": True})
            event = {**event, "body": (body := body[8 + length :])}
            await asyncio.sleep(0.02 * (kind == SET_STATE))
        await send(event)

    await app(scope, receive, slowly)


with listening.listen("127.0.0.1", 0) as listener:
    print(listening.url_of(listener), flush=True)
    asyncio.run(listening.serve(holding, listener))
