import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given

import wavetank
from tests.support import EXAMPLES, wavetank_json
from wavetank.protocols.streams.mutants.writes import IntegersRounded
from wavetank.report import build
from wavetank.search.failure import Failure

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
    assert cli("gate", "offload/crashes", "--handlers", "broken.py:chat").status == 1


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
    assert "builds a new ASGI application" in cli("run", "streams", "--server", "rakaia:app").err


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


def test_the_official_clients_false_eof_is_found_and_shrunk(cli):
    client = f"{EXAMPLES}/python_client.py:Official"
    result = json.loads(cli("run", "streams/readers", "--client", client, "--json").out)
    found = result["violations"][0]
    assert (found["invariant"], found["steps"] <= 12) == ("true-eof", True)
    assert cli("replay", found["file"]).status == 1


def test_the_pytest_example_fails_with_a_story_that_replays(cli, tmp_path):
    Path("test_example.py").write_text((EXAMPLES / "test_example.py").read_text())
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--wavetank-seeds",
        "40",
        "--wavetank-out",
        "o",
    ]
    output = subprocess.run(command, capture_output=True, text=True, timeout=200).stdout
    assert "1 failed, 3 passed" in output, output
    assert "loses the 204  <- fault" in output
    replayed = cli("replay", re.search(r"wavetank replay (o/\S+)", output)[1])
    assert (replayed.status, "loses the 204" in replayed.out) == (1, True)


def test_hypothesis_finds_and_shrinks_a_plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    @given(
        wavetank.plans("streams/producers", server=IntegersRounded, settings={"content": "json"})
    )
    def holds(plan):
        wavetank.simulate(plan)

    with pytest.raises(wavetank.Violated, match="payload-intact") as raised:
        holds()
    saved = Failure.load(Path(re.search(r"wavetank replay (\S+)", str(raised.value))[1]))
    assert (len(saved.plan.steps), saved.plan.faults) == (2, [])
    socket.socket().close()  # outside a run, the process is itself again
