import json
import re
from pathlib import Path

import pytest

from tests.support import EXAMPLES, wavetank_json
from wavetank.report import build

pytestmark = pytest.mark.long

SUBJECTS = Path(__file__).with_name("subjects.py")
CHAT = (EXAMPLES / "chat_handlers.py").read_text()
RAKAIA = "--server", f"{EXAMPLES}/rakaia_server.py:create_app"


def test_a_users_handlers_gate_green_and_a_broken_copy_red(cli, monkeypatch):
    monkeypatch.setattr(build, "build", lambda folder: folder)
    Path("good.py").write_text(CHAT)
    Path("broken.py").write_text(
        CHAT.replace('log["recent"][PAGE:]', 'log["recent"][-HOT + PAGE :]')
    )
    green = cli("gate", "--handlers", "good.py:chat", "--seeds", 40, "--seed", 100)
    assert green.status == 0, green.out
    assert re.search(r"archive-before-reclaim +held in", green.out)
    assert not Path("pages").exists()
    red = cli("gate", "offload/crashes", "--handlers", "broken.py:chat", "--seeds", 40)
    assert red.status == 1


def test_large_hard_coded_sizes_still_reach_the_archive(cli):
    Path("large.py").write_text(CHAT.replace("HOT = 10", "HOT = 200"))
    done = cli("run", "offload/crashes", "--handlers", "large.py:chat", "--seeds", 30, "--json")
    [scenario] = json.loads(done.out)["scenarios"]
    assert (done.status, scenario["marks"]["view-with-archive"] > 0) == (0, True)


def test_the_whole_context_and_the_standard_library_are_deterministic(tmp_path):
    run = "run", "offload/crashes", "--handlers", f"{SUBJECTS}:everything", "--seeds", 12
    first, second = (wavetank_json(*run, cwd=tmp_path) for _ in range(2))
    assert first[0] == 0, first
    assert first[1]["digest"] == second[1]["digest"]


def test_a_factory_that_takes_the_port_meets_power_loss(cli):
    assert (
        cli("run", "offload/crashes", "--handlers", f"{SUBJECTS}:unsynced", "--seeds", 30).status
        == 0
    )
    failed = cli("run", "offload/power-loss", "--handlers", f"{SUBJECTS}:unsynced")
    assert (failed.status, "loses power" in failed.out) == (1, True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("opens_a_socket", r"opens a real socket: socket\.socket\(\)"),
        ("connects", "opens a real socket: await asyncio.open_connection"),
        ("starts_a_thread", "starts a real thread: threading.Thread"),
        ("blocks", "blocks the event loop: (while True|json.dumps)"),
    ],
)
def test_what_escapes_the_simulator_is_named_with_its_line(cli, name, message):
    refused = cli("run", "offload/crashes", "--handlers", f"{SUBJECTS}:{name}", "--jobs", 1)
    assert refused.status == 2
    assert re.search(rf"subjects\.py:\d+ {message}", refused.err), refused.err


def test_what_is_no_stream_server_exits_2(cli):
    assert "is no stream server" in cli("run", "streams", "--server", f"{SUBJECTS}:not_streams").err
    assert "not an ASGI application" in cli("run", "streams", "--server", "rakaia:__doc__").err


def test_rakaia_runs_unmodified_and_deterministically(tmp_path):
    rules = "payload-intact", "complete-answers", "closed-is-final"  # see docs/findings.md
    known = [word for rule in rules for word in ("--allow", rule)]
    run = "run", "streams/producers", "streams/forks", *RAKAIA, *known, "--seeds", 40
    (status, first), (_, second) = (wavetank_json(*run, cwd=tmp_path) for _ in range(2))
    assert (status, first["digest"]) == (0, second["digest"])
    assert "fork-isolation" in first["scenarios"][1]["not_checked"]


def test_rakaia_drops_a_leading_space(cli):
    waived = "--allow", "complete-answers", "--allow", "closed-is-final"
    failed = cli("run", "streams/readers", *RAKAIA, *waived)
    assert (failed.status, "Whitespace is changed" in failed.out) == (1, True)


def test_the_official_clients_false_eof_and_silent_stop_are_found_and_shrunk(cli):
    client = f"{EXAMPLES}/python_client.py:Official"
    result = json.loads(cli("run", "streams/readers", "--client", client, "--json").out)
    found = {each["invariant"]: each for each in result["violations"]}
    for invariant in "true-eof", "complete-catch-up":
        assert found[invariant]["steps"] <= 12
        assert cli("replay", found[invariant]["file"]).status == 1
