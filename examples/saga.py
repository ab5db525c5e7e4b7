"""A saga on Restate: charge a card, then book a seat, and refund the charge if anything fails.

`Checkout` can lose its refund, and `RepairedCheckout` cannot. `test_saga.py` tells them apart.
"""

import json

import httpx
import restate

BANK = "https://bank.example"
SOLD_OUT = {"1A"}
FEW_TRIES = restate.RunOptions(max_attempts=3)

checkout = restate.Service("Checkout")
repaired = restate.Service("RepairedCheckout")


async def charge(payment: str) -> None:
    async with httpx.AsyncClient() as http:
        (await http.put(f"{BANK}/charges/{payment}")).raise_for_status()


def refund(payment: str) -> None:
    httpx.delete(f"{BANK}/charges/{payment}").raise_for_status()


async def book(seat: str) -> None:
    if seat in SOLD_OUT:
        raise restate.TerminalError("the seat is taken", 409)


@checkout.handler()
async def buy(ctx: restate.Context, seat: str) -> str:
    payment, is_charged = str(ctx.uuid()), False
    try:
        await ctx.run_typed("charge", charge, FEW_TRIES, payment=payment)
        is_charged = True  # too late: a charge whose answer is lost has still been made
        await ctx.run_typed("book", book, seat=seat)
    except restate.TerminalError:
        if is_charged:
            await ctx.run_typed("refund", refund, payment=payment)
        raise
    return "booked"


@repaired.handler(name="buy")
async def buy_and_always_refund(ctx: restate.Context, seat: str) -> str:
    payment = str(ctx.uuid())
    try:
        await ctx.run_typed("charge", charge, FEW_TRIES, payment=payment)
        await ctx.run_typed("book", book, seat=seat)
    except restate.TerminalError:
        await ctx.run_typed("refund", refund, payment=payment)  # harmless if nothing was charged
        raise
    return "booked"


app = restate.app([checkout, repaired])


def create_bank():
    """Stands in for the real bank. `PUT` or `DELETE` a charge, or `GET` their number."""
    charges = set()

    async def bank(scope, receive, send):
        if scope["type"] != "http":
            return
        if scope["method"] == "PUT":
            charges.add(scope["path"])
        elif scope["method"] == "DELETE":
            charges.discard(scope["path"])
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": json.dumps(len(charges)).encode()})

    return bank
