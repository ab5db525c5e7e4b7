"""Handlers as other people might write them."""

import asyncio
import datetime
import json
import random
import secrets
import socket
import threading
import uuid
from pathlib import Path
from time import monotonic, time

import restate

import wavetank


def chat_that(extra):
    """A conversation in one state key, which calls `extra` on each append."""
    chat = restate.VirtualObject("Chat")

    @chat.handler()
    async def append(ctx, message: str) -> None:
        await extra(ctx)
        ctx.set("all", [*(await ctx.get("all") or []), message])

    @chat.handler(kind="shared")
    async def history(ctx) -> list:
        return await ctx.get("all") or []

    return chat


helper = restate.Service("Helper")


@helper.handler()
async def echo(ctx, value: int) -> int:
    return value


def ambient_values():
    with Path("calls").open("a") as file:
        file.write(".")
    values = time(), monotonic(), datetime.datetime.now(), random.random(), random.Random().random()
    return repr((*values, uuid.uuid4(), secrets.token_hex(4), Path("calls").stat().st_size))


async def _use_everything(ctx):
    async def in_a_thread():
        return await asyncio.to_thread(ambient_values)

    stamps = ctx.run_typed("sync", ambient_values), ctx.run_typed("async", in_a_thread)
    await restate.gather(*stamps)
    timer = ctx.sleep(datetime.timedelta(milliseconds=3))
    winner, _ = await restate.select(call=ctx.service_call(echo, 1), timer=timer)
    ctx.service_send(echo, 2, send_delay=datetime.timedelta(seconds=1))
    # A key shows in the trace, so any value that differs between two runs is noticed.
    seen = (
        [await each for each in stamps],
        winner,
        await ctx.time(),
        ctx.uuid(),
        ctx.random().random(),
    )
    ctx.set(str(seen), 1)


async def _opens_a_socket(ctx):
    socket.socket()


async def _connects(ctx):
    await asyncio.open_connection("127.0.0.1", 9)


async def _starts_a_thread(ctx):
    threading.Thread(target=print).start()


async def _blocks(ctx):
    while True:
        json.dumps(1)


everything = wavetank.Handlers([chat_that(_use_everything), helper], offloads_by=0)
opens_a_socket, connects = chat_that(_opens_a_socket), chat_that(_connects)
starts_a_thread, blocks = chat_that(_starts_a_thread), chat_that(_blocks)


def unsynced(files, segment_size):
    """It takes the file port, and never syncs."""
    chat = restate.VirtualObject("Chat")

    @chat.handler()
    async def append(ctx, message: str) -> None:
        count, recent = await ctx.get("log") or (0, [])
        if len(recent) == segment_size:

            async def write():
                await files.make_directories(ctx.key())
                file = await files.open(f"{ctx.key()}/{count:06}", truncate=True)
                await file.write(0, json.dumps(recent).encode())

            await ctx.run_typed("write", write)
            count, recent = count + len(recent), []
        ctx.set("log", (count, [*recent, message]))

    @chat.handler(kind="shared")
    async def history(ctx) -> dict:
        count, recent = await ctx.get("log") or (0, [])
        return {"archive": {"directory": ctx.key(), "messageCount": count}, "recent": recent}

    return chat


def not_streams():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 404})
        await send({"type": "http.response.body"})

    return app
