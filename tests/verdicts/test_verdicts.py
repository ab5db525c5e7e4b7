"""A pass means that the named code ran, that its faults struck, and that its checks judged."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import wavetank
from tests.support import EXAMPLES
from wavetank.report import build
from wavetank.report.campaign import states
from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import select

CHAT = "--handlers", f"{EXAMPLES}/chat_handlers.py:chat"
LATEST = Path("reports/latest")


def only_scenario(done):
    [scenario] = json.loads(done.out)["scenarios"]
    return scenario


def test_a_rule_that_no_run_exercised_is_not_shown_as_held(cli):
    done = cli("run", "streams/forks", "--seeds", 40)
    assert done.status == 0
    assert "not exercised" in next(x for x in done.out.splitlines() if "honours-retry-after" in x)
    assert " unjudged: " in done.out
    grid = states(wavetank.load(LATEST)).set_index("invariant").state
    assert (grid["honours-retry-after"], grid["fork-isolation"]) == ("not exercised", "held")


def test_a_rule_can_be_required(cli):
    Path("mine.toml").write_text('workload = "streams"\nrequire = ["fork-isolation"]\nseeds = 5')
    done = cli("run", "mine.toml")
    assert (done.status, "no run reached fork-isolation" in done.out) == (3, True)


def test_a_waived_breach_is_shown_with_its_count_and_reason(cli, monkeypatch):
    monkeypatch.setattr(build, "build", lambda folder: folder)
    Path("pyproject.toml").write_text(
        '[tool.wavetank]\nscenarios = ["offload/crashes"]\nhandlers = "original"\nseeds = 80\n'
        'waivers = [{ invariant = "history-is-prefix", reason = "Readers ask twice." }]'
    )
    done = cli("gate", "--allow", "no-lost-message", "--seed", 100)
    result = wavetank.load(LATEST)
    check = result.summary["scenarios"][0]["checks"]["history-is-prefix"]
    assert (done.status, check["state"], check["reason"]) == (0, "waived", "Readers ask twice.")
    assert 0 < check["runs"] <= (result.runs.outcome == "waived").sum()
    told = f"waived, and broken in {check['runs']} run"
    junit = ElementTree.parse(LATEST / "junit.xml").find(".//system-out").text
    assert all(told in text for text in (done.out, junit, (LATEST / "summary.md").read_text()))
    assert "Under test: handlers original" in junit
    assert "no-duplicate-message            held in " in junit


def test_too_few_runs_for_an_expected_violation_are_inconclusive(cli):
    done = cli("run", "sessions/agent-fork", "--seeds", 2)
    assert (done.status, "may be too few" in done.out) == (3, True)


def test_a_fault_that_a_user_asks_for_must_strike(cli):
    Path("mine.toml").write_text('workload = "offload"\nseeds = 8\n[faults]\nstore-503 = 0.5')
    done = cli("run", "mine.toml", *CHAT)
    assert (done.status, "cannot strike: store-503 (the handlers take no" in done.out) == (3, True)
    done = cli("run", "offload/crashes", *CHAT, "--seeds", 20, "--set", "faults.store-503=0.5")
    assert (done.status, "cannot strike: store-503" in done.out) == (3, True)


def test_a_rated_fault_that_never_struck_is_named(tmp_path):
    scenario = select(["offload/crashes"])[0].with_changes(require=(), faults={"kill": 1e-9})
    [result] = run_campaign([scenario], Budget(seeds=1), tmp_path).results
    assert result.doubts == ["kill never struck; try more seeds, or a higher rate"]


def test_a_stock_scenario_lists_what_cannot_apply_or_is_skipped(cli):
    done = cli("run", "offload/operator", "offload/object-store", *CHAT, "--seeds", 30, "--json")
    result = json.loads(done.out)
    operator, object_store = result["scenarios"]
    assert (done.status, result["subjects"]) == (0, {"handlers": [CHAT[1]]})
    assert "published keys" in operator["reasons"]["resend"]
    assert (object_store["verdict"], object_store["runs"]) == ("skipped", 0)
    alone = cli("run", "offload/object-store", *CHAT)
    assert (alone.status, "SKIPPED offload/object-store" in alone.out) == (3, True)


FAULTY = [each for each in select([]) if each.document.faults]


@pytest.mark.parametrize("scenario", FAULTY, ids=lambda scenario: scenario.name)
def test_no_stock_scenario_passes_with_its_faults_off(scenario, tmp_path):
    [result] = run_campaign([scenario.with_changes(faults={})], Budget(seeds=8), tmp_path).results
    faults = {kind.name for kind in scenario.workload.faults}
    assert result.verdict == "inconclusive"
    assert result.missed_marks
    assert not faults & result.marks.keys()


DEEP = "[" * 5000 + "]" * 5000


@pytest.mark.parametrize(
    ("command", "name", "text", "cause"),
    [
        ("run", "a.toml", f"settings = {DEEP}", "nested too deeply"),
        ("run", "a.toml", f'workload = "offload"\n[settings{".a" * 3000}]', "a.toml: "),
        ("run", "a.toml", f'workload = "offload"\nseeds = {"9" * 5000}', "too many digits"),
        ("run", "a.toml", f'workload = "offload"\nformat = 0x{"f" * 5000}', "a.toml: "),
        ("replay", "a.json", f'{{"kind":"wavetank-failure","format":2,"x":{DEEP}}}', "not a fail"),
        ("replay", "a.json", f'{{"kind":"wavetank-failure","format":1,"x":{DEEP}}}', "not a fail"),
        ("replay", "a.json", '{"kind":"wavetank-failure","format":1,"plan":1}', "not a fail"),
    ],
    ids=range(7),
)
def test_an_excess_in_a_file_exits_2_with_its_cause(cli, command, name, text, cause):
    Path(name).write_text(text)
    done = cli(command, name)
    assert (done.status, cause in done.err, "Traceback" in done.err) == (2, True, False)


def test_a_setting_past_its_limit_is_blamed_on_itself(cli):
    done = cli("run", "offload/crashes", "--set", "appends=20001")
    assert (done.status, "settings.appends" in done.err, "explore" in done.err) == (2, True, False)


TURNS_AWAY = """
from wavetank_impl.streams import StreamServer

def server():
    inner = StreamServer()

    async def app(scope, receive, send):
        if scope.get("method") != "POST":
            return await inner(scope, receive, send)
        await send({"type": "http.response.start", "status": STATUS, "headers": []})
        await send({"type": "http.response.body", "body": b""})

    return app
"""


@pytest.mark.parametrize("status", ["401", "403", "429"])
def test_a_server_that_turns_every_append_away_does_not_pass(cli, status):
    Path("shut.py").write_text(TURNS_AWAY.replace("STATUS", status))
    done = cli("run", "streams/lifecycle", "--server", "shut.py:server", "--seeds", 8)
    assert (done.status, "no append" in done.out) == (3, True)
