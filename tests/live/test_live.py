import shlex
import sys
from pathlib import Path

import httpx
import pytest

from tests.servers import announced, ours
from tests.support import free_port, wavetank, wavetank_json

GUARDED = Path(__file__).with_name("guarded.py")


@pytest.mark.parametrize(("what", "path"), [("streams", "/v1"), ("sessions", "/pipes/p/uppercase")])
def test_our_servers_hold_under_kills_and_are_stopped(tmp_path, what, path):
    port = free_port()
    start = shlex.join(
        [sys.executable, "-m", "wavetank", "serve", what, f"--port={port}", "--data=d"]
    )
    url = f"http://127.0.0.1:{port}{path}"
    status, result = wavetank_json(
        "live", what, "--url", url, "--start", start, "--time", 8, cwd=tmp_path
    )
    assert result["violations"] == []
    [scenario] = result["scenarios"]
    assert (status, scenario["doubts"], scenario["marks"]["server-crash"] > 0) == (0, [], True)
    with pytest.raises(httpx.ConnectError):
        httpx.get(url)


def test_a_fault_is_reported_once_with_no_credential_and_nothing_is_left(tmp_path):
    with announced([sys.executable, GUARDED], tmp_path / "server.log") as server:
        url = f"{server.url}/mine"
        assert "answers 401" in wavetank("live", "streams", "--url", url, cwd=tmp_path).stderr
        live = "live", "streams", "--url", url, "--header", "Authorization: Bearer hunter2"
        status, result = wavetank_json(*live, "--seeds", 12, "--out", "out", cwd=tmp_path)
        seen = httpx.get(f"{server.url}/inspect").json()
    [found] = result["violations"]
    assert (status, found["invariant"], found["count"] > 1) == (1, "complete-answers", True)
    assert (seen["left"], len(seen["prefixes"])) == ([], 1)
    assert seen["prefixes"][0].startswith("/mine/wavetank-")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in path.read_bytes() for path in files)
    assert (
        '-H Authorization": $AUTHORIZATION"'
        in wavetank("replay", found["file"], cwd=tmp_path).stdout
    )
    checked = wavetank_json("check", Path(found["file"]).with_suffix(".jsonl"), cwd=tmp_path)
    assert [each["invariant"] for each in checked[1]["violations"]] == ["complete-answers"]


def test_what_a_server_lacks_is_skipped(tmp_path):
    with announced([sys.executable, GUARDED, "rakaia"], tmp_path / "server.log") as server:
        done = wavetank("live", "streams", "--url", server.url, "--seeds", 1, cwd=tmp_path)
    assert "skipped: the server has no fork" in done.stdout


def test_a_live_target_feeds_the_gate_and_the_report(tmp_path):
    with ours(tmp_path, "streams") as server:
        target = f'protocol = "streams"\nurl = "{server.url}"\nseeds = 3\n'
        (tmp_path / "pyproject.toml").write_text(f"[[tool.wavetank.live]]\n{target}")
        status, result = wavetank_json("gate", cwd=tmp_path)
    assert (status, [each["scenario"] for each in result["scenarios"]]) == (0, ["live/streams"])
    assert "live/streams" in (tmp_path / "reports/latest/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "nothing answers at"),
        (["--start", "echo no luck; exit 3"], "exited with status 3: no luck"),
        (["--header", "hunter2"], "look like"),
        (["--url", "http://me:hunter2@127.0.0.1:1/"], "takes no credentials"),
        (["--url", "127.0.0.1:1"], "must look like"),
    ],
)
def test_bad_input_exits_2(tmp_path, options, message):
    url = f"http://127.0.0.1:{free_port()}"
    done = wavetank("live", "streams", "--url", url, *options, cwd=tmp_path)
    assert (done.returncode, message in done.stderr, "hunter2" in done.stderr) == (2, True, False)
