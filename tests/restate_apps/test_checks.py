"""What `wavetank run restate` accuses, what it doubts, and what it lets pass."""

import json
import re
from pathlib import Path

import pytest

from wavetank.search.catalog import choose, customize, select
from wavetank.search.runner import Runner

APPS = Path(__file__).with_name("apps.py")
ANSWER = 'answers={"mail.test" = {id = 7}}'


def runner_for(app, scenario, *settings):
    [chosen] = customize(select([f"restate/{scenario}"]), {"handlers": f"{APPS}:{app}"}, settings)
    return Runner(chosen)


def first_violation(app, scenario, *settings):
    trials = map(runner_for(app, scenario, *settings).run_seed, range(200))
    return next(trial.findings.violations[0] for trial in trials if trial.findings.violations)


def run(cli, app, *options, scenario="restate/crashes"):
    options = "--handlers", f"{APPS}:{app}", "--seeds", 12, "--jobs", 1, *options
    return cli("run", scenario, *options)


@pytest.mark.parametrize(
    ("app", "scenario", "expected"),
    [
        ("branching", "crashes", ['journal has: set "heads"', "replay has: sleep", "ctx.sleep("]),
        ("named_at_random", "crashes", ["journal has: run, name save ", "has: run, name save "]),
        ("dated", "replays", ['has: set "day", value "2027-01-15"', '"2027-01-16"', "date.today"]),
        ("set_order", "replays", ["set, key left", "set, key right", "ctx.set(letter, 1)"]),
        ("sometimes_waiting", "crashes", ["replay has: a wait for", "await timer"]),
    ],
)
def test_a_mismatch_shows_both_entries_and_the_line(app, scenario, expected):
    violation = first_violation(app, scenario)
    assert violation.invariant == "replay-matches-journal"
    assert ("in another process" in violation.headline) == (scenario == "replays")
    assert [text for text in expected if text not in violation.evidence] == []


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        ("posting", "sends a POST to mail.test"),
        ("replacing", "replaces latest.json"),
        ("committing", "commits to visits"),
    ],
)
def test_a_repeated_effect_is_named_with_its_line(app, expected):
    violation = first_violation(app, "crashes", ANSWER)
    assert violation.invariant == "effects-inside-run"
    assert expected in violation.evidence
    assert "apps.py:" in violation.evidence


@pytest.mark.parametrize(
    ("app", "expected"),
    [
        ("expiring", ["AttributeError", "return object().missing"]),
        ("self_calling", ["waits for the result of again", "waits for the lock of App/"]),
        ("hanging", ["abort timeout"]),
        ("writing_when_shared", ["is paused", "state"]),
    ],
)
def test_what_stays_stuck_comes_with_its_cause(app, expected):
    violation = first_violation(app, "crashes")
    assert violation.invariant == "eventually-delivered"
    assert [text for text in expected if text not in violation.evidence] == []


@pytest.mark.parametrize("app", ["spinning", "spinning_later"])
def test_a_handler_that_never_rests_ends_the_run_unjudged(app):
    trial = runner_for(app, "runs", "calls=1").run_seed(0)
    assert (trial.problem, trial.findings.violations) == ("", [])
    assert "it was still at work when the run ended" in str(trial.findings)


@pytest.mark.parametrize("app", ["mounted", "mounted_with_mail"])
def test_an_application_inside_a_web_framework_gets_its_lifespan_and_typed_inputs(app):
    trial = runner_for(app, "runs").run_seed(0)
    assert (trial.problem, trial.findings.violations) == ("", [])
    assert trial.findings.reach["App/age"].successes > 0


def test_a_sound_application_passes_and_each_handler_is_listed(cli):
    done = run(cli, "sound", "--seeds", 40, "--json", scenario="restate/replays")
    [scenario] = json.loads(done.out)["scenarios"]
    assert (done.status, scenario["doubts"]) == (0, [])
    states = {name: each["state"] for name, each in scenario["handlers"].items()}
    assert {name: state for name, state in states.items() if state != "succeeded"} == {
        "App/rolls_back": "called",
        "Forgotten/waits": "called",
        "Poller/polls": "called",
        "App/secret": "never reached",
    }


@pytest.mark.parametrize(
    ("app", "doubt", "cure"),
    [
        ("picky", "no App/login succeeded", 'examples={"App/login" = [{password = "hunter2"}]}'),
        ("untyped", 'set examples."App/loose"', 'examples={"App/loose" = [{sku = 2027-01-01}]}'),
        ("partial", "it calls Billing, which is not among", 'skip=["App/calls_away"]'),
    ],
)
def test_a_handler_that_was_not_really_tested_is_no_pass(cli, app, doubt, cure):
    done = run(cli, app, scenario="restate/operator")
    assert (done.status, doubt in done.out) == (3, True)
    assert run(cli, app, "--set", cure, scenario="restate/operator").status == 0


def test_a_missing_host_is_named_with_two_ways_to_supply_it(cli):
    done = run(cli, "mailing")
    assert done.status == 2
    assert """--set 'answers={"mail.test" = {ok = true}}'""" in done.err
    assert run(cli, "mailing", "--set", ANSWER, scenario="restate/runs").status == 0
    assert run(cli, "with_mail", scenario="restate/runs").status == 0


def test_a_misspelt_handler_in_the_settings_is_refused(cli):
    done = run(cli, "picky", "--set", 'examples={"App/logn" = [1]}')
    assert (done.status, 'did you mean "App/login"' in done.err) == (2, True)


def test_a_failure_in_another_process_replays(cli):
    found = json.loads(run(cli, "dated", "--json", scenario="restate/replays").out)["violations"]
    done = cli("replay", found[0]["file"])
    assert (done.status, "process 2" in done.out) == (1, True)
    assert cli("replay", found[0]["file"], "--handlers", f"{APPS}:branching").status == 3


def test_the_gate_tells_an_application_from_an_offload(cli):
    def workloads(handlers):
        return {each.document.workload for each in choose([], {"handlers": handlers})}

    assert workloads(f"{APPS}:sound") == workloads(f"{APPS}:with_mail") == {"restate"}
    assert "restate" not in workloads(f"{APPS.parents[2]}/examples/chat_handlers.py:chat")
    Path("pyproject.toml").write_text(
        f'[tool.wavetank]\nhandlers = "{APPS}:picky"\nseeds = 16\n'
        '[tool.wavetank.settings.examples]\n"App/login" = [{ password = "hunter2" }]\n'
    )
    done = cli("gate", "restate/runs", "--jobs", 1)
    assert (done.status, "stores-the-clock" in done.out) == (0, True)
    for name in "summary.md", "junit.xml", "report.html":
        text = Path("reports/latest", name).read_text()
        assert re.search(r"App/login.{1,160}succeeded in \d+ of", text), name


@pytest.mark.parametrize(
    "line", ["from .parts import", "from shop.parts import", "from parts import"]
)
def test_an_application_imports_its_neighbours_in_any_usual_way(cli, line):
    (package := Path("project/shop")).mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "parts.py").write_text(
        "import restate\nbell = restate.Service('Bell')\n"
        "@bell.handler()\nasync def ring(ctx): return await ctx.time()\n"
    )
    (package / "app.py").write_text(f"import restate\n{line} bell\napp = restate.app([bell])\n")
    options = "--handlers", package / "app.py:app", "--seeds", 8, "--jobs", 1
    assert cli("run", "restate/runs", *options).status == 0
