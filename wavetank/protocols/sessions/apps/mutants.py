"""Agents with one bug each."""

import asyncio
import uuid
from functools import partial
from typing import Any

from wavetank.protocols.planting import planting
from wavetank_impl.sessions import Agent, Stream, durably


def _agent_of(holder: Any) -> Agent:
    agent = Agent("/shop")
    agent.method("/checkout")(holder.checkout)
    return agent


mutant = planting("app", _agent_of)


@mutant("id-outside-durably", "replay-gives-same", "sessions/app")
class IdOutsideDurably:
    """An agent draws the id of a receipt outside `durably`."""

    @staticmethod
    async def checkout(orders: Stream[str]) -> Stream[str]:
        async for order in orders:
            yield f"{order} {uuid.uuid4()}"


@mutant("key-outside-durably", "actions-replay-alike", "sessions/app")
class KeyOutsideDurably:
    """An agent draws the idempotency key of a charge outside `durably`."""

    @staticmethod
    async def checkout(orders: Stream[str]) -> Stream[str]:
        async for order in orders:
            await durably("charge", partial(_charge, uuid.uuid4()))
            yield order


@mutant("queue-never-ends", "eventually-delivered", "sessions/app")
class QueueNeverEnds:
    """An agent moves its input through a queue, and puts no end in it."""

    @staticmethod
    async def checkout(orders: Stream[str]) -> Stream[str]:
        queue = asyncio.Queue[str]()
        async for order in orders:
            queue.put_nowait(order)
        while True:
            yield await queue.get()


async def _charge(key: uuid.UUID) -> None:
    """It stands for a call to a payment service."""
