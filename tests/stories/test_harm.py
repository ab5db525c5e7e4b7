"""The story marks the step that did the harm, and no other."""

from functools import cache
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.stories.causality import lines_before_their_causes
from wavetank.search.catalog import customize, select
from wavetank.search.failure import Failure
from wavetank.search.hunt import own_scenario
from wavetank.search.runner import Runner
from wavetank.search.shrink import Shrinker
from wavetank.sim.faults import Fault

EXAMPLES = Path(__file__).parents[2] / "examples"


def first_failure(scenario, invariant=None):
    """As the search found it, with no shrinking."""
    runner = Runner(scenario)
    found = next(t for t in map(runner.run_seed, range(300)) if t.findings.violations)
    invariant = invariant or found.findings.violations[0].invariant
    return Failure.of(scenario, runner.run_plan(found.plan), invariant)


@cache
def finding(name, invariant):
    return first_failure(select([f"findings/{name}"])[0], invariant)


def source_of(line):
    file, number = line.code.split()[0].split(":")
    [path] = EXAMPLES.parent.glob(f"impl/**/{Path(file).parent.name}/{Path(file).name}")
    return path.read_text().split("\n")[int(number) - 1]


@pytest.mark.parametrize(
    ("name", "invariant", "step", "remark"),
    [
        ("01-torn-read", "history-is-prefix", "copy of the state", "has yet to set history/meta"),
        ("02-lazy-history", "history-is-prefix", "get history/segment", "has changed the state"),
        ("03-killed-append", "no-lost-message", "set history/segment", "go on to set history/meta"),
        ("04-stuck-reservation", "hot-state-bounded", "send offloadPrefix", "is stopped for good"),
        ("05-overwritten-archive", "history-is-prefix", "(with [])", "breaks archive-immutable"),
        ("06-stray-temporary", "history-is-prefix", ".json.tmp", "after its call has ended"),
        ("07-public-apply", "history-is-prefix", "clear history/", "breaks archive-before-reclaim"),
        ("07-public-apply-blocks", "eventually-delivered", "TypeError", "attempts fail"),
        ("09-long-key", "hot-state-bounded", "File name too long", "attempts fail"),
        ("10-power-loss", "archive-before-reclaim", "(with m1..m2)", "not durable"),
    ],
)
def test_each_finding_is_told_by_its_cause(name, invariant, step, remark):
    failure = finding(name, invariant)
    assert any(step in line.result and remark in line.harm for line in failure.story)
    assert lines_before_their_causes(failure) == []


def test_a_lost_write_comes_after_its_appends_and_before_its_loss():
    story = finding("10-power-loss", "archive-before-reclaim").story
    [write] = [line for line in story if line.harm]
    [loss] = [line for line in story if line.node == "disk"]
    assert story[0].what.startswith("append m1")
    assert write.event < next(line.event for line in story if line.fault) < loss.event
    assert ".write(" in source_of(write)


def test_one_bug_has_one_cause_whichever_rule_it_breaks():
    rules = "archive-before-reclaim", "history-is-prefix"
    lost = {finding("10-power-loss", rule).cause for rule in rules}
    reclaimed = {finding("07-public-apply", rule).cause for rule in rules}
    assert (len(lost), len(reclaimed), lost == reclaimed) == (1, 1, False)


def test_work_on_other_keys_is_left_out():
    [scenario] = customize(select(["offload/upgrade"]), {"handlers": "original"})
    runner = Runner(scenario)
    trial = runner.run_plan(replace(runner.run_seed(0).plan, steps=[], faults=[]))
    text = Failure.of(scenario, trial, "hot-state-bounded").render()
    assert ('of "a-key-of-192' in text, 'of "chat"' in text, 'of ""' in text) == (
        True,
        False,
        False,
    )


def test_a_second_commit_is_a_step_of_its_own_with_the_users_line():
    server = f"{EXAMPLES / 'sqlite_server.py'}:app"
    [scenario] = customize(select(["streams/producers"]), {"server": server})
    runner, rule = Runner(scenario), "idempotent-producer"
    shrunk = Shrinker(runner, runner.run_plan(first_failure(scenario).plan), rule).shrink()
    story = Failure.of(scenario, shrunk, rule).story
    first, second = [line for line in story if line.result.endswith("commit to messages")]
    assert (first.harm, "a second time" in second.harm) == ("", True)
    number = int(second.code.split()[0].removeprefix("examples/sqlite_server.py:"))
    assert (EXAMPLES / "sqlite_server.py").read_text().split("\n")[
        number - 1
    ].strip() == "db.commit()"


@pytest.mark.parametrize(
    ("mutant", "step"),
    [
        ("rename-unsynced", "rename to streams.log"),
        ("last-append-unsynced", "write streams.log (with m"),
        ("unsynced-file", "(with m"),
        # These lose unsynced data as well, which the same run shows to be harmless.
        ("reopened-truncated", None),
        ("replay-loses-buffer", None),
    ],
)
def test_only_a_loss_that_matters_is_blamed(mutant, step):
    blamed = [
        line for line in first_failure(own_scenario(mutant)).story if "power loss" in line.harm
    ]
    assert [step in line.result for line in blamed] == ([True] if step else [])


def test_a_power_loss_shrinks_to_a_crash_if_that_is_enough():
    [scenario] = select(["findings/01-torn-read"])
    runner = Runner(scenario)
    plan = runner.run_seed(0).plan
    [crash] = plan.faults
    harsher = Fault("power-loss", crash.at, crash.nth, crash.amount)
    trial = runner.run_plan(replace(plan, faults=[harsher]))
    assert trial.plan.faults == [harsher]
    shrunk = Shrinker(runner, trial, "history-is-prefix").shrink()
    assert "power-loss" not in [fault.kind for fault in shrunk.plan.faults]


def test_the_check_of_causal_order_can_fail():
    failure = finding("10-power-loss", "archive-before-reclaim")
    first, second, *rest = failure.story
    assert lines_before_their_causes(replace(failure, story=[second, first, *rest])) == [1]


def test_a_replay_in_another_process_ends_the_story(tmp_path):
    sound = (EXAMPLES / "orders_agent.py").read_text()
    drawn = 'await durably("draw a number", new_number, str)'
    (app := tmp_path / "careless_shop.py").write_text(sound.replace(drawn, "uuid.uuid4().hex"))
    [scenario] = customize(select(["sessions/app"]), {"app": f"{app}:shop"})
    runner = Runner(scenario)
    trial = runner.run_plan(replace(runner.run_seed(0).plan, faults=[]))
    shrunk = Shrinker(runner, trial, "replay-gives-same").shrink()
    story = Failure.of(scenario, shrunk, "replay-gives-same").story
    assert story[-1].result.startswith("replays its journal a year later")


OUTSIDE_A_RUN = """
from datetime import timedelta
import httpx, restate

mail = restate.Service("Mail")

@mail.handler()
async def send(ctx):
    {effect}
    await ctx.sleep(timedelta(seconds=90))
"""


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("sends", 'await httpx.AsyncClient().put("http://mail.test/1")'),
        ("writes", 'with open("sent", "a") as file: file.write("x")'),
    ],
)
def test_an_effect_outside_a_run_is_marked_where_a_replay_repeats_it(tmp_path, name, effect):
    (app := tmp_path / f"mail_{name}.py").write_text(OUTSIDE_A_RUN.format(effect=effect))
    subject, answers = {"handlers": f"{app}:mail"}, ['answers={"mail.test" = {}}']
    [scenario] = customize(select(["restate/crashes"]), subject, answers)
    runner = Runner(scenario)
    plan = runner.run_seed(0).plan
    trial = runner.run_plan(replace(plan, steps=plan.steps[:1], faults=[]))
    story = Failure.of(scenario, trial, "effects-inside-run").story
    assert [line for line in story if line.harm] == story[-1:]
    assert story[-1].result.startswith(f"gets the same request again, {name} ")


def test_a_late_call_is_told_though_the_fault_struck_another():
    [scenario] = select([str(EXAMPLES / "replicas.py:WritesAndReads")])
    scenario = scenario.with_changes(faults={"partition": 0.05})
    story = first_failure(scenario).story
    copies = [line for line in story if line.result.startswith("copy(")]
    versions = [int(line.result[5:-1]) for line in copies]
    assert versions != sorted(versions)
    assert any(line.code for line in copies)
