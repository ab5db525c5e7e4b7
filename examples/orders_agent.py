"""An agent that takes orders. Test it: wavetank run sessions --app examples/orders_agent.py:shop"""

import uuid
from dataclasses import dataclass

from wavetank_impl.sessions import Agent, Stream, durably

shop = Agent("/shops/{name}")


@dataclass
class Order:
    item: str
    cents: int


@dataclass
class Receipt:
    number: str
    total_cents: int


async def new_number() -> str:
    return uuid.uuid4().hex[:8]


@shop.method("/checkout")
async def checkout(orders: Stream[Order], credit_cents: int = 0) -> Stream[Receipt]:
    total = -credit_cents
    async for order in orders:
        total += order.cents
        number = await durably("draw a number", new_number, str)
        yield Receipt(number, total)
