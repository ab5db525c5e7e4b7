"""Small applications in raw ASGI, each with a bug that a flag repairs."""

import asyncio
import contextlib
import json
import uuid
from pathlib import Path

import httpx


def application(handle):
    """`handle(method, path, body)` returns what to answer, as JSON."""

    async def app(scope, receive, send):
        assert scope["type"] == "http"  # as many do, that know nothing of lifespans
        body = (await receive())["body"]
        answer = await handle(scope["method"], scope["path"], json.loads(body or b"null"))
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": json.dumps(answer).encode()})

    return app


async def retried(request, *arguments, **options):
    for _ in range(100):
        with contextlib.suppress(httpx.TransportError):
            return await request(*arguments, **options)
        await asyncio.sleep(0.5)
    raise TimeoutError


def orders(is_idempotent=False):
    placed = []

    async def handle(method, path, body):
        if method == "POST":
            if not (is_idempotent and body in placed):
                placed.append(body)
            return uuid.uuid4().hex
        return placed if path == "/orders" else uuid.uuid4().hex

    return application(handle)


def notes(saves_at_once=False):
    file = Path("notes.json")
    kept, saving = json.loads(file.read_text()) if file.exists() else {}, []

    def save():
        Path("next.json").write_text(json.dumps(kept))
        Path("next.json").replace(file)

    async def save_later():
        await asyncio.sleep(0.05)
        save()

    async def handle(method, path, body):
        if method == "PUT":
            kept[path] = body
            if saves_at_once:
                save()
            else:
                saving.append(asyncio.create_task(save_later()))
        return kept.get(path)

    return application(handle)


notes.durability = "process"


def shop(http):
    async def handle(method, path, body):
        return (await retried(http.post, "https://bank.test/orders", json=body, timeout=1)).json()

    return application(handle)
