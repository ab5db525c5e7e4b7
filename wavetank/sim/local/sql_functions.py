"""SQLite's clock and random numbers, which come from C, made to follow the run."""

import contextlib
import datetime
import random
import sqlite3
from functools import partial
from typing import Any

# By name: how many arguments come before the time. With none for the time, it is "now".
_OF_TIME = {"date": 0, "time": 0, "datetime": 0, "julianday": 0, "unixepoch": 0, "strftime": 1}
_KEYWORDS = {"current_date": "date", "current_time": "time", "current_timestamp": "datetime"}


def follow_the_run(connection: sqlite3.Connection) -> None:
    define = partial(sqlite3.Connection.create_function, connection)
    for name in _OF_TIME:
        define(name, -1, partial(_of_time, name), deterministic=True)
    for keyword, name in _KEYWORDS.items():
        define(keyword, 0, partial(_of_time, name))
    define("random", 0, lambda: random.getrandbits(64) - 2**63)
    define("randomblob", 1, lambda size: random.randbytes(max(1, int(size))))


def _of_time(name: str, *arguments: Any) -> Any:
    place = _OF_TIME[name]
    time = str(arguments[place]).lower() if len(arguments) > place else "now"
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
    if time == "now":
        arguments = (*arguments[:place], now, *arguments[place + 1 :])
    elif time in ("subsec", "subsecond"):
        arguments = (*arguments[:place], now, *arguments[place:])
    query = f"SELECT {name}({', '.join('?' * len(arguments))})"
    with contextlib.closing(sqlite3.Connection(":memory:")) as unchanged:
        return unchanged.execute(query, arguments).fetchone()[0]
