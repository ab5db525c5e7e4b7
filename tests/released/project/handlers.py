"""Handlers on ordinary files, with a bug: `archive` makes two writes, and a reader can see one."""

import hashlib
import json
import uuid
from pathlib import Path

import restate


def directory(key: str) -> str:
    return f"pages/{hashlib.sha256(key.encode()).hexdigest()}"


def write_page(folder: str, first: int, messages: list[str]) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    staged = Path(f"pages/{uuid.uuid4()}.tmp")
    staged.write_text(json.dumps(messages))
    staged.replace(f"{folder}/{first:09}.json")


def build(page_size: int, hot: int) -> restate.VirtualObject:
    chat = restate.VirtualObject("Chat")

    @chat.handler()
    async def append(ctx: restate.ObjectContext, message: str) -> None:
        recent = [*(await ctx.get("recent") or []), message]
        ctx.set("recent", recent)
        if len(recent) > hot:
            ctx.object_send(archive, key=ctx.key(), arg=None)

    @chat.handler()
    async def archive(ctx: restate.ObjectContext) -> None:
        recent, archived = await ctx.get("recent") or [], await ctx.get("archived") or 0
        if len(recent) > hot:
            page = {"first": archived, "messages": recent[:page_size]}
            await ctx.run_typed("write page", write_page, folder=directory(ctx.key()), **page)
            ctx.set("recent", recent[page_size:])
            ctx.set("archived", archived + page_size)

    @chat.handler(kind="shared")
    async def history(ctx: restate.ObjectSharedContext) -> dict:
        recent, archived = await ctx.get("recent") or [], await ctx.get("archived") or 0
        cold = {"directory": directory(ctx.key()), "messageCount": archived}
        return {"archive": cold if archived else None, "recent": recent}

    return chat


small = build(page_size=2, hot=4)
large = build(page_size=20, hot=100)  # more than a run appends, so the run is prefilled
