"""A project as people lay it out, whose modules connect to SQLite as pytest imports them."""

DATABASE = """
    import sqlite3

    db = sqlite3.connect("shop.db")
    db.execute("CREATE TABLE IF NOT EXISTS orders (key)")
"""
MAIN = """
    from .db import db

    SEEN = set()

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        stored = {key for (key,) in db.execute("SELECT key FROM orders")}
        if scope["path"] not in (SEEN if scope["query_string"] == b"cached" else stored):
            SEEN.add(scope["path"])
            with db:
                db.execute("INSERT INTO orders VALUES (?)", [scope["path"]])
        count = len(db.execute("SELECT * FROM orders").fetchall())
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"%d" % count})

    app.durability = "process"
"""
TESTS = """
    import pytest
    import wavetank
    from apps import retried
    from shop.main import app

    @pytest.mark.parametrize("way", ["stored", "cached"])
    @wavetank.simulation(app, faults={"server-crash": 0.1}, seeds=15)
    async def test_once(sim, way):
        assert (await retried(sim.http.post, f"/pizza?{way}")).text == "1"

    def test_the_real_database_is_as_it_was():
        from shop.db import db

        assert db.execute("SELECT * FROM orders").fetchall() == []
"""


def test_a_cache_in_a_module_does_not_hide_a_second_order(project):
    (project.folder / "shop").mkdir()
    project.write("shop/db.py", DATABASE)
    project.write("shop/main.py", MAIN)
    project.write("test_shop.py", TESTS)
    done = project.run("pytest -q test_shop.py")
    assert "1 failed, 2 passed" in done.text
    assert "FAILED test_shop.py::test_once[cached]" in done.text
    assert "commit to orders" in done.text
