"""Small applications as strangers write them. Those under `Sound` must never be accused."""

import asyncio
import contextlib
import datetime
import logging
import random
import sqlite3
import tempfile
import time
import uuid
from datetime import timedelta
from pathlib import Path
from typing import TypedDict

import httpx
import restate
from pydantic import BaseModel, Field
from restate import TerminalError
from starlette.applications import Starlette
from starlette.routing import Mount


def service(*handlers, kind=restate.Service, name="App", **options):
    made = kind(name, **options)
    for handler in handlers:
        made.handler()(handler)
    return made


def keyed(*handlers):
    return service(*handlers, kind=restate.VirtualObject)


async def ping(ctx):
    return await ctx.run("ping", lambda: "pong")


async def nap(ctx):
    await ctx.sleep(timedelta(seconds=1))


# Broken


async def branch(ctx):
    if random.random() < 0.5:
        ctx.set("heads", True)
    await nap(ctx)


async def by_weekday(ctx):
    ctx.set("day", datetime.date.today().isoformat())


async def fresh_id(ctx):
    await ctx.run(f"save {uuid.uuid4().hex[:4]}", lambda: None)


async def two_letters(ctx):
    for letter in {"left", "right"}:
        ctx.set(letter, 1)


async def impatient(ctx):
    timer = ctx.sleep(timedelta(hours=1))
    if random.random() < 0.5:
        await timer
    await ping(ctx)


async def posts(ctx):
    httpx.post("https://mail.test/send", json={})
    await nap(ctx)


async def posts_in_a_run(ctx):
    await ctx.run("send", lambda: httpx.post("https://mail.test/send").json()["id"])


async def replaces(ctx):
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as file:
        Path(file.name).replace("latest.json")
    await nap(ctx)


expiring, self_calling = restate.VirtualObject("App"), restate.VirtualObject("App")


@expiring.handler()
async def remind(ctx):
    ctx.object_send(expire, ctx.key(), None, send_delay=timedelta(days=30))


@expiring.handler(ingress_private=True)
async def expire(ctx, _: None):
    return object().missing


@self_calling.handler()
async def again(ctx, depth: int):
    if depth > 0:
        await ctx.object_call(again, ctx.key(), 0)


async def commits(ctx):
    with contextlib.closing(sqlite3.connect("a.db")) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS visits (at)")
        db.execute("INSERT INTO visits VALUES (1)")
    await ctx.sleep(timedelta(seconds=1))


async def hangs(ctx):
    await asyncio.Event().wait()


branching, dated, named_at_random = keyed(branch), keyed(by_weekday), service(fresh_id)
set_order, sometimes_waiting = keyed(two_letters), service(impatient)
posting, replacing, committing = service(posts), service(replaces), service(commits)
hanging = service(hangs, ping)
writing_when_shared = restate.VirtualObject("App")


@writing_when_shared.handler(kind="shared")
async def touch(ctx):
    ctx.set("seen", True)


# Untested


class Login(BaseModel):
    password: str


async def login(ctx, form: Login):
    if form.password != "hunter2":
        raise TerminalError("wrong password")
    return await ping(ctx)


async def loose(ctx, order: dict):
    return await ctx.run("save", lambda: order["sku"])


async def calls_away(ctx):
    await ctx.generic_call("Billing", "charge", b"")


picky, untyped, partial = service(login, ping), service(loose, ping), service(calls_away, ping)
mailing = service(posts_in_a_run)


def mail():
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b'{"id": 7}'})

    return app


with_mail = {"restate": mailing, "mail.test": mail}


# Sound

everything, patient = restate.Service("App"), restate.VirtualObject("Patient")


class Trip(TypedDict):
    start_date: str
    seats: int


class Approval(BaseModel):
    callback: str
    stars: int = Field(ge=1, le=5)


async def flaky(ctx):
    if random.random() < 0.7:
        raise ConnectionError(f"{object()} is busy")
    return await ping(ctx)


async def polls(ctx):
    while True:
        await nap(ctx)
        await ping(ctx)


async def logs(ctx):
    logger = logging.Logger("own")
    logger.addHandler(handler := logging.FileHandler("app.log", delay=True))
    logger.warning("an attempt begins")
    handler.close()
    with tempfile.TemporaryFile() as one, tempfile.NamedTemporaryFile() as other:
        one.write(b"scratch")
        other.write(b"scratch")
    await nap(ctx)
    Path("last.txt").write_text("after the last step, where a run would repeat it too")


async def delays(ctx):
    ctx.service_send(
        book, {"start_date": "2027-01-01", "seats": 1}, timedelta(seconds=time.time() % 9 + 1)
    )
    await nap(ctx)
    return uuid.uuid4().hex


@everything.handler()
async def book(ctx, trip: Trip):
    return datetime.date.fromisoformat(trip["start_date"]).year * trip["seats"]


async def asks(ctx):
    _, answer = ctx.awakeable(type_hint=int)
    return await answer + 1


async def approve(ctx, approval: Approval):
    ctx.resolve_awakeable(approval.callback, approval.stars)


async def stop(ctx, invocation: str):
    ctx.cancel_invocation(invocation)


@patient.handler()
async def gives_up(ctx, depth: int):
    """It would be a deadlock, but for the timer."""
    if depth > 0:
        call = ctx.object_call(gives_up, ctx.key(), 0)
        await restate.select(call=call, timer=ctx.sleep(timedelta(days=3)))


async def rolls_back(ctx):
    await ping(ctx)
    raise TerminalError("sold out")


async def secret(ctx):
    pass


async def spins(ctx):
    while True:
        await ctx.sleep(timedelta(milliseconds=1))


async def spins_later(ctx):
    await ctx.sleep(timedelta(days=20))
    await spins(ctx)


spinning, spinning_later = service(spins), service(spins_later)

pool = {}


@contextlib.asynccontextmanager
async def lifespan(app):
    pool["year"] = 2027
    yield


async def age(ctx, trip: Trip):
    return pool["year"] - datetime.date.fromisoformat(trip["start_date"]).year


mounted = Starlette(
    routes=[Mount("/restate/v1", restate.app([service(age, nap)]))], lifespan=lifespan
)
mounted_with_mail = {"restate": mounted, "mail.test": mail}

forgotten = restate.Workflow("Forgotten")


@forgotten.main()
async def waits(ctx):
    return await ctx.promise("never").value()


impatient_policy = restate.InvocationRetryPolicy(max_attempts=2, on_max_attempts="pause")
for each in logs, delays, asks, approve, stop, rolls_back:
    everything.handler()(each)
everything.handler(ingress_private=True)(secret)
sound = restate.app(
    [
        everything,
        forgotten,
        service(flaky, name="Flaky", invocation_retry_policy=impatient_policy),
        service(polls, name="Poller"),
        patient,
    ]
)
