"""`sqlite3` and aiosqlite meet crashes and errors at their commits."""

import asyncio
import contextlib
import sqlite3

import aiosqlite
import pytest

from tests.storage.host import on_a_host
from wavetank.sim.blame import Unsupported


def database(**options):
    db = sqlite3.connect("a.db", **options)
    db.execute("CREATE TABLE IF NOT EXISTS t (n)")
    return db


def rows():
    with contextlib.closing(database(timeout=0)) as db:
        return [n for (n,) in db.execute("SELECT n FROM t")]


def by_method(db):
    for n in 1, 2:
        db.cursor().execute("INSERT INTO t VALUES (?)", [n])
        db.commit()


def by_with(db):
    for n in 1, 2:
        with db:
            db.executemany("INSERT INTO t VALUES (?)", iter([[n]]))


def by_statement(db):
    db.isolation_level = None
    for n, end in (1, "commit"), (2, "/* at last */ END TRANSACTION"):
        db.execute("BEGIN IMMEDIATE")
        db.execute("INSERT INTO t VALUES (?)", [n])
        db.execute(end)


def by_savepoint(db):
    for n in 1, 2:
        for text in "SAVEPOINT a", "SAVEPOINT b", f"INSERT INTO t VALUES ({n})", "RELEASE b":
            db.execute(text)
        db.execute("RELEASE SAVEPOINT a")


def by_autocommit(db):
    db.isolation_level = None
    db.execute("-- the first\nINSERT INTO t VALUES (1)")
    db.execute("WITH two AS (SELECT 2) INSERT INTO t SELECT * FROM two")


def by_autocommit_of_many(db):
    db.isolation_level = None
    assert db.executemany("INSERT INTO t VALUES (?)", [[1], [2]]).rowcount == 2


def by_script(db):
    db.executescript("INSERT INTO t VALUES (length(';')); BEGIN; INSERT INTO t VALUES (2); COMMIT")


async def by_aiosqlite(_):
    async with aiosqlite.connect("a.db") as db:
        for n in 1, 2:
            await db.execute("INSERT INTO t VALUES (?)", [n])
            await db.commit()


class Counting(sqlite3.Connection):
    commits = 0

    def commit(self):
        self.commits += 1
        super().commit()


def by_a_subclass(_):
    by_method(db := database(factory=Counting))
    assert db.commits == 2


every_way = pytest.mark.parametrize(
    "commit_twice",
    [
        *(by_method, by_with, by_statement, by_savepoint, by_autocommit, by_autocommit_of_many),
        *(by_script, by_aiosqlite, by_a_subclass),
    ],
)


async def without_the_schema_s_commit(host, commit_twice):
    rows()
    return await host.do(lambda: commit_twice(sqlite3.connect("a.db")))


@every_way
@pytest.mark.parametrize(
    ("site", "nth", "left"),
    [
        ("before commit", 1, []),
        ("commit", 1, [1]),
        ("before commit", 2, [1]),
        ("commit", 2, [1, 2]),
    ],
)
def test_a_crash_lands_before_and_after_each_commit(commit_twice, site, nth, left):
    async def test(host):
        assert await without_the_schema_s_commit(host, commit_twice) == "died"
        assert rows() == left

    extra = commit_twice is by_a_subclass  # its own CREATE TABLE
    on_a_host(test, ("server-crash", f"job: {site}", nth + extra, 1))


@every_way
def test_with_no_fault_each_way_commits_and_a_power_loss_takes_nothing(commit_twice):
    async def test(host):
        await without_the_schema_s_commit(host, commit_twice)
        host.lose_power()
        assert rows() == [1, 2]
        assert host.world.local.unfaulted() == []

    on_a_host(test)


@every_way
@pytest.mark.parametrize(("kind", "message"), [("eio", "disk I/O error"), ("enospc", "is full")])
def test_a_commit_can_fail_and_is_then_rolled_back(commit_twice, kind, message):
    async def test(host):
        with pytest.raises(sqlite3.OperationalError, match=message):
            await without_the_schema_s_commit(host, commit_twice)
        assert rows() == [1]

    on_a_host(test, (kind, "job: calling commit", 2 + (commit_twice is by_a_subclass)))


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_a_crash_rolls_back_and_frees_the_locks_of_connections_that_something_still_holds(mode):
    held = []

    def begin():
        db = database()
        db.execute(f"PRAGMA journal_mode = {mode}")
        by_method(db)
        held.extend([db, (reading := database().execute("SELECT * FROM t"))])
        reading.fetchone()
        db.execute("INSERT INTO t VALUES (3)")

    async def test(host):
        await host.do(begin)
        host.crash()
        await host.do(lambda: by_method(database(timeout=0)))
        assert rows() == [1, 2, 1, 2]

    on_a_host(test)


def test_a_connection_that_outlives_its_process_is_refused_and_raises_no_alarm():
    async def test(host):
        db = await host.do(database)
        host.crash()
        await host.do(lambda: by_method(db))

    with pytest.raises(Unsupported, match="uses a connection to SQLite that outlived a crash"):
        on_a_host(test)


def seconds_until_locked(prepare):
    async def job():
        holder, other = database(), database(timeout=30)
        prepare(other)
        holder.execute("INSERT INTO t VALUES (1)")
        began = asyncio.get_running_loop().time()
        with pytest.raises(sqlite3.OperationalError, match="database is locked"):
            other.execute("INSERT INTO t VALUES (2)")
        return round(asyncio.get_running_loop().time() - began)

    return on_a_host(lambda host: host.do(job))


def test_a_wait_for_a_lock_takes_simulated_time():
    assert seconds_until_locked(lambda db: None) == 30
    assert seconds_until_locked(lambda db: db.execute("PRAGMA busy_timeout = 90000")) == 90


def test_a_transaction_that_has_read_does_not_wait_to_write():
    assert seconds_until_locked(lambda db: db.executescript("BEGIN; SELECT * FROM t")) == 0


def test_a_thread_can_free_the_lock_for_which_the_event_loop_waits():
    async def job():
        holder, other = database(check_same_thread=False), database()
        holder.execute("INSERT INTO t VALUES (1)")
        committed = asyncio.get_running_loop().run_in_executor(None, holder.commit)
        with other:
            other.execute("INSERT INTO t VALUES (2)")
        await committed
        return rows()

    assert on_a_host(lambda host: host.do(job)) == [1, 2]


def test_the_clock_and_the_random_numbers_of_sql_follow_the_run():
    def ask():
        db = database()
        db.execute("CREATE TABLE u (n, at DEFAULT CURRENT_TIMESTAMP, day AS (date(at, '+1 day')))")
        db.execute("INSERT INTO u (n) VALUES (hex(randomblob(4)) || random())")
        return db.execute("SELECT strftime('%s', 'now'), at, day, n FROM u").fetchone()

    first, second = (on_a_host(lambda host: host.do(ask)) for _ in range(2))
    assert first == second
    assert first[:3] == ("1800000000", "2027-01-15 08:00:00", "2027-01-16")
