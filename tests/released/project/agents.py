"""An agent whose journal holds an argument, an action, timers, inputs and outputs."""

import asyncio
import uuid

from wavetank_impl.sessions import Agent, Stream, durably

till = Agent("/tills/{shop}")


async def draw_receipt() -> str:
    return uuid.uuid4().hex


@till.method("/total")
async def total(shop: str, input: Stream[int]) -> Stream[str]:
    receipt = await durably("draw a receipt", draw_receipt, str)
    so_far = 0
    async for price in input:
        await asyncio.sleep(0.01)
        so_far += price
        yield f"{shop} {receipt} {so_far}"
