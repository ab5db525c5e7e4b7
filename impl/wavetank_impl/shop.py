"""A small Restate application that keeps the rules: the default of the `restate` scenarios.

An order is a workflow. It reserves stock, charges a bank, and waits for the warehouse. If a step
fails for good, it undoes those before it.
"""

import json
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import httpx
import msgspec
import restate
from restate import ObjectContext, ObjectSharedContext, TerminalError, WorkflowContext

BANK = "bank.test"

_FIRST_STOCK = 50
_PACKING_TIME = timedelta(minutes=1)

Item = Literal["tea", "jam", "oats", "rice"]


class Basket(msgspec.Struct):
    items: list[Item]
    cents: int


class Move(msgspec.Struct):
    to: str
    count: int


class Shop:
    """Each step is a method, so that a planted bug can replace one."""

    def __init__(self) -> None:
        stock, order = restate.VirtualObject("Stock"), restate.Workflow("Order")
        self.services = [stock, order]

        @stock.handler()
        async def take(ctx: ObjectContext, count: int) -> None:
            left = await self.level(ctx)
            if left < count:
                raise self.shortage(ctx.key())
            ctx.set("count", left - count)

        @stock.handler(ingress_private=True)
        async def put(ctx: ObjectContext, count: int) -> None:
            ctx.set("count", await self.level(ctx) + count)
            await self.note_delivery(ctx)

        @stock.handler()
        async def move(ctx: ObjectContext, wanted: Move) -> None:
            await take(ctx, wanted.count)
            await self.hand_over(ctx, wanted)

        @stock.handler(kind="shared")
        async def count(ctx: ObjectSharedContext) -> int:
            return await self.level(ctx)

        @order.main()
        async def run(ctx: WorkflowContext, basket: Basket) -> str:
            return await self.fulfil(ctx, basket)

        self.take, self.put = take, put

    async def level(self, ctx: ObjectContext | ObjectSharedContext) -> int:
        count = await ctx.get("count", type_hint=int)
        return _FIRST_STOCK if count is None else count

    def shortage(self, item: str) -> Exception:
        return TerminalError(f"there is too little of {item}")

    async def note_delivery(self, ctx: ObjectContext) -> None:
        ctx.set("delivered_at", await ctx.time())

    async def hand_over(self, ctx: ObjectContext, wanted: Move) -> None:
        """A send, since a call would wait for the other's lock while this one is held."""
        ctx.object_send(self.put, wanted.to, wanted.count)

    def distinct_items(self, basket: Basket) -> list[str]:
        return sorted(set(basket.items))

    async def fulfil(self, ctx: WorkflowContext, basket: Basket) -> str:
        taken = []
        payment = str(ctx.uuid())
        try:
            for item in self.distinct_items(basket):
                await ctx.object_call(self.take, item, 1)
                taken.append(item)
            await self.pay(ctx, payment, basket.cents)
            tracking_number = await self.wait_for_packing(ctx)
        except TerminalError:
            await ctx.run_typed("refund", tell_bank, path=f"refunds/{payment}", cents=basket.cents)
            for item in taken:
                ctx.object_send(self.put, item, 1)
            raise
        ctx.set("tracking_number", tracking_number)
        return tracking_number

    async def pay(self, ctx: WorkflowContext, payment: str, cents: int) -> None:
        await ctx.run_typed("charge", tell_bank, path=f"charges/{payment}", cents=cents)

    async def wait_for_packing(self, ctx: WorkflowContext) -> str:
        awakeable_id, packed = ctx.awakeable(type_hint=str)
        await self.print_slip(ctx, awakeable_id)
        first, result = await restate.select(packed=packed, late=ctx.sleep(_PACKING_TIME))
        if first == "late":
            raise TerminalError("the warehouse did not answer")
        return str(result)

    async def print_slip(self, ctx: WorkflowContext, awakeable_id: str) -> None:
        await ctx.run_typed("print slip", write_slip, awakeable_id=awakeable_id)


async def tell_bank(path: str, cents: int) -> None:
    async with httpx.AsyncClient() as client:
        response = await client.put(f"https://{BANK}/{path}", json={"cents": cents})
    response.raise_for_status()


def write_slip(awakeable_id: str) -> None:
    with Path("slips.txt").open("a") as slips:
        slips.write(f"{awakeable_id}\n")


def bank() -> Any:
    """It agrees to everything."""

    async def app(scope: dict[str, Any], receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": json.dumps({"ok": True}).encode()})

    return app
