"""A System, a Workload and a Check of the user's get all that ours get."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import EXAMPLES

EXAMPLE = (EXAMPLES / "replicas.py").read_text()
REPAIRED = "--system", "replicas.py:Repaired"

JOURNAL = """
import wavetank

class Log:
    def __init__(self, files):
        self.files, self.size = files, 0

    async def start(self):
        self.file = await self.files.open("log")
        await self.files.sync_directory(".")
        self.size = len(await self.files.read("log"))

    async def add(self, word):
        offset, self.size = self.size, self.size + len(word) + 1
        await self.file.write(offset, f"{word};".encode())
        SYNC

    async def words(self):
        return (await self.files.read("log")).decode().replace("\\0", ";").split(";")

class Journal(wavetank.System):
    faults = ("drop", "server-crash", "power-loss")

    def start(self):
        self.serve("log", Log)

class Kept(wavetank.Check):
    name = "kept"

    def judge(self, history):
        *adds, read = history
        for add in (each for each in adds if each.outcome == "ok"):
            yield self.held(1)
            if add.details["word"] not in read.result:
                yield self.broken("A word is lost.", add.details["word"], add, read)

class Adds(wavetank.Workload):
    talks_to, checks = Journal, (Kept(),)

    def steps(self, random):
        return [wavetank.Step("c", 50 * n, "add", f"a{n}", {"word": f"w{n}"}) for n in range(1, 9)]

    async def perform(self, step):
        if step.action == "add":
            return await self.system.call("log", "add", step.details["word"])
        return await self.system.call("log", "words")

    async def finish(self):
        await self.do("read")
"""


def write_example(old="", new=""):
    assert old in EXAMPLE
    Path("replicas.py").write_text(EXAMPLE.replace(old, new))
    shutil.copy(EXAMPLES / "replicas.toml", ".")


def test_the_example_is_short():
    assert len((EXAMPLE + (EXAMPLES / "replicas.toml").read_text()).splitlines()) < 100


def test_its_bug_is_found_shrunk_replayed_pinned_and_reported(cli):
    write_example()
    done = cli("gate", "replicas.toml", "--seeds", 60, "--json")
    [found] = json.loads(done.out)["violations"]
    plan = json.loads(Path(found["file"]).read_text())["plan"]
    assert (done.status, found["invariant"]) == (1, "no-stale-read")
    assert (len(plan["steps"]) <= 3, len(plan["faults"])) == (True, 1)
    assert "A read goes back in time." in Path("reports/latest/report.html").read_text("utf-8")
    assert cli("replay", found["file"]).status == 1
    assert cli("replay", found["file"], *REPAIRED).status == 0
    assert cli("pin", found["file"]).status == 0
    repaired = cli("gate", "replicas.toml", "--seeds", 60, *REPAIRED)
    assert (repaired.status, "PASS pin" in repaired.out) == (0, True)


@pytest.mark.parametrize(("sync", "status"), [("pass", 1), ("await self.file.sync()", 0)])
def test_a_node_with_a_disk_meets_power_loss_with_no_scenario_file(cli, sync, status):
    Path("journal.py").write_text(JOURNAL.replace("SYNC", sync))
    done = cli("run", "journal.py:Adds")
    assert (done.status, "loses power" in done.out) == (status, bool(status)), done


@pytest.mark.parametrize(
    ("old", "new", "status", "message"),
    [
        ("yield self.held(1)", "pass", 3, "no-stale-read judged nothing"),
        ("judge(self, history)", "judge(self, history, disks)", 3, "does not list `disks`"),
        ("yield self.held(1)", "yield True", 3, "use held, broken, unjudged"),
        ("return version\n", "raise ConnectionError\n", 3, "no write succeeded"),
        ("self.version += 1", "self.verison += 1", 3, "replicas.py:17"),
        ("self.version += 1", "assert self.version < 3; self.version += 1", 1, "assertion"),
        ("checks = (NoStaleRead(),)", "checks = ()", 2, "nothing could fail"),
        ("checks = (NoStaleRead(),)", "checks = (NoStaleRead,)", 2, "is not an instance"),
        ('"server-pause")', '"server-paws")', 2, 'did you mean "server-pause"'),
        ("import contextlib", "import os; os._exit(0)", 2, "replicas.py"),
        ('f"{action[0]}{number}"', '"same"', 2, "two steps"),
    ],
)
def test_a_mistake_in_it_never_passes(cli, old, new, status, message):
    write_example(old, new)
    done = cli("run", "replicas.toml", *REPAIRED, "--seeds", 20)
    assert (done.status, message in done.out + done.err) == (status, True), done
