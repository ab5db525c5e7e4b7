"""Input that must not pass for something else, and results that must not outlive their command."""

import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

import wavetank
from wavetank.cli import running
from wavetank.report import build
from wavetank.search.catalog import select
from wavetank.search.failure import file_name
from wavetank.search.tables import as_cell, from_cell

LATEST = Path("reports/latest")
SCENARIO = 'workload = "offload"\nseeds = 1\n'
TORN_READ = (Path(__file__).parents[2] / "scenarios/findings/01-torn-read.toml").read_text()
DEEP, LONG = "[" * 5000 + "]" * 5000, "9" * 5000


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def refusal(done):
    assert (done.status, "Traceback" in done.err) == (2, False), done.err[-2000:]
    return done.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["gate", "--handlers", ""], "--handlers is empty"),
        (["gate", "--server= "], "--server is empty"),
        (["gate", "--system", "\t"], "--system is empty"),
        (["gate", "--time", ""], "--time is empty"),
        (["gate", "--shard", ""], "--shard is empty"),
        (["gate", ""], 'after "gate" is empty'),
        (["run", "--out", ""], "--out is empty"),
        (["run", "offload", "--handlers", "json:"], "unknown handlers"),
        (["run", "offload", "--system", "a.py:b"], "--system applies to none"),
        (["run", "offload", "--set", "appends="], "takes one value"),
        (["run", "offload", "--set", "appends=1\nwriters=2"], "takes one value"),
        (["run", "offload", "--set", f"appends={DEEP}"], "nested too deeply"),
        (["run", "offload", "--set", f"appends={LONG}"], "too large"),
        (["run", "offload", "--set", f"appends=0x{LONG}"], "too large"),
        (["run", "offload", "--time", LONG], "--time takes"),
        (["run", "offload", "--seeds", LONG], "--seeds"),
        (["run", LONG], "too long"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_blank_or_outsize_option_exits_2(cli, arguments, words):
    assert words in refusal(cli(*arguments))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[tool.wavetank]\nhandlers = " "', "tool.wavetank.handlers is empty"),
        ('[tool.wavetank]\nscenarios = [""]', "scenarios[0] is empty"),
        ('[tool.wavetank]\nscenarios = ["\\u0000"]', "null character"),
        ('[tool.wavetank]\npins = "typo"', 'no folder "typo"'),
        ('[tool.wavetank]\ntime = "soon"', "time takes"),
        ('[tool.wavetank]\nsystem = "a.py:b"\nscenarios = ["offload"]', "applies to none"),
        ("[tool.Wavetank]", "did you mean [tool.wavetank]"),
        ("[tool.wave-tank]", "did you mean [tool.wavetank]"),
        ("[tool.wavetank]\n[[tool.wavetnak.waivers]]", "did you mean [tool.wavetank]"),
        ("[tools.wavetank]", "did you mean [tool.wavetank]"),
        ("[wavetank]", "did you mean [tool.wavetank]"),
        ("tool = 1", "tool must be a table"),
        ("[tool]\nwavetank = 1", "tool.wavetank"),
        (f"x = {DEEP}", "nested too deeply"),
        (f"[tool.wavetank]\nseeds = {LONG}", "digits"),
        (f"[tool.wavetank]\nseeds = 0x{LONG}", "seeds"),
    ],
    ids=lambda value: value[:50],
)
def test_a_table_that_would_be_misread_exits_2(cli, text, words):
    write("pyproject.toml", text)
    assert words in refusal(cli("gate"))


def test_the_gate_in_a_subfolder_does_not_ignore_the_project(cli, monkeypatch, tmp_path):
    write("pyproject.toml", '[tool.wavetank]\nhandlers = "app.py:chat"')
    write("src/deep/pyproject.toml", "[tool.poetry.dependencies]\nwavetank = '*'")
    monkeypatch.chdir("src/deep")
    assert f"run this in {tmp_path};" in refusal(cli("gate"))
    Path("../.git").mkdir()
    assert "unknown scenario" in refusal(cli("gate", "nothing"))


def test_a_command_names_what_it_tests(cli):
    run = "run", "offload/crashes", "--seeds", 1
    assert "tests wavetank's reference implementation" in cli(*run).out.splitlines()[0]
    assert cli(*run, "--handlers", "original").out.startswith("Testing handlers original.\n")
    assert cli("gate", "--handlers", "no.py:chat").out.startswith("Testing handlers no.py:chat.")


def test_a_folder_is_not_mistaken_for_a_stock_group(cli):
    def names(*wanted):
        return [scenario.name for scenario in select(wanted)]

    stock = names("pipeline/")
    write("pipeline/code.py", "")
    assert names("pipeline") == stock
    assert "holds no .toml file" in refusal(cli("run", "pipeline/"))
    write("pipeline/a.toml", SCENARIO)
    write("pipeline/B.TOML", SCENARIO)
    assert (names("pipeline/"), names("stock:pipeline")) == (["pipeline/B", "pipeline/a"], stock)
    assert "write pipeline/ or stock:pipeline" in refusal(cli("run", "pipeline"))
    write("offload/crashes.toml", SCENARIO)
    assert "two scenarios" in refusal(cli("run", "offload/crashes", "offload/crashes.toml"))


def test_names_keep_their_own_files_and_are_no_formulas(cli):
    names = "a/b", "a-b", "=1+1"
    for name in names:
        write(f"{name}.toml", TORN_READ.replace("expect =", "# expect ="))
    done = cli("run", *(f"{name}.toml" for name in names), "--json")
    assert len({each["file"] for each in json.loads(done.out)["violations"]}) >= 3
    with gzip.open(LATEST / "runs.csv.gz", "rt") as table:
        assert [row[0] for row in csv.reader(table)] == ["scenario", "a/b", "a-b", "'=1+1"]
    loaded = wavetank.load(LATEST)
    assert tuple(loaded.runs.scenario) == names
    assert {failure.scenario for failure in loaded.failures} == set(names)


def test_no_two_scenarios_share_a_file_name():
    names = ["a/b-c", "a-b/c", "a-b-c", "a/b/c", "A/b-c", "a/b-c-", "a b c", "a", "a/", "..", "."]
    assert len({file_name(name).lower() for name in names}) == len(names)
    assert file_name("offload/power-loss") == "offload-power-loss"


@pytest.mark.parametrize(
    "text", ["=a", "+a", "-a", "@a", " =a", "\ta", "'=a", "''-a", "'a", "a=", ""]
)
def test_a_cell_gives_its_text_back(text):
    assert from_cell(as_cell(text)) == text
    assert not as_cell(text).lstrip(" ").startswith(tuple("=+-@\t"))


def test_no_verdict_survives_a_later_command_and_nothing_else_is_deleted(cli, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}

    def interrupt(*_):
        raise KeyboardInterrupt

    gate = "gate", "findings/01-torn-read", "--out", "out"
    assert cli(*gate, "--shard", "1/2").status == 0
    earlier = contents()
    assert cli(*gate).status == 0
    earlier |= contents()
    assert {"shard.msgpack", "report.html", "junit.xml"} <= {path.name for path in earlier}
    mine = {Path("out/notes.md"): b"", Path("out/findings-01-torn-read/mine.json"): b"{}"}
    monkeypatch.setattr(running, "choose", interrupt)
    commands = (
        ["gate", "--seeds", 0],
        ["merge", "none"],
        ["live"],
        ["explore", "x"],
        ["mutants", "x"],
    )
    for command in *commands, ["run"]:
        for path, data in (earlier | mine).items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(data)
        assert cli(*command, "--out=out").status == (3 if command == ["run"] else 2)
        assert contents() == mine
    for name in "result.json", "junit.xml", "summary.md", "report.html", "series.json":
        write(f"out/{name}", "about wavetank")
    before = contents()
    cli("gate", "--seeds", 0, "--out", "out")
    assert contents() == before


def test_the_folder_is_cleared_before_the_slow_imports():
    command = [sys.executable, "-c", "import sys, wavetank.cli; print('typer' in sys.modules)"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("change", ["commit", "hash seed", "code under test"])
def test_shards_of_different_things_do_not_merge(cli, monkeypatch, change):
    def shard(index):
        code = "--handlers", "mine.py:Hardened"
        budget = "--seeds", 2, "--seed", 32, "--shard", f"{index}/2"
        cli("gate", "offload/crashes", *code, *budget, "--out", index)

    write("mine.py", "from part import Hardened")
    write("part.py", "from wavetank_impl.offload import Hardened")
    monkeypatch.setenv("GITHUB_SHA", "one")
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    shard(1)
    if change == "code under test":
        write("part.py", "from wavetank_impl.offload import Original as Hardened")
    else:
        monkeypatch.setenv("GITHUB_SHA" if change == "commit" else "PYTHONHASHSEED", "2")
    shard(2)
    assert f"differ in their {change}" in refusal(cli("merge", 1, 2))
    assert "is one of the shards" in refusal(cli("merge", 1, 2, "--out", 2))
    assert Path("2/shard.msgpack").exists()


def test_a_shard_with_no_runs_does_not_pass(cli, monkeypatch):
    monkeypatch.setattr(build, "build", lambda folder: folder)
    write("one.toml", f"{SCENARIO}max_seeds = 1\n")
    gate = "gate", "one.toml", "--shard"
    empty = cli(*gate, "2/2", "--out", 2)
    assert (empty.status, "PASS" in empty.out, "No seed falls" in empty.out) == (3, False, True)
    assert (cli(*gate, "1/2", "--out", 1).status, cli("merge", 1, 2).status) == (0, 0)
    refusal(cli(*gate, "1/2", "--out", 1, "--handlers", "broken.py:chat"))
    assert "is not a finished" in refusal(cli("merge", 1, 2))
