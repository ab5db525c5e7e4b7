"""The faults of one connection to SQLite, and its waits for locks.

What SQLite has committed is trusted to be durable, and what it has not to be gone after a crash.
So a crash matters only just before and just after a commit.
"""

from __future__ import annotations

import asyncio
import contextlib
import sqlite3
import weakref
from collections.abc import Callable
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TypeVar

from wavetank.sim.blocking import block_on
from wavetank.sim.faults import EIO, ENOSPC, SLOW_STORAGE, Fault
from wavetank.sim.local import sql
from wavetank.sim.loop import current_loop
from wavetank.sim.stand_ins import in_a_run
from wavetank.sim.watchdog import refuse

if TYPE_CHECKING:
    from wavetank.sim.local.sqlite import Connection
    from wavetank.sim.world import World

T = TypeVar("T")

_COMMIT = (SLOW_STORAGE, EIO, ENOSPC)
_ERRORS = {
    EIO.name: ("SQLITE_IOERR_WRITE", "disk I/O error"),
    ENOSPC.name: ("SQLITE_FULL", "database or disk is full"),
}
# SQLite's own pauses between two tries for a lock. The last one repeats.
_PAUSES_MS = (1, 2, 5, 10, 15, 20, 25, 25, 25, 50, 50, 100)


class Transactions:
    """Follows the transactions of one connection."""

    def __init__(self, world: World, connection: Connection, patience_ms: int) -> None:
        self.cursors: weakref.WeakSet[sqlite3.Cursor] = weakref.WeakSet()
        self._world = world
        # Weak, so that a connection which the code drops is closed at once, as it really is.
        self._reference = weakref.ref(connection)
        self._patience_ms = patience_ms
        self.is_abandoned = False
        self._tables: dict[str, None] = {}  # that the open transaction has changed, in order
        self._has_read = False
        self._opening_savepoint = ""
        self._path = self._note_file(connection)

    @property
    def _connection(self) -> Connection:
        connection = self._reference()
        assert connection is not None
        return connection

    def run(self, statement: sql.Statement, action: Callable[[], T]) -> T:
        self.check_alive()
        if not self._connection.in_transaction:
            self._tables, self._has_read = {}, False
            self._opening_savepoint = statement.words[-1] if statement.verb == "SAVEPOINT" else ""
        if self.commits(statement):
            return self._commit(statement, action)
        if statement.words[:2] == ("PRAGMA", "BUSY_TIMEOUT") and statement.words[-1].isdigit():
            self._patience_ms = int(statement.words[-1])
        result = self._once_unlocked(action, self._waits_for_locks(statement))
        self._has_read |= statement.verb in ("SELECT", "WITH") and "FROM" in statement.words
        if statement.is_write:
            self._tables[statement.table] = None
        if statement.verb == "PRAGMA":
            self._keep_real_waits_off(statement)
        return result

    def check_alive(self) -> None:
        if self.is_abandoned:
            _refuse_the_dead()

    def commits(self, statement: sql.Statement) -> bool:
        """Whether this statement would make changes durable."""
        connection = self._connection
        if not self._path:
            return False
        if not connection.in_transaction:
            begins_one = connection.begins_transactions and statement.verb in sql.CHANGES_ROWS
            return statement.is_write and not begins_one
        if statement.verb == "RELEASE":
            return bool(self._tables) and statement.words[-1] == self._opening_savepoint
        return bool(self._tables) and statement.verb in ("COMMIT", "END")

    def abandon(self) -> None:
        """Closes it as the death of its process does: its transaction and its locks are gone."""
        self.is_abandoned = True
        connection = self._reference()
        if connection is None:
            return
        with contextlib.suppress(sqlite3.ProgrammingError):  # it is closed already
            for cursor in list(self.cursors):  # one that has rows left holds a lock
                sqlite3.Cursor.close(cursor)
            sqlite3.Connection.close(connection)

    def _commit(self, statement: sql.Statement, action: Callable[[], T]) -> T:
        tables = [statement.table] if statement.is_write else self._tables
        what = f"to {', '.join(filter(None, tables)) or Path(self._path).name}"
        local = self._world.local
        local.note_database(self._path, writes=True)
        if set(tables) != {sql.SCHEMA}:  # which code makes sure of at each start, and harmlessly
            local.on_commit(what)
        result = local.call(
            "commit", what, partial(self._once_unlocked, action), _COMMIT, self._fail
        )
        self._tables, self._has_read = {}, False
        return result

    def _fail(self, fault: Fault) -> NoReturn:
        """Rolls back and raises, as SQLite does when a commit fails."""
        sqlite3.Connection.rollback(self._connection)
        name, message = _ERRORS[fault.kind]
        error = sqlite3.OperationalError(message)
        error.sqlite_errorname, error.sqlite_errorcode = name, getattr(sqlite3, name)
        raise error

    def _waits_for_locks(self, statement: sql.Statement) -> bool:
        """Whether SQLite would wait. A transaction that has read does not, lest it deadlock."""
        return not (statement.is_write and self._has_read and not self._tables)

    def _once_unlocked(self, action: Callable[[], T], waits: bool = True) -> T:
        left_ms = self._patience_ms if waits else 0
        pauses = chain(_PAUSES_MS, repeat(_PAUSES_MS[-1]))
        while True:
            try:
                return action()
            except sqlite3.OperationalError as error:
                if getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_BUSY or left_ms <= 0:
                    raise
            pause_ms = min(next(pauses), left_ms)
            left_ms -= pause_ms
            block_on(asyncio.sleep(pause_ms / 1000))

    def _keep_real_waits_off(self, pragma: sql.Statement) -> None:
        if "BUSY_TIMEOUT" in pragma.words:
            sqlite3.Cursor(self._connection).execute("PRAGMA busy_timeout = 0").close()

    def _note_file(self, connection: Connection) -> str:
        """Returns its path, or nothing for a database in memory."""
        cursor = sqlite3.Cursor(connection)
        path: str = cursor.execute("PRAGMA database_list").fetchall()[0][2]
        if path:
            self._world.local.note_database(path, writes=False)
            # The real disk never loses power, and its fsync would cost more than the whole run.
            with contextlib.suppress(sqlite3.DatabaseError):
                cursor.execute("PRAGMA synchronous = OFF")
        return path


def _refuse_in_a_run(world: World) -> NoReturn:
    current_loop()  # raises, if the caller is the life that opened it
    refuse(world, "uses a connection to SQLite that outlived a crash or a run, as no real one can")


# Outside a run, SQLite itself says that the connection is closed.
_refuse_the_dead = in_a_run(lambda: None, _refuse_in_a_run)
