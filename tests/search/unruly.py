"""Code under test that exits, dies, never ends or prints. Each culprit's line ends in `# NAME`."""

import asyncio
import ctypes
import logging
import os
import queue
import signal
import sys
import time

import restate


def exits():
    sys.exit(0)  # exits


def exits_at_once():
    print("last words")
    os._exit(0)  # exits_at_once


def interrupts():
    raise KeyboardInterrupt  # interrupts


def terminates():
    signal.raise_signal(signal.SIGTERM)  # terminates


def aborts():
    os.abort()  # aborts


def waits():
    queue.Queue().get()  # waits


def spins():
    while True: pass  # spins  # fmt: skip  # noqa: E701


def naps():
    while True: time.sleep(0.001)  # naps  # fmt: skip  # noqa: E701


def waits_again():
    while True:
        try:  # noqa: SIM105
            queue.Queue().get()  # waits_again
        except BaseException:
            pass


def stays_in_c():
    sum(range(10**15))  # stays_in_c


def raises():
    raise ValueError  # raises


def prints():
    print("by print")
    os.write(2, b"by descriptor\n")
    ctypes.CDLL(None).dprintf(1, b"by C\n")
    logging.getLogger("restate.server_context").error("by the SDK")


async def yields():
    while True:
        await asyncio.sleep(0)  # yields


async def dozes():
    while True:
        await asyncio.sleep(0.000_001)  # dozes


async def dozes_again():
    while True:
        try:  # noqa: SIM105
            await asyncio.sleep(0.001)  # dozes_again
        except BaseException:
            pass


def in_a_handler(deed, loses=None):
    chat = restate.VirtualObject("Chat")

    @chat.handler()
    async def append(ctx, message: str) -> None:
        if asyncio.iscoroutine(result := deed()):
            await result
        if message != loses:
            ctx.set("all", [*(await ctx.get("all") or []), message])

    @chat.handler(kind="shared")
    async def history(ctx) -> list:
        return await ctx.get("all") or []

    return chat


def at_import(deed):
    if asyncio.iscoroutine(result := deed()):
        asyncio.run(result)


def in_a_factory(deed):
    return lambda: at_import(deed)
