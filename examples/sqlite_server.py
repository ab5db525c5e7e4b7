"""A small Durable Streams server on FastAPI and SQLite, with one bug: a commit too many.

wavetank gate --server examples/sqlite_server.py:app
"""

import contextlib
import json
import sqlite3

from fastapi import FastAPI, HTTPException, Request, Response

JSON = "application/json"
SCHEMA = """
CREATE TABLE IF NOT EXISTS streams (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS messages (stream TEXT, number INTEGER, body TEXT,
    PRIMARY KEY (stream, number));
CREATE TABLE IF NOT EXISTS producers (stream TEXT, id TEXT, epoch INTEGER, seq INTEGER,
    PRIMARY KEY (stream, id));
"""


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI):
    with contextlib.closing(sqlite3.connect("streams.db")) as app.state.db:
        app.state.db.executescript(SCHEMA)
        yield


app = FastAPI(lifespan=lifespan)
app.has = ["json", "producer"]


@app.put("/{name:path}")
async def create(name: str, request: Request) -> Response:
    db = request.app.state.db
    if not is_json(request):
        raise HTTPException(415, "only JSON streams are served")
    messages = parse(body) if (body := await request.body()) else []
    with db:
        is_new = db.execute("INSERT OR IGNORE INTO streams VALUES (?)", [name]).rowcount
        if is_new:
            store(db, name, messages)
    headers = {"Location": str(request.url), **position(db, name)}
    return Response(status_code=201 if is_new else 200, headers=headers, media_type=JSON)


@app.post("/{name:path}")
async def append(name: str, request: Request) -> Response:
    db, body = request.app.state.db, await request.body()
    check_exists(db, name)
    producer = producer_of(request)
    if not is_json(request):
        raise HTTPException(409 if "content-type" in request.headers else 400, "not JSON")
    if not (messages := parse(body)):
        raise HTTPException(400, "nothing to append")
    if producer and (last := check_producer(db, name, *producer)):
        return Response(status_code=204, headers=position(db, name) | producer_headers(*last))
    with db:
        store(db, name, messages)
        db.commit()
        if producer:
            db.execute("INSERT OR REPLACE INTO producers VALUES (?, ?, ?, ?)", [name, *producer])
    if producer:
        return Response(headers=position(db, name) | producer_headers(*producer[1:]))
    return Response(status_code=204, headers=position(db, name))


@app.get("/{name:path}")
async def read(name: str, request: Request, offset: str = "-1") -> Response:
    db = request.app.state.db
    check_exists(db, name)
    is_valid = offset == "-1" or (is_number(offset) and len(offset) == 12)
    if "live" in request.query_params or not is_valid:
        raise HTTPException(400, "only catch-up reads from an offset are served")
    query = "SELECT body FROM messages WHERE stream = ? AND number > ? ORDER BY number"
    bodies = [body for (body,) in db.execute(query, [name, int(offset)])]
    headers = position(db, name) | {"Stream-Up-To-Date": "true"}
    return Response(f"[{','.join(bodies)}]", headers=headers, media_type=JSON)


def is_json(request: Request) -> bool:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower() == JSON


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 16 and int(text) < 2**53


def parse(body: bytes) -> list[str]:
    """An array is a batch of messages."""
    try:
        value = json.loads(body.decode())
        batch = value if isinstance(value, list) else [value]
        return [json.dumps(each, allow_nan=False) for each in batch]
    except ValueError:
        raise HTTPException(400, "the body is not JSON") from None


def check_exists(db: sqlite3.Connection, name: str) -> None:
    if not db.execute("SELECT 1 FROM streams WHERE name = ?", [name]).fetchone():
        raise HTTPException(404, "no such stream")


def count(db: sqlite3.Connection, name: str) -> int:
    return db.execute("SELECT count(*) FROM messages WHERE stream = ?", [name]).fetchone()[0]


def position(db: sqlite3.Connection, name: str) -> dict[str, str]:
    return {"Stream-Next-Offset": f"{count(db, name):012}"}


def store(db: sqlite3.Connection, name: str, messages: list[str]) -> None:
    numbered = enumerate(messages, count(db, name) + 1)
    db.executemany("INSERT INTO messages VALUES (?, ?, ?)", [(name, *each) for each in numbered])


def producer_of(request: Request) -> tuple[str, int, int] | None:
    id_, epoch, seq = (request.headers.get(f"producer-{part}") for part in ("id", "epoch", "seq"))
    if id_ is None and epoch is None and seq is None:
        return None
    if not (id_ and is_number(epoch or "") and is_number(seq or "")):
        raise HTTPException(400, "a producer needs an id, an epoch and a sequence number")
    return id_, int(epoch), int(seq)


def check_producer(
    db: sqlite3.Connection, name: str, id_: str, epoch: int, seq: int
) -> tuple[int, int] | None:
    """Returns the producer's last epoch and sequence number if this append is stored already."""
    query = "SELECT epoch, seq FROM producers WHERE stream = ? AND id = ?"
    last_epoch, last_seq = db.execute(query, [name, id_]).fetchone() or (epoch, -1)
    if epoch < last_epoch:
        raise HTTPException(403, "a newer epoch has begun", {"Producer-Epoch": str(last_epoch)})
    if epoch > last_epoch:
        if seq:
            raise HTTPException(400, "a new epoch starts at 0")
        return None
    if seq > last_seq + 1:
        gap = {"Producer-Expected-Seq": str(last_seq + 1), "Producer-Received-Seq": str(seq)}
        raise HTTPException(409, "an append is missing", gap)
    return (last_epoch, last_seq) if seq <= last_seq else None


def producer_headers(epoch: int, seq: int) -> dict[str, str]:
    return {"Producer-Epoch": str(epoch), "Producer-Seq": str(seq)}
