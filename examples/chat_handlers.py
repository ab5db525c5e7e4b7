"""Handlers as a user might write them, with their own state keys, sizes and ordinary files.

wavetank gate --handlers examples/chat_handlers.py:chat
"""

import hashlib
import json
import os
import uuid
from pathlib import Path

import restate

PAGE = 5
HOT = 10

chat = restate.VirtualObject("Chat")


def directory(key: str) -> str:
    return f"pages/{hashlib.sha256(key.encode()).hexdigest()}"


async def load(ctx) -> dict:
    # One key, so that a reader never sees half of an update.
    return await ctx.get("log") or {"archived": 0, "recent": []}


def write_page(folder: str, first: int, messages: list[str]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    page = Path(f"{folder}/{first:09}.json")
    if not page.exists():  # in a burst, many appends ask for it before its commit gets the lock
        staged = Path(f"pages/{uuid.uuid4()}.tmp")
        staged.write_text(json.dumps(messages))
        sync(staged)
        staged.replace(page)
    # A power loss takes away a name until the directory that holds it is synced.
    for each in folder, "pages", ".":
        sync(each)


def sync(path: str | Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@chat.handler()
async def append(ctx: restate.ObjectContext, message: str) -> None:
    log = await load(ctx)
    log["recent"].append(message)
    ctx.set("log", log)
    if len(log["recent"]) > HOT:
        ctx.object_send(archive, key=ctx.key(), arg=None)


# Shared, so that no append waits for the disk behind the object's lock.
@chat.handler(kind="shared")
async def archive(ctx: restate.ObjectSharedContext) -> None:
    log = await load(ctx)
    if len(log["recent"]) > HOT:
        page = {"first": log["archived"], "messages": log["recent"][:PAGE]}
        await ctx.run_typed("write page", write_page, folder=directory(ctx.key()), **page)
        ctx.object_send(commit, key=ctx.key(), arg=log["archived"])


@chat.handler(ingress_private=True)
async def commit(ctx: restate.ObjectContext, first: int) -> None:
    log = await load(ctx)
    if first == log["archived"]:  # or else another commit has dropped this page already
        log = {"archived": first + PAGE, "recent": log["recent"][PAGE:]}
        ctx.set("log", log)
    if len(log["recent"]) > HOT:
        ctx.object_send(archive, key=ctx.key(), arg=None)


@chat.handler(kind="shared")
async def history(ctx: restate.ObjectSharedContext) -> dict:
    log = await load(ctx)
    cold = {"directory": directory(ctx.key()), "messageCount": log["archived"]}
    return {"archive": cold if log["archived"] else None, "recent": log["recent"]}
