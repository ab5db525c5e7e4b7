"""Stream servers on ordinary storage, each in a correct form and in one that is not."""

import asyncio
import contextlib
import ctypes
import json
import os
import sqlite3
from pathlib import Path

import aiofiles
import aiosqlite
from fastapi import FastAPI, HTTPException, Request, Response
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from examples.sqlite_server import JSON, is_json, parse, producer_headers, producer_of

TABLE = "CREATE TABLE IF NOT EXISTS records (record TEXT)"
INSERT, SELECT = "INSERT INTO records VALUES (?)", "SELECT record FROM records ORDER BY rowid"


class OnAiosqlite:
    """A store keeps a list of records. Those of one `add` are stored together, or not at all."""

    async def open(self):
        self.db = await aiosqlite.connect("a.db")
        await self.db.execute(TABLE)

    async def add(self, records):
        await self.db.executemany(INSERT, [[json.dumps(each)] for each in records])
        await self.db.commit()

    async def all(self):
        async with self.db.execute(SELECT) as rows:
            return [json.loads(record) async for (record,) in rows]


class InThreads:
    path = "a.db"

    async def open(self):
        self.db = sqlite3.connect(self.path, check_same_thread=False)
        self.db.execute(TABLE)

    async def add(self, records):
        self.db.executemany(INSERT, [[json.dumps(each)] for each in records])
        await asyncio.to_thread(self.db.commit)

    async def all(self):
        return [json.loads(record) for (record,) in self.db.execute(SELECT)]


class OnSqlalchemy:
    async def open(self):
        self.engine = create_async_engine("sqlite+aiosqlite:///a.db")
        async with self.engine.begin() as db:
            await db.execute(text(TABLE))

    async def add(self, records):
        rows = [{"record": json.dumps(each)} for each in records]
        async with self.engine.begin() as db:
            await db.execute(text(INSERT.replace("?", ":record")), rows)

    async def all(self):
        async with self.engine.connect() as db:
            return [json.loads(record) for (record,) in await db.execute(text(SELECT))]


class InAFile:
    """It replaces the whole file each time."""

    async def open(self):
        self.is_synced = False

    async def add(self, records):
        content = json.dumps(await self.all() + records)
        async with aiofiles.open("next.json", "w") as file:
            await file.write(content)
            await file.flush()
            self.sync(file.fileno())
        self.is_synced = False
        Path("next.json").replace("all.json")
        self.sync_the_directory()

    async def all(self):
        if not self.is_synced:  # or a reader would see what a power loss can still take away
            self.sync_the_directory()
        with contextlib.suppress(FileNotFoundError):
            return json.loads(Path("all.json").read_text())
        return []

    def sync(self, descriptor):
        os.fsync(descriptor)

    def sync_the_directory(self):
        self.sync(descriptor := os.open(".", os.O_RDONLY))
        os.close(descriptor)
        self.is_synced = True


class NeverSyncs(InAFile):
    def sync(self, descriptor):
        pass


class InNativeCode(NeverSyncs):
    async def add(self, records):
        libc, content = ctypes.CDLL(None), json.dumps(await self.all() + records).encode()
        descriptor = libc.creat(b"all.json", 0o600)
        libc.write(descriptor, content, len(content))
        libc.close(descriptor)


PRODUCERS = {}


def server_on(store_type, is_split=False, remembers_producers=False, durability=None):
    def create():
        store, lock = store_type(), asyncio.Lock()

        @contextlib.asynccontextmanager
        async def lifespan(_):
            await store.open()
            yield

        app = FastAPI(lifespan=lifespan)

        async def load(name):
            records = [each for each in await store.all() if each["stream"] == name]
            if not records:
                raise HTTPException(404)
            messages = [message for each in records for message in each.get("messages", ())]
            producers = {each["by"][0]: each["by"][1:] for each in records if "by" in each}
            return messages, PRODUCERS.setdefault(name, {}) if remembers_producers else producers

        @app.put("/{name:path}")
        async def put(name: str, request: Request):
            if not is_json(request) or await request.body():
                raise HTTPException(400)
            async with lock:
                try:
                    (messages, _), status = await load(name), 200
                except HTTPException:
                    await store.add([{"stream": name}])
                    messages, status = [], 201
            return Response(b"", status, {"location": str(request.url)} | at(messages), JSON)

        @app.post("/{name:path}")
        async def post(name: str, request: Request):
            async with lock:
                messages, producers = await load(name)
                producer = producer_of(request)
                if not is_json(request):
                    raise HTTPException(409 if "content-type" in request.headers else 400)
                if not (new := parse(await request.body())):
                    raise HTTPException(400)
                records = [{"stream": name, "messages": new}]
                if not producer:
                    await store.add(records)
                    return Response(status_code=204, headers=at(messages + new))
                last = producers.get(producer[0], [producer[1], -1])
                if is_a_repeat(*producer[1:], *last):
                    return Response(status_code=204, headers=at(messages) | producer_headers(*last))
                records.append({"stream": name, "by": producer})
                for batch in [records[:1], records[1:]] if is_split else [records]:
                    await store.add(batch)
                producers[producer[0]] = producer[1:]
                return Response(headers=at(messages + new) | producer_headers(*producer[1:]))

        @app.get("/{name:path}")
        async def get(name: str, request: Request, offset: str = "-1"):
            async with lock:
                messages, _ = await load(name)
            is_valid = offset == "-1" or (
                offset.isascii() and offset.isdigit() and len(offset) == 6
            )
            if "live" in request.query_params or not is_valid:
                raise HTTPException(400)
            body = f"[{','.join(messages[max(0, int(offset)) :])}]"
            return Response(body, 200, at(messages) | {"stream-up-to-date": "true"}, JSON)

        return app

    if durability:
        create.durability = durability
    return create


def at(messages):
    return {"stream-next-offset": f"{len(messages):06}"}


def is_a_repeat(epoch, seq, last_epoch, last_seq):
    if epoch < last_epoch:
        raise HTTPException(403, headers={"producer-epoch": str(last_epoch)})
    if epoch > last_epoch and seq:
        raise HTTPException(400)
    if epoch == last_epoch and seq > last_seq + 1:
        gap = {"producer-expected-seq": str(last_seq + 1), "producer-received-seq": str(seq)}
        raise HTTPException(409, headers=gap)
    return epoch == last_epoch and seq <= last_seq


on_aiosqlite, split_on_aiosqlite = server_on(OnAiosqlite), server_on(OnAiosqlite, is_split=True)
in_threads, split_in_threads = server_on(InThreads), server_on(InThreads, is_split=True)
on_sqlalchemy, split_on_sqlalchemy = server_on(OnSqlalchemy), server_on(OnSqlalchemy, is_split=True)
in_a_file = server_on(InAFile, durability="power")
never_syncs = server_on(NeverSyncs, durability="power")
in_native_code = server_on(InNativeCode)
producers_in_a_module = server_on(InThreads, remembers_producers=True)
