"""The refusals and malformed answers with which the server tries a client.

A step's script may name one trouble, such as "503". The server then answers so, in place of serving
the request.
"""

import asyncio
import time
from email.utils import formatdate

from wavetank.protocols.stream_clients.stream import Stream
from wavetank.sim.http import HangsUp
from wavetank_impl.asgi import Request, Response

_SILENT_SECONDS = 100
_EVENTS = {"content-type": "text/event-stream"}
_CONTROL = b'event: control\ndata: {"streamNextOffset":"x"}\n\n'

# Any server may answer so. The others are for clients that follow Golem, which says what is due.
REFUSALS = {
    "429": Response(429, {"retry-after": "1"}),
    "503": Response(503),
    "500": Response(500, {"content-type": "text/html"}, b"<h1>Oops</h1>"),
    "403": Response(403),
    "413": Response(413),
}
_OF_ANY_REQUEST = REFUSALS | {
    "400": Response(400),
    "409": Response(409),
    "410": Response(410),
    "503-for-long": Response(503, {"retry-after": "45"}),
    "503-for-a-word": Response(503, {"retry-after": "soon"}),
    "redirect": Response(307, {"location": "/elsewhere"}),
    "gap": Response(409, {"producer-expected-seq": "7", "producer-received-seq": "0"}),
    "no-ack": Response(204),
    "ack-ahead": Response(204, {"producer-epoch": "0", "producer-seq": "1"}),
    "ack-behind": Response(200, {"producer-epoch": "0", "producer-seq": "0"}),
    "ack-of-other-epoch": Response(200, {"producer-epoch": "1", "producer-seq": "0"}),
    "no-offset": Response(200, {"content-type": "application/json"}, b"[]"),
    "not-json": Response(200, {"stream-next-offset": "x"}, b"[1,"),
    "other-type": Response(200, {"content-type": "image/png", "stream-next-offset": "x"}),
}
_OF_LIVE_READS = {
    "not-events": Response(200, {"content-type": "text/html"}, _CONTROL),
    "no-events": Response(200, _EVENTS),
    "bad-control": Response(200, _EVENTS, b"event: control\ndata: {}\n\n"),
    "bad-base64": Response(
        200,
        _EVENTS | {"stream-sse-data-encoding": "base64"},
        b"event: data\ndata: QU*JD\n\n" + _CONTROL,
    ),
}


async def answer_in_trouble(stream: Stream, request: Request) -> Response | None:
    """Returns the answer that the step's trouble gives to this request.

    Returns None if the request is to be served, perhaps by a stream that the trouble has just
    changed.
    """
    trouble = stream.script.trouble
    if trouble is None:
        return None
    name = trouble.name
    if name in _OF_LIVE_READS:
        return _OF_LIVE_READS[name] if "live=" in request.query else None
    if not trouble.after < stream.requests <= trouble.after + trouble.times:
        return None
    match name:
        case "deleted":
            stream.exists = False
        case "closed":
            stream.closed = True
        case "fenced":
            epoch = stream.script.epoch + 10  # which no restart of the writer reaches
            stream.producers[request.headers.get("producer-id", "")] = epoch, 0
        case "silence" | "hang-up":
            await asyncio.sleep(_SILENT_SECONDS if name == "silence" else 0)
            raise HangsUp
        case "401":
            return Response(401, {}, f"not {request.headers.get('authorization')}".encode())
        case "429-until":
            now, until = (formatdate(time.time() + each, usegmt=True) for each in (0, 20))
            return Response(429, {"date": now, "retry-after": until})
        case "cancelled":
            stream.closed = True
            tail = {"stream-next-offset": stream.offset(len(stream.items))}
            return Response(200, tail | {"stream-closed": "true", "stream-cancelled": "true"})
        case _:
            return _OF_ANY_REQUEST[name]
    return None
