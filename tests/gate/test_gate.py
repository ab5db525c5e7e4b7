import gzip
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from wavetank.gate import canary
from wavetank.gate.budget import GateBudget, seed_of_commit
from wavetank.protocols.mutants import MUTANTS
from wavetank.report import build
from wavetank.search.catalog import select

pytestmark = pytest.mark.long

LATEST = Path("reports/latest")
QUICK = 'scenarios = ["offload/crashes"]\nseeds = 24\n'
TORN = 'scenarios = ["offload/crashes"]\nseeds = 60\nhandlers = "original"\n'


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(build, "build", lambda folder: folder)


def configure(text):
    Path("pyproject.toml").write_text(f"[project]\nname = 'mine'\n[tool.wavetank]\n{text}")


def test_a_gate_passes_and_writes_for_ci(cli, monkeypatch):
    configure(QUICK)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    Path("step.md").write_text("earlier\n")
    assert cli("gate").status == 0
    suite = ElementTree.parse(LATEST / "junit.xml").find("testsuite")
    assert [case.get("classname") for case in suite] == ["canary", "scenario"]
    assert (suite.get("failures"), suite.get("errors")) == ("0", "0")
    assert Path("step.md").read_text() == "earlier\n" + (LATEST / "summary.md").read_text()


def test_a_waiver_needs_a_reason_and_is_shown(cli):
    waiver = '[[tool.wavetank.waivers]]\ninvariant = "history-is-prefix"\n'
    configure(TORN)
    assert cli("gate").status == 1
    assert "skips" in ElementTree.parse(LATEST / "junit.xml").find(".//failure").text
    configure(f'{TORN}{waiver}reason = "<b>a|b</b> $x$ `c`"\n')
    assert cli("gate", "--allow", "no-lost-message").status == 0
    row = "| waived | history-is-prefix | &#60;b&#62;a&#124;b&#60;/b&#62; &#36;x&#36; &#96;c&#96; |"
    assert row in (LATEST / "summary.md").read_text()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("seed = 3", 'unknown key "seed"; did you mean "seeds"?'),
        ('seeds = "many"', "tool.wavetank.seeds: Expected `int"),
        ("seeds = ", "Invalid value"),
        ('waivers = [{ invariant = "true-eof" }]', "waivers[0]: missing key `reason`"),
        ('waivers = [{ invariant = "x", reason = "y" }]', '"x" is no invariant'),
        ("scenarios = []", "needs a scenario or a live target"),
        ('handlers = "nowhere.py:chat"', "cannot load nowhere.py"),
    ],
)
def test_a_bad_table_exits_2(cli, table, message):
    configure(table)
    refused = cli("gate")
    assert (refused.status, message in refused.err) == (2, True), refused.err


def test_inconclusive_never_passes(cli, monkeypatch):
    configure(QUICK)
    assert cli("gate", "--set", "faults.server-crash=0").status == 3
    assert ElementTree.parse(LATEST / "junit.xml").find(".//error") is not None
    monkeypatch.setattr(canary, "_SEEDS", 1)  # which is too few to catch it
    blind = cli("gate")
    assert (blind.status, "a planted bug was not caught" in blind.out) == (3, True)


def test_a_pin_breaks_holds_goes_stale_and_is_refreshed_or_retired(cli):
    configure(QUICK)
    found = json.loads(cli("run", "findings/01-torn-read", "--json").out)["expected"][0]["file"]
    assert cli("pin", found).status == 0
    [pin] = Path("wavetank-pins").iterdir()
    assert f"FAIL pin {pin.name}" in cli("gate", "--handlers", "original").out
    assert f"PASS pin {pin.name}" in cli("gate").out
    saved = json.loads(pin.read_text())
    saved["plan"]["faults"][0]["at"] += "-renamed"
    pin.write_text(json.dumps(saved))
    stale = cli("gate")
    assert (stale.status, f"wavetank pin --refresh {pin}" in stale.out) == (3, True)
    assert "now strikes at" in cli("pin", "--refresh", pin).out
    assert cli("gate").status == 0
    assert cli("pin", "--retire", found).status == 2
    assert (cli("pin", "--retire", pin).status, pin.exists()) == (0, False)


@pytest.mark.parametrize(
    ("server", "status"),
    [("", 0), (f'server = "{MUTANTS["poll-false-eof"].subject}"', 1)],
    ids=["sound", "broken"],
)
def test_shards_merge_into_what_one_job_gives(cli, server, status):
    def contents():
        tables = {path.name: gzip.decompress(path.read_bytes()) for path in LATEST.glob("*.gz")}
        texts = [path for path in LATEST.rglob("*.*") if path.suffix != ".gz"]
        return tables, {path: path.read_text() for path in texts}

    configure(f'scenarios = ["streams/close"]\nseeds = 130\n{server}')
    assert cli("gate").status == status
    whole = contents()
    for index in 1, 2, 3:
        cli("gate", "--shard", f"{index}/3", "--out", index)
    assert (cli("merge", 3, 1, 2).status, contents()) == (status, whole)
    assert "each of shards 1 to 3" in cli("merge", 1, 2).err
    cli("gate", "--shard", "3/3", "--out", 3, "--seed", 5)
    assert "the shards differ" in cli("merge", 1, 2, 3).err


def test_fixed_seeds_come_first_and_fresh_ones_follow_the_commit(monkeypatch):
    def seeds(commit):
        monkeypatch.setenv("GITHUB_SHA", commit)
        return list(GateBudget(seed_of_commit(), 6).seeds_for(select(["offload/crashes"])[0]))

    assert seeds("a") == seeds("a")
    assert set(seeds("a")) & set(seeds("b")) == {0, 1, 2}
