"""Nothing that the code under test does can set the exit status, hang a command or print."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.peers.restate_server import wait_for
from wavetank.errors import BadInput
from wavetank.report import build
from wavetank.search import workers
from wavetank.search.failure import Failure

pytestmark = pytest.mark.long

UNRULY = Path(__file__).with_name("unruly.py")
RUN = "run", "offload/crashes", "--handlers", "mine.py:chat", "--jobs", 1


def plant(where, deed, more=""):
    shutil.copy(UNRULY, "unruly.py")
    Path("mine.py").write_text(f"from unruly import *\nchat = {where}({deed}{more})\n")


def line_of(deed):
    lines = UNRULY.read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if f"# {deed} " in f"{line} "]
    return f"unruly.py:{number}"


@pytest.mark.parametrize(
    ("where", "deed", "status"),
    [
        ("in_a_handler", "exits", 2),
        ("in_a_handler", "interrupts", 2),
        ("in_a_handler", "exits_at_once", 3),
        ("in_a_handler", "aborts", 3),
        ("at_import", "exits", 2),
        ("at_import", "exits_at_once", 2),
        ("at_import", "interrupts", 2),
        ("at_import", "terminates", 2),
        ("in_a_factory", "exits", 2),
        ("in_a_factory", "raises", 2),
        ("in_a_handler", "waits", 2),
        ("in_a_handler", "waits_again", 2),
        ("in_a_handler", "naps", 2),
        ("in_a_handler", "yields", 2),
        ("in_a_handler", "dozes", 2),
        ("in_a_handler", "dozes_again", 2),
        ("at_import", "naps", 2),
        ("in_a_factory", "spins", 2),
    ],
)
def test_code_that_exits_or_never_ends_is_named_by_its_line(cli, where, deed, status):
    plant(where, deed)
    done = cli(*RUN)
    # The survey runs the handlers too, and a death there leaves no run to be inconclusive.
    assert done.status in (2, status)
    assert line_of(deed) in done.out + done.err
    assert ("last words" in done.out + done.err) == (deed == "exits_at_once")


def test_a_hang_that_no_signal_interrupts_is_named_too(cli, monkeypatch):
    monkeypatch.setattr(workers, "_MOST_SILENT_POLLS", 16)
    plant("at_import", "stays_in_c")
    done = cli(*RUN)
    assert (done.status, f"{line_of('stays_in_c')} hangs" in done.err) == (2, True), done.err


def test_output_is_captured_and_shown_with_a_failure(cli):
    plant("in_a_handler", "prints", ', loses="m2"')
    done = cli(*RUN, "--seeds", 1, "--json")
    assert (done.status, done.err) == (1, "")
    file = json.loads(done.out)["violations"][0]["file"]
    output = Failure.load(Path(file)).output
    assert output.endswith("by print\nby descriptor\nby C")
    assert "SDK" not in output
    assert "It printed:" in cli("replay", file).out


def test_a_worker_has_no_stdin():
    with pytest.raises(workers.HarnessError, match="EOFError"):
        workers.call(input)


def test_no_command_loads_the_code_in_its_own_process(cli, monkeypatch):
    monkeypatch.setattr(build, "build", lambda folder: folder)
    Path("mine.py").write_text(
        "import os\nfrom wavetank_impl.offload import Original\n"
        f"assert os.getpid() != {os.getpid()}\n"
    )
    Path("pyproject.toml").write_text('[tool.wavetank]\nhandlers = "mine.py:Original"')
    explored = cli("explore", "offload/crashes", "--handlers", "mine.py:Original", "--json")
    file = json.loads(explored.out)["violations"][0]["file"]
    assert (cli("replay", file).status, cli("pin", file).status) == (1, 0)
    assert cli("pin", "--refresh", *Path("wavetank-pins").iterdir()).status == 0
    assert "FAIL pin" in cli("gate", "offload/crashes", "--seeds", 2).out


def test_an_object_of_the_code_under_test_stays_in_its_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("private.py").write_text("class Thing: ...")
    with pytest.raises(BadInput, match=r"private\.Thing cannot leave"):
        workers.call(eval, "__import__('private').Thing()", {})
    assert "private" not in sys.modules


def test_a_failure_replays_with_the_hash_seed_that_found_it(cli, monkeypatch):
    def loses(seed):
        return workers.call(eval, "next(iter({'m2', 'none'})) == 'm2'", {}, hash_seed=seed)

    bad = next(seed for seed in range(1, 99) if loses(seed))
    good = next(seed for seed in range(1, 99) if not loses(seed))
    plant("in_a_handler", "int", ", loses=next(iter({'m2', 'none'}))")
    monkeypatch.setenv("PYTHONHASHSEED", str(bad))
    result = json.loads(cli(*RUN, "--seeds", 1, "--set", "appends=2", "--json").out)
    file = Path(result["violations"][0]["file"])
    saved = json.loads(file.read_text())
    assert (result["hash_seed"], saved["hash_seed"]) == (bad, bad)
    monkeypatch.setenv("PYTHONHASHSEED", str(good))
    assert cli("replay", file).status == 1
    file.write_text(json.dumps(saved | {"hash_seed": None}))
    assert "records no hash seed" in cli("replay", file).out
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    assert workers.default_hash_seed() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_worker_does_not_outlive_a_command_that_is_killed(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\nopen('p', 'w').write(str(os.getpid()))\nos.rename('p', 'pid')\n"
        "sum(range(10**11))"
    )
    command = [sys.executable, "-m", "wavetank", *map(str, RUN)]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": tmp_path}) as process:
        try:
            wait_for((tmp_path / "pid").exists, "the worker")
        finally:
            process.kill()
    program = Path("/proc", (tmp_path / "pid").read_text(), "exe")
    wait_for(lambda: not program.exists(), "the worker's end")
