"""Restate applications in TypeScript get the checks and the faults that Python's do."""

import pytest

import wavetank
from tests.node.support import PROGRAMS, line_of

pytestmark = pytest.mark.peers

BANK = PROGRAMS / "bank.ts"
ANSWERS = {"answers": {"bank.test": {}}, "calls": 2, "another_process": False}


def with_charges(export):
    return {
        "restate": wavetank.Restate(f"programs/bank.ts:{export}"),
        "bank.test": wavetank.Node("programs/charges.ts"),
    }


@pytest.mark.parametrize(
    ("export", "invariant", "line"),
    [
        ("clock", "replay-matches-journal", "Date.now()"),
        ("memory", "replay-matches-journal", "++seen"),
        ("caller", "effects-inside-run", "const charge"),
        ("writer", "effects-inside-run", 'appendFile("log"'),
    ],
)
def test_a_broken_rule_is_found_with_its_line(export, invariant, line):
    with pytest.raises(wavetank.Violated) as violated:
        wavetank.check("restate/replays", handlers=f"{BANK}:{export}", seeds=2, settings=ANSWERS)
    assert invariant in str(violated.value)
    assert line_of(BANK, line) in str(violated.value)


def test_the_command_takes_a_sound_one_for_an_application_and_passes_it(cli):
    answers = 'answers={"bank.test" = {}}'
    done = cli("run", "--handlers", f"{BANK}:sound", "--set", answers, "--seeds", 12, "--jobs", 1)
    assert "FAIL" not in done.out
    assert "PASS restate/runs" in done.out
    assert "effects-inside-run      held in" in done.out


def test_a_run_that_fails_late_repeats_its_effect():
    def paying(export, service):
        @wavetank.simulation(with_charges(export), faults={"run-fails-late": 0.5}, seeds=8)
        async def test(sim):
            await sim.http.post(f"/{service}/pay")
            assert (await sim.http.get("https://bank.test/")).json() == 1

        return test

    paying("sound", "Sound")()
    with pytest.raises(wavetank.Violated, match="its run fails after its effect"):
        paying("careless", "Careless")()


def test_a_failed_assertion_in_a_handler_fails_the_test():
    @wavetank.simulation(with_charges("careless"), faults={}, seeds=1)
    async def test(sim):
        await sim.http.post("/Careless/check/send")
        await sim.calm()

    with pytest.raises(wavetank.Violated, match="the books do not balance") as violated:
        test()
    assert line_of(BANK, "assert(false") in str(violated.value)


def test_an_export_that_is_not_there():
    with pytest.raises(
        wavetank.errors.BadInput, match='unknown export "clok"; did you mean "clock"'
    ):
        wavetank.check("restate/replays", handlers=f"{BANK}:clok")
