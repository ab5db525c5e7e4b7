"""A crash takes away what the code under test keeps in its modules, and nothing else."""

import sys
import textwrap
from pathlib import Path

import pytest

from tests.support import scripted_world
from wavetank.search.subjects import load_subject
from wavetank.sim.blame import Unsupported
from wavetank.sim.faults import Fault
from wavetank.sim.scratch import private_directory
from wavetank.systems.asgi import Asgi, Hosts

# Each counts its requests in another place. `count()` returns the new number.
SERVING = """
async def app(scope, receive, send):
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": str(count()).encode()})

def create():
    return app
"""
IN_MEMORY = {
    "a list": "seen = []\ndef count(): seen.append(1); return len(seen)",
    "a global": "n = 0\ndef count():\n global n; n += 1; return n",
    "a global that is made late": (
        "def count():\n global n; n = globals().get('n', 0) + 1; return n"
    ),
    "nested containers": (
        "from collections import defaultdict, deque\nd = {'a': (defaultdict(deque),)}\n"
        "def count(): d['a'][0]['b'].append(1); return len(d['a'][0]['b'])"
    ),
    "an instance": (
        "class Store:\n def __init__(s): s.seen = set()\n"
        " def add(s): s.seen.add(len(s.seen)); return len(s.seen)\ncount = Store().add"
    ),
    "slots": (
        "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass C:\n n: int = 0\n"
        "c = C()\ndef count(): c.n += 1; return c.n"
    ),
    "a singleton": (
        "class C:\n one = None\n n = 0\n @classmethod\n def get(c):\n"
        "  c.one = c.one or c(); return c.one\ndef count(): C.get().n += 1; return C.get().n"
    ),
    "a closure": (
        "def make():\n n = 0\n def count():\n  nonlocal n; n += 1; return n\n return count\n"
        "count = make()"
    ),
    "a default": "def count(seen=[]): seen.append(1); return len(seen)",
    "lru_cache": (
        "import functools\n@functools.lru_cache\ndef store(): return []\n"
        "def count(): store().append(1); return len(store())"
    ),
    "itertools.count": "import itertools\nids = itertools.count(1)\ndef count(): return next(ids)",
    "a queue": (
        "import asyncio\nq = asyncio.Queue()\ndef count(): q.put_nowait(1); return q.qsize()"
    ),
    "a library's mapping": (
        "import collections\nm = collections.UserDict()\ndef count(): m[len(m)] = 1; return len(m)"
    ),
    "a lock that the dead life held": (
        "import threading\nlock = threading.Lock()\n"
        "def count(): return 1 if lock.acquire(False) else 2"
    ),
    "app.state": (
        "import starlette.applications as s\nweb = s.Starlette()\nweb.state.n = 0\n"
        "def count(): web.state.n += 1; return web.state.n"
    ),
    "another module": "import helper\ndef count(): helper.n += 1; return helper.n",
    "a late import": "def count():\n import helper; helper.n += 1; return helper.n",
    "SQLite in memory": (
        "import sqlite3\ndb = sqlite3.connect(':memory:')\ndb.execute('CREATE TABLE t (n)')\n"
        "def count(): return db.execute('INSERT INTO t VALUES (1)').lastrowid"
    ),
}
ON_DISK = {
    "a connection": (
        "from database import db\ndef count():\n"
        " with db: return db.execute('INSERT INTO t VALUES (1)').lastrowid"
    ),
    "SQLAlchemy's engine": (
        "import sqlalchemy as s\nengine = s.create_engine('sqlite:///a.db')\ndef count():\n"
        " with engine.begin() as db:\n  db.execute(s.text('CREATE TABLE IF NOT EXISTS t (n)'))\n"
        "  return db.execute(s.text('INSERT INTO t VALUES (1)')).lastrowid"
    ),
    "a file that the import reads if it is there": (
        "from pathlib import Path\nfile = Path('n')\n"
        "n = int(file.read_text()) if file.exists() else 0\n"
        "def count():\n global n; n += 1; file.write_text(str(n)); return n"
    ),
    "a folder that the import makes, and its settings": (
        "from pathlib import Path\nfolder = Path(Path('settings').read_text()).resolve()\n"
        "folder.mkdir(exist_ok=True)\ndef count():\n"
        " with (folder / 'n').open('ab') as file: file.write(b'x'); return file.tell()"
    ),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("settings").write_text("data")
    Path("helper.py").write_text("n = 0")
    Path("database.py").write_text(
        "import sqlite3\ndb = sqlite3.connect('a.db')\n"
        "db.execute('CREATE TABLE IF NOT EXISTS t (n)')"
    )

    def load(text, name="create"):
        Path("server.py").write_text(f"{textwrap.dedent(text)}\n{SERVING}")
        return load_subject(f"server.py:{name}", {}, "server")

    yield load
    for name in "helper", "database", "wavetank_subject_server":
        if db := getattr(sys.modules.pop(name, None), "db", None):
            db.close()


def counts(system, crashing=None):
    """Two requests, a crash, and a third."""
    system.world = world = scripted_world()

    async def count():
        return int(await (await system.http.send("GET", f"{system.url}/", {}, b"")).read())

    async def main():
        await system.boot()
        before = [await count(), await count()]
        world.processes[crashing or "server"].crash(Fault("server-crash", "test", amount=1), "")
        await world.wait_until(lambda: not system.why_not_ready())
        return [*before, await count()]

    with private_directory():
        return world.run(main())


@pytest.mark.parametrize("place", IN_MEMORY)
def test_a_crash_resets_the_state_of_modules_and_so_does_a_new_run(load, place):
    create = load(IN_MEMORY[place])
    assert [counts(Asgi(create)), counts(Asgi(create))] == [[1, 2, 1]] * 2


@pytest.mark.parametrize("name", ["create", "app"])
@pytest.mark.parametrize("place", ON_DISK)
def test_an_import_that_uses_storage_runs_again_in_each_life(load, place, name):
    code = load(ON_DISK[place], name)
    assert [counts(Asgi(code)), counts(Asgi(code))] == [[1, 2, 3]] * 2


def test_an_application_that_its_module_builds_starts_anew(load):
    app = load(
        "import io\nseen = io.StringIO()\ndef count(): seen.write('x'); return seen.tell()", "app"
    )
    assert [counts(Asgi(app)), counts(Asgi(app))] == [[1, 2, 1]] * 2


def test_an_application_that_its_module_builds_at_the_first_look_starts_anew(load):
    lazily = """
        import functools, io

        def __getattr__(name):
            if name != "lazy":
                raise AttributeError(name)
            global lazy, seen
            seen = io.StringIO()
            lazy = functools.partial(app)
            return lazy

        def count(): seen.write("x"); return seen.tell()
    """
    assert counts(Asgi(load(lazily, "lazy"))) == [1, 2, 1]


def test_an_application_that_a_library_has_built_is_refused(load):
    app = load("from starlette._exception_handler import run_in_threadpool as theirs", "theirs")
    with pytest.raises(Unsupported, match="a library has built the application"):
        counts(Asgi(app))


def test_what_the_test_looks_at_is_its_own_and_stays(load):
    create = load(IN_MEMORY["a list"])
    seen = create.__globals__["seen"]
    assert counts(Asgi(create)) == [1, 2, 3]
    assert len(seen) == 3


def test_what_another_host_uses_too_is_not_lost_with_one_of_them(load):
    create = load(IN_MEMORY["a global"])
    assert counts(Hosts({"a.test": Asgi(create), "b.test": Asgi(create)}), "b.test") == [1, 2, 3]


def test_two_hosts_cannot_be_built_by_one_module(load):
    app = load(IN_MEMORY["a list"], "app")
    with pytest.raises(Unsupported, match=r"two hosts share .*server\.py"):
        counts(Hosts({"a.test": Asgi(app), "b.test": Asgi(app)}), "b.test")
