"""Offload handlers whose archive is a table."""

import contextlib
import sqlite3

import restate

PAGE, HOT = 4, 8


def connect():
    db = sqlite3.connect("archive.db")
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("CREATE TABLE IF NOT EXISTS cold (key, number, text, PRIMARY KEY (key, number))")
    return contextlib.closing(db)


def on_sqlite(swallows_errors=False):
    chat = restate.VirtualObject("Chat")

    def write(key, first, texts):
        rows = [(key, number, text) for number, text in enumerate(texts, first)]
        try:
            with connect() as db, db:
                db.executemany("INSERT OR IGNORE INTO cold VALUES (?, ?, ?)", rows)
        except sqlite3.OperationalError:
            if not swallows_errors:
                raise

    def read(key, count):
        query = "SELECT text FROM cold WHERE key = ? AND number < ? ORDER BY number"
        with connect() as db:
            return [text for (text,) in db.execute(query, [key, count])]

    @chat.handler()
    async def append(ctx: restate.ObjectContext, message: str) -> None:
        cold, hot = await ctx.get("log") or (0, [])
        ctx.set("log", (cold, [*hot, message]))
        if len(hot) >= HOT:
            ctx.object_send(spill, ctx.key(), None)

    @chat.handler(kind="shared")
    async def spill(ctx: restate.ObjectSharedContext) -> None:
        cold, hot = await ctx.get("log")
        if len(hot) > HOT:
            await ctx.run_typed("write", write, key=ctx.key(), first=cold, texts=hot[:PAGE])
            ctx.object_send(trim, ctx.key(), cold)

    @chat.handler(ingress_private=True)
    async def trim(ctx: restate.ObjectContext, first: int) -> None:
        cold, hot = await ctx.get("log")
        if first == cold:
            ctx.set("log", (cold + PAGE, hot[PAGE:]))
            ctx.object_send(spill, ctx.key(), None)

    @chat.handler(kind="shared")
    async def history(ctx: restate.ObjectSharedContext) -> list[str]:
        cold, hot = await ctx.get("log") or (0, [])
        return await ctx.run_typed("read", read, key=ctx.key(), count=cold) + hot

    return chat


sound, swallowing = on_sqlite(), on_sqlite(swallows_errors=True)
