"""The shop, with one of the mistakes that Restate's users make."""

import time
from typing import Any

from restate import ObjectContext, WorkflowContext

from wavetank.protocols.planting import planting
from wavetank.protocols.restate.workload import with_bank
from wavetank_impl.shop import Basket, Move, Shop, tell_bank, write_slip

mutant = planting("handlers", lambda shop: _Hosts(with_bank(shop)))


class _Hosts(dict[str, Any]):
    """Unlike a plain dictionary, it can say which module it is from."""


@mutant("stores-the-clock", "replay-matches-journal", "restate/crashes", "Restate's tutorial")
class StoresTheClock(Shop):
    """The time of day goes into state without passing through the journal."""

    async def note_delivery(self, ctx: ObjectContext) -> None:
        ctx.set("delivered_at", time.time())


@mutant("walks-a-set", "replay-matches-journal", "restate/replays")
class WalksASet(Shop):
    """Calls are made in the order of a set, which differs from one process to the next."""

    def distinct_items(self, basket: Basket) -> list[str]:
        return list(set(basket.items))


@mutant("charges-outside-run", "effects-inside-run", "restate/replays")
class ChargesOutsideRun(Shop):
    """The bank is called from the handler itself."""

    async def pay(self, ctx: WorkflowContext, payment: str, cents: int) -> None:
        await tell_bank(f"charges/{payment}", cents)


@mutant("writes-outside-run", "effects-inside-run", "restate/replays")
class WritesOutsideRun(Shop):
    """A file is written from the handler itself."""

    async def print_slip(self, ctx: WorkflowContext, awakeable_id: str) -> None:
        write_slip(awakeable_id)


@mutant("refusal-not-terminal", "eventually-delivered", "restate/crashes")
class RefusalNotTerminal(Shop):
    """A call that can never succeed is refused with an ordinary exception, so it is retried."""

    def shortage(self, item: str) -> Exception:
        return ValueError(f"there is too little of {item}")


@mutant("calls-under-lock", "eventually-delivered", "restate/crashes")
class CallsUnderLock(Shop):
    """An object waits for another key of its own kind, which may be waiting for it."""

    async def hand_over(self, ctx: ObjectContext, wanted: Move) -> None:
        if wanted.to == ctx.key():
            await super().hand_over(ctx, wanted)
        else:
            await ctx.object_call(self.put, wanted.to, wanted.count)
