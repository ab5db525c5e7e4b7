"""Servers for `wavetank live`. Usage: mocks.py KIND"""

import asyncio
import json
import sys
from collections import defaultdict
from pathlib import Path

from wavetank.cli import listening
from wavetank_impl.asgi import Refusal
from wavetank_impl.streams import StreamServer

conversations = defaultdict(dict)


def whole(key):
    return list(conversations[key])


def offloaded(key):
    """Segments of 10 go to the working directory, and the first offload is at 70 messages."""
    messages = whole(key)
    cold = max(0, len(messages) - 60) // 10 * 10
    Path(key).mkdir(exist_ok=True)
    for start in range(0, cold, 10):
        if not (file := Path(key, f"{start:06}.json")).exists():
            file.write_text(json.dumps(messages[start : start + 10]))
    archive = {"directory": key, "messageCount": cold} if cold else None
    return {"archive": archive, "recent": messages[cold:]}


def ingress(append_status, view=whole):
    """It answers as Restate does."""

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        body, event = b"", {"more_body": True}
        while event.get("more_body"):
            body += (event := await receive()).get("body", b"")
        *_, key, handler = scope["path"].split("/")
        status, answer = 200, None
        if handler == "history":
            answer = view(key)
        else:
            status, answer = append_status, dict(scope["headers"]).get(b"x-key", b"").decode()
            if status == 200 and body:
                conversations[key][json.loads(body)] = None
        await send({"type": "http.response.start", "status": status})
        await send({"type": "http.response.body", "body": json.dumps(answer).encode()})

    return app


def refusing(status, methods):
    class Refusing(StreamServer):
        async def route(self, request):
            if request.method in methods and "probe" not in request.path:
                raise Refusal(status, "no")
            return await super().route(request)

    return Refusing()


class Overloaded(StreamServer):
    """It is slow to create a stream. One append lands just after the read of everything."""

    late = None

    async def route(self, request):
        if "probe" in request.path:
            return await super().route(request)
        if request.method == "PUT":
            await asyncio.sleep(0.5)
        is_sound = "stream-seq" not in request.headers and "image" not in str(request.headers)
        if request.method == "POST" and is_sound and self.late is None:
            self.late = []
            await asyncio.sleep(1)  # by then each reader waits at the tail
            self.late.append(request)
            raise Refusal(504, "it may still land")
        response = await super().route(request)
        if request.method == "GET" and "live" not in request.query and self.late:
            await super().route(self.late.pop())
            await asyncio.sleep(0.3)
        return response


KINDS = {
    "ingress": lambda: ingress(200),
    "offloads": lambda: ingress(200, offloaded),
    "appends-fail": lambda: ingress(500),
    "appends-unavailable": lambda: ingress(503),
    "refuses-all": lambda: refusing(403, ("PUT", "POST", "GET", "HEAD", "DELETE")),
    "refuses-appends": lambda: refusing(429, ("POST",)),
    "overloaded": Overloaded,
}

with listening.listen("127.0.0.1", 0) as listener:
    print(listening.url_of(listener), flush=True)
    asyncio.run(listening.serve(KINDS[sys.argv[1]](), listener))
