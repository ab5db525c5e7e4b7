import gzip
import shlex
import sys
from pathlib import Path

import httpx
import pytest

from tests.servers import announced, ours
from tests.support import free_port, wavetank, wavetank_json

pytestmark = pytest.mark.long

GUARDED = Path(__file__).with_name("guarded.py")
MOCKS = Path(__file__).with_name("mocks.py")

# The seeds end these runs, long before the time would.
AMPLE = "--time", "10m"

# A pass needs each kind of step to succeed once. The stock mixes make one poll in twelve seeds,
# and whether that one meets a fault depends on the real clock.
EVEN_MIX = (
    "--set",
    "mix={write=4, append=3, produce=2, poll=2, follow=1, read=1, head=1, manifest=1, misuse=1, "
    "cancel=1, fork=1, delete=1, create=1}",
)


def serving(what, port):
    return shlex.join(
        [sys.executable, "-m", "wavetank", "serve", what, f"--port={port}", "--data=d"]
    )


def live_on_mock(kind, protocol, folder, *options):
    with announced([sys.executable, MOCKS, kind], folder / "server.log", cwd=folder) as server:
        live = "live", protocol, "--url", server.url, "--out", "out"
        return wavetank_json(*live, *options, cwd=folder)


def holds_a_credential(folder):
    for path in folder.rglob("*.*"):
        content = path.read_bytes()
        if b"hunter2" in (gzip.decompress(content) if path.suffix == ".gz" else content):
            return True
    return False


@pytest.mark.parametrize(
    ("what", "path", "options"),
    [("streams", "/v1", ()), ("sessions", "/pipes/p/uppercase", EVEN_MIX)],
    ids=["streams", "sessions"],
)
def test_our_servers_hold_under_kills_and_are_stopped(tmp_path, what, path, options):
    port = free_port()
    url = f"http://127.0.0.1:{port}{path}"
    live = "live", what, "--url", url, "--start", serving(what, port), *options
    status, result = wavetank_json(*live, "--seeds", 12, *AMPLE, cwd=tmp_path)
    assert result["violations"] == []
    [scenario] = result["scenarios"]
    assert (status, scenario["doubts"]) == (0, [])
    faults = {"drop", "delay", "duplicate", "cut", "server-crash", "server-pause"}
    assert scenario["marks"].keys() >= faults
    with pytest.raises(httpx.ConnectError):
        httpx.get(url)


def test_a_slow_creation_and_a_late_append_spoil_no_round(tmp_path):
    calm = [f"--set=faults.{kind}=0" for kind in ("drop", "delay", "duplicate", "cut")]
    few = "--set=steps=16", "--set=pace_ms=1", "--set=mix={append=2, follow=1}"
    options = "--seed", 3, "--seeds", 1, *AMPLE, *calm, *few
    status, result = live_on_mock("overloaded", "streams", tmp_path, *options)
    assert result["violations"] == []
    assert (status, result["scenarios"][0]["doubts"]) == (0, [])


def test_a_fault_is_reported_once_with_no_credential_and_nothing_is_left(tmp_path):
    with announced([sys.executable, GUARDED], tmp_path / "server.log") as server:
        url = f"{server.url}/mine"
        assert "answers 401" in wavetank("live", "streams", "--url", url, cwd=tmp_path).stderr
        live = "live", "streams", "--url", url, "--header", "Authorization: Bearer hunter2"
        status, result = wavetank_json(*live, "--seeds", 12, *AMPLE, "--out", "out", cwd=tmp_path)
        seen = httpx.get(f"{server.url}/inspect").json()
    [found] = result["violations"]
    assert (status, found["invariant"], found["count"] > 1) == (1, "complete-answers", True)
    assert (seen["left"], len(seen["prefixes"])) == ([], 1)
    assert seen["prefixes"][0].startswith("/mine/wavetank-")
    assert not holds_a_credential(tmp_path / "out")
    assert (
        '-H Authorization": $AUTHORIZATION"'
        in wavetank("replay", found["file"], cwd=tmp_path).stdout
    )
    checked = wavetank_json("check", Path(found["file"]).with_suffix(".jsonl"), cwd=tmp_path)
    assert [each["invariant"] for each in checked[1]["violations"]] == ["complete-answers"]


def test_what_a_server_lacks_is_skipped(tmp_path):
    with announced([sys.executable, GUARDED, "rakaia"], tmp_path / "server.log") as server:
        done = wavetank("live", "streams", "--url", server.url, "--seeds", 1, cwd=tmp_path)
    assert done.stdout.count("not checked: the server has no fork") == 1


def test_a_server_that_does_not_come_back_fails(tmp_path):
    port = free_port()
    start = f"mkdir once && {serving('streams', port)}"
    live = "live", "streams", "--url", f"http://127.0.0.1:{port}", "--start", start
    status, result = wavetank_json(*live, *AMPLE, cwd=tmp_path)
    found = [(each["invariant"], each["headline"]) for each in result["violations"]]
    headline = "The server does not come back after a kill."
    assert (status, found) == (1, [("eventually-delivered", headline)])


def test_an_offload_passes_and_says_what_it_cannot_see(tmp_path):
    status, result = live_on_mock(
        "offloads", "offload", tmp_path, "--archive", ".", "--seeds", 8, *AMPLE
    )
    [scenario] = result["scenarios"]
    assert (status, scenario["doubts"]) == (0, [])
    assert scenario["checks"]["no-lost-message"]["state"] == "held"
    assert scenario["reasons"]["hot-state-bounded"] == "state cannot be seen from outside"
    assert scenario["marks"].keys() >= {"view-with-archive", "offload-committed"}
    for fault in "endpoint-crash", "endpoint-pause":
        assert "--endpoint-start" in scenario["reasons"][fault]
    for fault in "partition", "disconnect":
        assert "--admin" in scenario["reasons"][fault]
    # Its prefill stops short of an offload, so a round has set this one off.
    assert list(tmp_path.glob("*-second/*.json"))


def test_a_run_that_saw_no_offload_is_no_pass(tmp_path):
    status, result = live_on_mock("ingress", "offload", tmp_path, "--seeds", 1, *AMPLE)
    [doubt] = result["scenarios"][0]["doubts"]
    assert (status, "shows no offload; --prefill 0" in doubt) == (3, True)


def test_an_offload_whose_appends_all_fail_fails_and_quotes_no_credential(tmp_path):
    options = "--seeds", 3, *AMPLE, "--header", "X-Key: hunter2"
    status, result = live_on_mock("appends-fail", "offload", tmp_path, *options)
    found = [each["invariant"] for each in result["violations"]]
    assert (status, found) == (1, ["fails-only-for-cause"])
    assert not holds_a_credential(tmp_path / "out")


@pytest.mark.parametrize(
    ("kind", "protocol"),
    [
        ("appends-unavailable", "offload"),
        ("refuses-all", "streams"),
        ("refuses-appends", "streams"),
    ],
)
def test_a_server_that_refuses_the_work_never_passes(tmp_path, kind, protocol):
    assert live_on_mock(kind, protocol, tmp_path, "--time", "3s")[0] in (1, 3)


def test_rates_can_be_set_and_a_fault_that_cannot_strike_is_no_pass(tmp_path):
    rates = "--set", "faults.drop=0", "--set", "faults.server-pause=0.1", "--prefill", 0
    status, result = live_on_mock("ingress", "offload", tmp_path, "--seeds", 3, *AMPLE, *rates)
    [scenario] = result["scenarios"]
    assert (status, "drop" in scenario["marks"]) == (3, False)
    assert "--start" in scenario["reasons"]["server-pause"]
    assert [doubt.partition(":")[0] for doubt in scenario["doubts"]] == ["cannot strike"]
    assert "--prefill 0" in scenario["reasons"]["offload-committed"]


def test_a_live_target_feeds_the_gate_and_the_report(tmp_path):
    with ours(tmp_path, "streams") as server:
        target = f'protocol = "streams"\nurl = "{server.url}"\nseeds = 3\ntime = "10m"\n'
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
        (["--header", "Two words: hunter2"], "look like"),
        (["--set", "faults.dorp=0.1"], 'did you mean "drop"'),
        (["--url", "http://me:hunter2@127.0.0.1:1/"], "takes no credentials"),
        (["--url", "127.0.0.1:1"], "must look like"),
    ],
)
def test_bad_input_exits_2(tmp_path, options, message):
    url = f"http://127.0.0.1:{free_port()}"
    done = wavetank("live", "streams", "--url", url, *options, cwd=tmp_path)
    assert (done.returncode, message in done.stderr, "hunter2" in done.stderr) == (2, True, False)
