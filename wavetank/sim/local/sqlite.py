"""`sqlite3` in a run: the real library, with faults at each commit and simulated waits for locks.

What SQLite has committed is trusted to be durable, and what it has not to be gone after a crash.
So a crash matters only just before and just after a commit.
"""

from __future__ import annotations

import asyncio
import contextlib
import sqlite3
import weakref
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeVar

from wavetank.sim.blocking import block_on
from wavetank.sim.faults import EIO, ENOSPC, SLOW_STORAGE, Fault
from wavetank.sim.local import sql, sql_functions
from wavetank.sim.loop import Fenced, current_loop

if TYPE_CHECKING:
    from wavetank.sim.world import World

T = TypeVar("T")

_COMMIT = (SLOW_STORAGE, EIO, ENOSPC)
_ERRORS = {
    EIO.name: ("SQLITE_IOERR_WRITE", "disk I/O error"),
    ENOSPC.name: ("SQLITE_FULL", "database or disk is full"),
}
# SQLite's own pauses between two tries for a lock. The last one repeats.
_PAUSES_MS = (1, 2, 5, 10, 15, 20, 25, 25, 25, 50, 50, 100)
_PARAMETERS = ("timeout", "detect_types", "isolation_level", "check_same_thread", "factory")
_PARAMETERS_AFTER = ("cached_statements", "uri")


def connect(
    world: World, real: Callable[..., Any], database: Any, *arguments: Any, **options: Any
) -> Any:
    if world.local.root is None:
        return real(database, *arguments, **options)
    current_loop()  # a dead life opens nothing
    options.update(zip((*_PARAMETERS, *_PARAMETERS_AFTER), arguments, strict=False))
    patience_ms = round(1000 * options.pop("timeout", 5.0))
    kind = _with_faults(options.pop("factory", sqlite3.Connection), Connection)
    # A real wait would stop the run, and with it whoever holds the lock.
    connection = real(database, timeout=0, factory=kind, **options)
    connection.wavetank_transactions = transactions = _Transactions(world, connection, patience_ms)
    world.local.handles.close_on_exit(transactions.abandon)
    sql_functions.follow_the_run(connection)
    return connection


@cache
def _with_faults(kind: type, ours: type) -> type:
    """A user's own subclass keeps its methods, and their `super()` calls come to ours."""
    if issubclass(ours, kind):
        return ours
    return kind if issubclass(kind, ours) else type(kind.__name__, (kind, ours), {})


class _Transactions:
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
        if self.is_abandoned:
            raise Fenced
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
        """As the death of its process does: the open transaction is gone, and so are its locks."""
        self.is_abandoned = True
        if (connection := self._reference()) is None:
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
        """SQLite rolls the transaction back by itself."""
        sqlite3.Connection.rollback(self._connection)
        name, message = _ERRORS[fault.kind]
        error = sqlite3.OperationalError(message)
        error.sqlite_errorname, error.sqlite_errorcode = name, getattr(sqlite3, name)
        raise error

    def _waits_for_locks(self, statement: sql.Statement) -> bool:
        """A transaction that has read does not wait to write, since that could be a deadlock."""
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


class Cursor(sqlite3.Cursor):
    _rows_changed: int | None = None  # by an `executemany` that was run one by one

    @property
    def rowcount(self) -> int:
        return super().rowcount if self._rows_changed is None else self._rows_changed

    def execute(self, text: str, parameters: Any = (), /) -> Self:
        self._rows_changed = None
        return self._run(text, partial(sqlite3.Cursor.execute, self, text, parameters))

    def executemany(self, text: str, rows: Iterable[Any], /) -> Self:
        self._rows_changed = None
        rows, transactions = list(rows), _transactions_of(self.connection)
        if not (transactions and transactions.commits(sql.parse(text))):
            return self._run(text, partial(sqlite3.Cursor.executemany, self, text, rows))
        changed = 0
        for row in rows:  # outside a transaction, each is a commit of its own
            self._run(text, partial(sqlite3.Cursor.executemany, self, text, [row]))
            changed += super().rowcount
        self._rows_changed = changed
        return self

    def executescript(self, script: str, /) -> Self:
        connection: Any = self.connection
        level = connection.isolation_level if connection.begins_transactions else None
        if connection.has_legacy_transactions:
            Connection.commit(connection)
            connection.isolation_level = None  # a script begins no transaction unless it says so
        try:
            for text in sql.statements_in(script):
                Cursor.execute(self, text).fetchall()
        finally:
            if level is not None:
                connection.isolation_level = level
        return self

    def _run(self, text: str, action: Callable[[], object]) -> Self:
        if (transactions := _transactions_of(self.connection)) and isinstance(text, str):
            transactions.cursors.add(self)
            transactions.run(sql.parse(text), action)
        else:
            action()
        return self


class Connection(sqlite3.Connection):
    """Its shortcuts are written out, since the real ones do not call a subclass's methods."""

    @property
    def has_legacy_transactions(self) -> bool:
        return not isinstance(getattr(self, "autocommit", None), bool)  # new in Python 3.12

    @property
    def begins_transactions(self) -> bool:
        return self.has_legacy_transactions and self.isolation_level is not None

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        _check_alive(self)
        return super().cursor(
            _with_faults(factory, Cursor) if isinstance(factory, type) else factory
        )

    def execute(self, text: str, parameters: Any = (), /) -> Any:
        return Connection.cursor(self).execute(text, parameters)

    def executemany(self, text: str, rows: Iterable[Any], /) -> Any:
        return Connection.cursor(self).executemany(text, rows)

    def executescript(self, script: str, /) -> Any:
        return Connection.cursor(self).executescript(script)

    def commit(self) -> None:
        if transactions := _transactions_of(self):
            transactions.run(sql.parse("COMMIT"), super().commit)
        else:
            super().commit()

    def rollback(self) -> None:
        _check_alive(self)
        super().rollback()

    def __exit__(self, kind: object, *_: object) -> Literal[False]:
        if kind is not None:
            Connection.rollback(self)
            return False
        try:
            Connection.commit(self)
        except sqlite3.Error:
            Connection.rollback(self)
            raise
        return False


def _transactions_of(connection: sqlite3.Connection) -> _Transactions | None:
    """None while the `__init__` of a user's subclass runs."""
    return getattr(connection, "wavetank_transactions", None)


def _check_alive(connection: sqlite3.Connection) -> None:
    if (transactions := _transactions_of(connection)) and transactions.is_abandoned:
        raise Fenced
