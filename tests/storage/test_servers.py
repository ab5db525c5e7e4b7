"""Whole servers and handlers on ordinary storage: a bug is caught, and its repair is let pass."""

import sqlite3

import pytest

import wavetank
from tests.partial.test_partial_servers import breaks, result_of, runner_for
from tests.storage import servers
from wavetank.errors import BadInput
from wavetank.testing.context import context


@pytest.mark.parametrize(
    ("name", "scenario", "invariant"),
    [
        ("split_on_aiosqlite", "producers", "idempotent-producer"),
        ("split_in_threads", "producers", "idempotent-producer"),
        ("split_on_sqlalchemy", "producers", "idempotent-producer"),
        ("producers_in_a_module", "producers", "idempotent-producer"),
        ("never_syncs", "power-loss", "no-lost-message"),
    ],
)
def test_a_bug_in_the_use_of_storage_is_caught(name, scenario, invariant):
    assert breaks(runner_for(scenario, servers, name), invariant)


@pytest.mark.parametrize("name", ["on_aiosqlite", "in_threads", "on_sqlalchemy", "in_a_file"])
def test_a_correct_server_holds_under_crashes_and_errors(name):
    result = result_of(runner_for("power-loss", servers, name), range(12))
    assert (result.broken, result.problems) == ({}, [])
    assert result.marks["eio"]
    assert result.marks["power-loss" if name == "in_a_file" else "server-crash"]


def test_native_storage_is_not_checked_and_the_reason_points_to_live():
    why = "no fault reaches all.json, which native code writes; `wavetank live` kills"
    result = result_of(runner_for("producers", servers, "in_native_code"), range(2))
    assert result.not_checked["storage"].startswith(why)
    assert why in runner_for("power-loss", servers, "in_native_code").survey().skipped


def test_a_passing_test_says_which_storage_was_not_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "out", tmp_path)
    db = sqlite3.connect(":memory:")

    def create():
        async def app(scope, receive, send):
            if scope["type"] == "http":
                db.commit()
                await send({"type": "http.response.start", "status": 204})
                await send({"type": "http.response.body"})

        return app

    create.durability = "process"

    @wavetank.simulation(create, faults={"server-crash": 0.5}, seeds=5)
    async def test(sim):
        assert (await sim.http.get("/")).status_code == 204

    test()
    db.close()
    note, _ = context.test.notes.popitem()
    assert "no fault reaches a connection to SQLite that was opened before the run" in note


def test_data_that_is_left_from_another_run_is_named_and_raises_no_alarm(tmp_path, monkeypatch):
    runner = runner_for("producers", servers, "in_threads")
    runner.survey()
    monkeypatch.setattr(servers.InThreads, "path", str(tmp_path / "a.db"))
    result = result_of(runner, range(4))
    assert f"{tmp_path}/a.db holds data from before the run" in result.problems[0]


def test_an_application_that_only_a_test_builds_is_refused():
    with pytest.raises(BadInput, match="give a function that builds one"):
        wavetank.simulation(servers.in_threads())
