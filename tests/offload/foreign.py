"""Offload handlers that share no layout with ours. Each bug is a switch of a correct design."""

import gzip
import json
import os
import time
import uuid
from datetime import timedelta
from pathlib import Path

import pydantic
import restate

import wavetank


def paged(bug="", page=4, keep=6, pack=False, looks_first=False):
    """Ordinary files; a counter and a tail in separate keys; `history` reads the files itself."""
    chat = restate.VirtualObject("Thread")

    def path_of(key, first):
        return Path("cold", str(len(key)), key.encode().hex()[:40], f"{first}.page")

    def write(key, first, lines):
        if looks_first and path_of(key, first).exists():
            with path_of(key, first).open("rb") as file:
                os.fsync(file.fileno())
            return
        data = "\n".join(lines).encode()
        path_of(key, first).parent.mkdir(parents=True, exist_ok=True)
        staged = path_of(key, first) if bug == "in-place" else Path(f"{uuid.uuid4()}.tmp")
        staged.write_bytes(gzip.compress(data, mtime=0) if pack else data)
        staged.replace(path_of(key, first))

    def read(key, count):
        pages = (path_of(key, first).read_bytes() for first in range(0, count, page))
        return [m for p in pages for m in (gzip.decompress(p) if pack else p).decode().split("\n")]

    async def window(ctx):
        return await ctx.get("window") or {"cold": 0, "lines": []}

    @chat.handler()
    async def append(ctx: restate.ObjectContext, text: str) -> None:
        state = await window(ctx)
        state["lines"].append(text)
        is_due = len(state["lines"]) >= keep + page
        if is_due and bug == "inline":
            await ctx.run_typed(
                "w", write, key=ctx.key(), first=state["cold"], lines=state["lines"][:page]
            )
            state = {"cold": state["cold"] + page, "lines": state["lines"][page:]}
        if is_due and bug == "busy-flag":
            is_due = not await ctx.get("busy")
            ctx.set("busy", True)
        ctx.set("window", state)
        if is_due and bug != "never-sends":
            ctx.object_send(spill, ctx.key(), None)

    @chat.handler(kind="shared")
    async def spill(ctx: restate.ObjectSharedContext) -> None:
        state = await window(ctx)
        if len(state["lines"]) < keep + page:
            return
        first, lines = state["cold"], state["lines"][:page]
        if bug == "early-commit":
            ctx.object_send(drop, ctx.key(), first)
        if bug == "late-name":  # the position is read again, after the messages were
            await ctx.run_typed("think", lambda: None)
            first = (await window(ctx))["cold"]
        await ctx.run_typed("w", write, key=ctx.key(), first=first, lines=lines)
        if bug not in ("early-commit", "never-commits"):
            ctx.object_send(drop, ctx.key(), first)

    @chat.handler(ingress_private=True)
    async def drop(ctx: restate.ObjectContext, first: int) -> None:
        state = await window(ctx)
        if first == state["cold"] or bug == "blind-commit":
            state = {"cold": state["cold"] + page, "lines": state["lines"][page:]}
            ctx.set("window", state)
        ctx.clear("busy")
        if len(state["lines"]) >= keep + page:
            ctx.object_send(spill, ctx.key(), None)

    @chat.handler(kind="shared")
    async def history(ctx: restate.ObjectSharedContext) -> list[str]:
        state = await window(ctx)
        cold = await ctx.run_typed("r", read, key=ctx.key(), count=state["cold"])
        if bug == "reads-twice":  # both come from one snapshot, unless the reader is retried
            state = await window(ctx)
        return cold + state["lines"]

    return chat


sound, zipped, large = paged(), paged(pack=True), paged(page=128, keep=896)
looks_first = paged(looks_first=True)
early_commit, early_commit_zipped = paged("early-commit"), paged("early-commit", pack=True)
early_commit_large = paged("early-commit", page=128, keep=896)
blind_commit, late_name = paged("blind-commit"), paged("late-name")
reads_twice, inline = paged("reads-twice"), paged("inline")
busy_flag, in_place = paged("busy-flag"), paged("in-place")
never_sends = paged("never-sends")
never_commits = wavetank.Handlers(paged("never-commits"), offloads_by=30)


def uploading(objects, swallows=False):
    """Pages of 20 in an object store, and a `history` that returns the whole list."""
    chat = restate.VirtualObject("Chat")

    @chat.handler()
    async def append(ctx: restate.ObjectContext, message: str) -> None:
        pages, tail = await ctx.get("log") or (0, [])
        ctx.set("log", (pages, [*tail, message]))
        if len(tail) >= 39:
            ctx.object_send(upload, ctx.key(), None)

    @chat.handler(kind="shared")
    async def upload(ctx: restate.ObjectSharedContext) -> None:
        pages, tail = await ctx.get("log")

        async def put():
            try:
                await objects.put(f"{ctx.key()}/{pages}", json.dumps(tail[:20]).encode())
            except OSError:
                if not swallows:
                    raise

        if len(tail) >= 40:
            await ctx.run_typed("put", put)
            ctx.object_send(trim, ctx.key(), pages)

    @chat.handler(ingress_private=True)
    async def trim(ctx: restate.ObjectContext, page: int) -> None:
        pages, tail = await ctx.get("log")
        if page == pages:
            ctx.set("log", (pages + 1, tail[20:]))
            ctx.object_send(upload, ctx.key(), None)

    @chat.handler(kind="shared")
    async def history(ctx: restate.ObjectSharedContext) -> list[str]:
        pages, tail = await ctx.get("log") or (0, [])

        async def fetch():
            stored = [await objects.read(f"{ctx.key()}/{page}") for page in range(pages)]
            return [message for page in stored for message in json.loads(page)]

        return await ctx.run_typed("get", fetch) + tail

    return chat


def swallowing(objects):
    return uploading(objects, swallows=True)


refusing, raising, stamping = (restate.VirtualObject("Chat") for _ in range(3))


@refusing.handler("append")
async def _refuse(ctx: restate.ObjectContext, message: str) -> None:
    raise restate.TerminalError("no")


@raising.handler("append")
async def _raise(ctx: restate.ObjectContext, message: str) -> None:
    raise KeyError("author")


@stamping.handler("append")
async def _stamp(ctx: restate.ObjectContext, message: str) -> None:
    ctx.set("at", time.time())
    await ctx.sleep(timedelta(minutes=2))


async def _nothing(ctx: restate.ObjectSharedContext) -> list:
    return []


for each in refusing, raising, stamping:
    each.handler("history", "shared")(_nothing)


class Turn(pydantic.BaseModel):
    role: str
    content: str


def assistant(forgets=False):
    """Other names, a model for a message, and a record around the history."""
    session = restate.VirtualObject("Session")

    @session.handler()
    async def add_turn(ctx: restate.ObjectContext, turn: Turn) -> None:
        turns = [*(await ctx.get("turns") or []), turn.model_dump()]
        ctx.set("turns", turns[-20:] if forgets else turns)

    @session.handler(kind="shared")
    async def transcript(ctx: restate.ObjectSharedContext) -> dict:
        return {"turns": await ctx.get("turns") or []}

    return session


NAMES = {"append": "add_turn", "history": "transcript"}
MESSAGE = {"message": lambda text: Turn(role="user", content=text)}
REBUILD = {"rebuild": lambda answer: answer["turns"]}

undeclared = assistant()
names_alone = wavetank.Handlers(assistant(), **NAMES)
no_rebuild = wavetank.Handlers(assistant(), **NAMES, **MESSAGE)
declared = wavetank.Handlers(assistant(), **NAMES, **MESSAGE, **REBUILD, offloads_by=0)
forgetful = wavetank.Handlers(assistant(forgets=True), **NAMES, **MESSAGE, **REBUILD)
