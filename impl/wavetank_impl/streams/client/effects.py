"""All that a client does to the outside. Inside an agent, a journal stands in for this."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from wavetank_impl.http import Transport

T = TypeVar("T")


class Effects:
    transport: Transport | None = None  # for clients that are given none
    is_replayed = False

    def run(self, label: str, action: Callable[[], Awaitable[T]], result_type: Any) -> Awaitable[T]:
        return action()

    def sleep(self, seconds: float) -> Awaitable[None]:
        return asyncio.sleep(seconds)

    async def now(self) -> float:
        return asyncio.get_running_loop().time()


current_effects: ContextVar[Effects] = ContextVar("current_effects", default=Effects())  # noqa: B039
