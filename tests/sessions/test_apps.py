"""`--app`: a user's agents, with inputs made from their types."""

from pathlib import Path

import pytest

from tests.support import EXAMPLES
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner

AGENTS = Path(__file__).with_name("agents.py")
OUTSIDE = (
    'answers={"words.test" = {word = "w"}}',
    'streams={"https://logs.test/in" = ["a"], "https://logs.test/out" = []}',
)


def trials(name, *assignments):
    [scenario] = customize(select(["sessions/app"]), {"app": f"{AGENTS}:{name}"}, assignments)
    return map(Runner(scenario).run_seed, range(6))


@pytest.mark.parametrize(
    ("name", "invariant", "said"),
    [
        ("fresh_id", "replay-gives-same", "tag = uuid.uuid4().hex"),
        ("this_year", "replay-gives-same", "year = datetime.date.today().year"),
        ("elapsed", "replay-gives-same", "began = monotonic()"),
        ("coin", "replay-gives-same", "if random.random() < 0.5"),
        ("default_id", "replay-gives-same", "yield Stamped(word)"),
        ("counter", "replay-gives-same", "look for a global variable"),
        ("set_order", "replay-gives-same", "the order of a set"),
        ("fresh_key", "actions-replay-alike", "key = uuid.uuid4()"),
        ("deadlock", "eventually-delivered", "it awaits no timer or action"),
    ],
)
def test_a_faulty_agent_is_caught_and_told_why(name, invariant, said):
    found = next(each for trial in trials(name) for each in trial.findings.violations)
    assert (found.invariant, said in found.evidence) == (invariant, True)


@pytest.mark.parametrize(
    ("name", "assignments"),
    [
        ("right", ()),
        ("endless", ("most_entries=20",)),
        ("calling", OUTSIDE),
        ("broken", ('examples={"broken/words" = ["1"]}',)),
    ],
)
def test_a_sound_agent_holds(name, assignments):
    done = list(trials(name, *assignments))
    assert [
        (t.problem, t.findings.violations) for t in done if t.problem or t.findings.violations
    ] == []
    assert any(reach.successes for trial in done for reach in trial.findings.reach.values())


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("broken", 3, "yield int(word)"),
        ("patterned", 2, "no made-up value fits patterned/codes"),
        ("calling", 2, "sends a request to logs.test"),
        ("charge", 2, "neither a wavetank_impl.sessions.Agent"),
    ],
)
def test_what_was_not_tested_does_not_pass(cli, name, status, said):
    done = cli("run", "sessions", "--app", f"{AGENTS}:{name}", "--seeds", 2, "--jobs", 1)
    assert (done.status, said in done.out + done.err) == (status, True)


def test_the_gate_takes_an_app_from_its_settings(cli):
    Path("pyproject.toml").write_text(f"[tool.wavetank]\napp = '{EXAMPLES}/orders_agent.py:shop'")
    done = cli("gate", "--seeds", 24, "--jobs", 1)
    assert (done.status, "sessions/app" in done.out, "sessions/pipe" in done.out) == (
        0,
        True,
        False,
    )
