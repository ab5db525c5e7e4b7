"""`sqlite3` in a run: the real library, with each statement told to its `Transactions`."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal, Self

from wavetank.sim.local import sql, sql_functions
from wavetank.sim.local.transactions import Transactions
from wavetank.sim.loop import current_loop

if TYPE_CHECKING:
    from wavetank.sim.world import World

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
    connection.wavetank_transactions = transactions = Transactions(world, connection, patience_ms)
    world.local.handles.close_on_exit(transactions.abandon)
    sql_functions.follow_the_run(connection)
    return connection


@cache
def _with_faults(kind: type, ours: type) -> type:
    """A class that is both the user's `kind` and ours. Its `super()` calls come to ours."""
    if issubclass(ours, kind):
        return ours
    return kind if issubclass(kind, ours) else type(kind.__name__, (kind, ours), {})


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
        transactions = _transactions_of(self.connection)
        if transactions and isinstance(text, str):
            transactions.cursors.add(self)
            transactions.run(sql.parse(text), action)
        else:
            action()
        return self


class Connection(sqlite3.Connection):
    """A connection with faults. `execute` and its like are written out, to use our cursor."""

    @property
    def has_legacy_transactions(self) -> bool:
        return not isinstance(getattr(self, "autocommit", None), bool)  # new in Python 3.12

    @property
    def begins_transactions(self) -> bool:
        return self.has_legacy_transactions and self.isolation_level is not None

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        if transactions := _transactions_of(self):
            transactions.check_alive()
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
        transactions = _transactions_of(self)
        if not (transactions and transactions.is_abandoned):  # a pool asks, as it is collected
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


def _transactions_of(connection: sqlite3.Connection) -> Transactions | None:
    """The connection's `Transactions`, or None while a subclass's `__init__` runs."""
    return getattr(connection, "wavetank_transactions", None)
