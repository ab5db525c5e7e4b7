"""A user's project, in a pytest of its own. Each printed command is run as it is printed."""

import html
import re
import shlex
import shutil
from pathlib import Path

import pytest

import wavetank
from tests.support import EXAMPLES
from wavetank import plots

pytestmark = pytest.mark.long

ORDERS = """
    import os, pytest, wavetank
    from apps import orders, retried

    @pytest.fixture
    def meal(tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        return "pizza"

    class TestOrders:
        @pytest.mark.parametrize("size", ["a b", "a-b"])
        @wavetank.simulation(lambda: orders(REPAIRED), faults={"drop": 0.3}, seeds=10)
        async def test_once(self, sim, meal, size):
            await retried(sim.http.post, "/orders", json=size + meal)
            await sim.calm()
            assert (await sim.http.get("/orders")).json() == [size + meal]
"""


def test_a_test_with_fixtures_replays_until_it_is_repaired(project, cli, monkeypatch):
    project.write("test_orders.py", ORDERS.replace("REPAIRED", "False"))
    found = project.run("PYTHONHASHSEED=7 pytest -n 2")
    assert (found.status, len(found.commands)) == (1, 2), found.text
    assert len(list(project.folder.glob("reports/tests/*/result.json"))) == 2
    [command] = [each for each in found.commands if "[a b]" in each]
    assert command.startswith(
        "PYTHONHASHSEED=7 pytest 'test_orders.py::TestOrders::test_once[a b]'"
    )

    again = project.run(command)
    assert (again.status, "['a bpizza', 'a bpizza']" in again.text) == (1, True), again.text
    file = command.partition("--wavetank-replay=")[2]
    refused = project.run(f"wavetank replay {file}")
    assert (refused.status, command in refused.text) == (2, True), refused.text

    # The command of its report works from a copy of the folder, outside the project.
    folder = project.folder / Path(shlex.split(file)[0]).parents[1]
    monkeypatch.chdir(shutil.copytree(folder, f"{project.folder}-moved"))
    page = html.unescape(plots.overview(wavetank.load(".")))
    assert "<code>pytest 'test_orders.py::TestOrders::test_once[a b]'</code>" in page
    printed = re.search(r'<pre class="command">wavetank (.*? --pytest)</pre>', page)[1]
    assert cli(*shlex.split(printed)).status == 1

    project.write("test_orders.py", ORDERS.replace("REPAIRED", "True"))
    repaired = project.run(command)
    assert (repaired.status, "assertion did not break" in repaired.text) == (0, True), repaired.text
    unmatched = project.run(f"pytest --wavetank-replay={file}")
    assert "1 failed, 1 deselected" in unmatched.text
    assert "found with hash seed 7, and this process has a random one" in unmatched.text
    assert command in unmatched.text


def test_the_example_fails_with_a_story_that_replays(project):
    project.write("test_example.py", (EXAMPLES / "test_example.py").read_text())
    found = project.run("pytest -q --wavetank-seeds 40 --wavetank-out o")
    assert "1 failed, 4 passed" in found.text, found.text
    assert "loses the 204  <- fault" in found.text
    assert "No hash seed is recorded" in found.text
    for command in found.commands[0], re.search(r"wavetank replay o/\S+", found.text)[0]:
        again = project.run(command)
        assert (again.status, "loses the 204" in again.text) == (1, True)


def test_a_script_needs_no_pytest(project):
    project.write(
        "script.py",
        """
        import wavetank
        from apps import orders

        @wavetank.simulation(orders, faults={"duplicate": 0.5}, seeds=5)
        async def once(sim):
            await sim.http.post("/orders", json="pizza")
            await sim.calm()
            assert (await sim.http.get("/orders")).json() == ["pizza"]

        if __name__ == "__main__":
            once()
        """,
    )
    [command] = project.run("python script.py").commands
    again = project.run(command)
    assert (again.status, "script.py:9: assert" in again.text) == (1, True), again.text


HYPOTHESIS = """
    import wavetank
    from apps import notes, retried
    from hypothesis import Phase, given, settings, strategies as st
    from hypothesis.stateful import invariant, rule

    PHASES = Phase.generate, Phase.shrink
    QUICK = settings(derandomize=True, deadline=None, stateful_step_count=8, phases=PHASES)


    @QUICK
    @given(wavetank.plans("streams/close", settings={"steps": 4}))
    def test_drawn(plan):
        statuses = [getattr(each, "status", None) for each in wavetank.simulate(plan)]
        assert REPAIRED or 204 not in statuses

    @QUICK
    class Notes(wavetank.Machine):
        system = staticmethod(lambda: notes(REPAIRED))
        system.__func__.durability = "process"
        faults = ["server-crash"]
        written = None

        @rule(note=st.integers())
        async def write(self, note):
            await retried(self.sim.http.put, "/note", json=note)
            self.written = note

        @invariant()
        async def it_is_kept(self):
            assert (await self.sim.http.get("/note")).json() == self.written

    TestNotes = Notes.TestCase

    @settings(QUICK, max_examples=3)
    class Idle(wavetank.Machine):
        faults = ["eio"]

    TestIdle = Idle.TestCase
"""


def test_what_hypothesis_finds_has_a_story_and_replays_until_it_is_repaired(project):
    project.write("test_drawn.py", HYPOTHESIS.replace("REPAIRED", "False"))
    found = project.run("pytest")
    assert "3 failed" in found.text, found.text
    assert "INCONCLUSIVE Idle: no operation succeeded" in found.text
    assert "INCONCLUSIVE Idle: eio never struck" in found.text
    assert "<a plan for streams/close: 2 steps, 0 faults>" in found.text
    lines = "test_drawn.py:15: assert False or 204", "test_drawn.py:31: assert (await"
    for command, line in zip(found.commands, lines, strict=True):
        again = project.run(command)
        assert (line in found.text, again.status, line in again.text) == (True, 1, True), again.text

    project.write("test_drawn.py", HYPOTHESIS.replace("REPAIRED", "True"))
    for command in found.commands:
        repaired = project.run(command)
        assert (repaired.status, "did not break" in repaired.text) == (0, True), repaired.text
