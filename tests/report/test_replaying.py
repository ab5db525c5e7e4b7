"""Replaying a seed or a failure from a loaded result."""

import hashlib
import json
import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from msgspec.structs import replace

import wavetank
from tests.support import wavetank as command
from wavetank.errors import BadInput
from wavetank.search.failure import Origin

RELEASED = Path(__file__).parents[1] / "released"
SCENARIO = """
workload = "offload"
strategy = "guided"
settings = { segment_size = 2, keep_segments = 1, appends = 30, reads = 2 }
faults = { delay = 0.05, drop = 0.02, endpoint-crash = 0.03 }
"""
# The names of its directories, and so its traces, depend on the hash seed. Some runs lose m2.
HANDLERS = """
from naming import PREFIX
from wavetank_impl.offload import Original

class Mine(Original):
    directory = staticmethod(lambda key: f"{PREFIX}{hash(key) % 1000}")

    async def append(self, ctx, message):
        if message != "m2" or ctx.random().random() < 0.6:
            await super().append(ctx, message)
"""
SEEDS = range(38, 44)  # late in a block, where guided search mutates the plans of earlier seeds


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for name, source in ("guided.toml", SCENARIO), ("mine.py", HANDLERS):
        (project / name).write_text(source)
    (project / "naming.py").write_text("PREFIX = 'a'")
    tested = "guided.toml", "--handlers", "mine.py:Mine", "--set", "appends=5"
    budget = "--seed", SEEDS[0], "--seeds", len(SEEDS), "--jobs", 1
    environment = os.environ | {"PYTHONHASHSEED": "77"}
    done = command("run", *tested, *budget, "--out", "out", cwd=project, env=environment)
    assert done.returncode == 1, done
    return project, shutil.move(project / "out", tmp_path_factory.mktemp("downloads") / "moved")


@pytest.fixture
def result(campaign, tmp_path, monkeypatch):
    """It is loaded far from its project, by a process with another hash seed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    return wavetank.load(campaign[1])


@pytest.fixture
def released(tmp_path, monkeypatch):
    with tarfile.open(RELEASED / "written.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_each_seed_replays_as_the_very_run_of_the_campaign(result):
    late_first = [SEEDS[-1], *result.runs.seed[:-1]]
    runs = {seed: result.replay("guided", seed) for seed in late_first}
    for row in result.runs.itertuples():
        run = runs[row.seed]
        assert (run.is_same, run.notes) == (True, [])
        assert run.verdict == {"clean": "pass", "violation": "fail"}[row.outcome]
        assert (run.trace.kind == "fault").sum() == row.faults
        broken = result.violations[result.violations.seed == row.seed]
        assert [each.headline for each in run.failures] == list(broken.headline)
        for calls in result.operations[result.operations.seed == row.seed].itertuples():
            of_clients = run.trace[run.trace.node.str.match("writer|reader")]
            times = of_clients[of_clients.call.str.startswith(calls.action)].groupby("call").time_ms
            assert (times.ngroups, (times.max() - times.min()).max()) == (
                calls.calls,
                pytest.approx(calls.longest_ms, abs=0.1),
            )
    assert {run.verdict for run in runs.values()} == {"pass", "fail"}
    digests = b"".join(bytes.fromhex(runs[seed]._run.digest) for seed in SEEDS)
    assert hashlib.sha256(digests).hexdigest() == result.summary["scenarios"][0]["digest"]

    assert sys.modules.keys().isdisjoint({"naming", "wavetank_subject_mine"})


def test_a_failure_replays_with_its_story_marked_in_the_trace(result):
    saved = result.failures[0]
    run = result.replay(saved)
    assert (run.verdict, run.is_same, run.failure.story) == ("fail", True, saved.story)
    last_events = run.trace[run.trace.told].reset_index().groupby("step").event.max()
    assert list(last_events) == [line.event for line in saved.story]
    assert all(cause < event for event, causes in run.trace.causes.items() for cause in causes)
    assert saved.render() in repr(run)
    assert run.diagram() in run._repr_html_()


def test_a_failure_replays_on_other_code(result):
    run = result.replay(result.failures[0], handlers="hardened")
    assert (run.failure, run.is_same) == (None, False)
    assert "handlers hardened" in repr(run)


def test_a_passing_run_and_any_of_its_rows_can_be_drawn(result):
    def numbers(diagram):
        return [int(number) for number in re.findall(r"<b>(\d+)</b>", diagram)]

    run = result.replay("guided", result.runs.query("outcome == 'clean'").seed.iloc[0])
    trace = run.trace
    assert not trace.told.any()
    assert numbers(run.diagram()) == list(trace.query("kind in ('fault', 'end')").index)
    one_call = trace[trace.call == "append m2"]
    assert numbers(run.diagram(one_call.sort_values("text"))) == list(one_call.index) != []
    assert "no step to draw" in run.diagram(trace[:0])
    assert numbers(run.diagram(trace)) == list(trace.index[:150])
    for wrong in one_call.reset_index(), trace.told, "append m2":
        with pytest.raises(BadInput, match="rows of this run's trace"):
            run.diagram(wrong)


def test_a_replay_runs_the_code_as_it_is_now_and_says_that_it_has_changed(result, campaign):
    copy = shutil.copytree(campaign[0], "copy", ignore=shutil.ignore_patterns("__pycache__"))
    Path("copy/mine.py").write_text(f"{HANDLERS}# a comment\n")
    run = result.replay("guided", 40, project=copy)
    assert (run.is_same, run.notes) == (True, ["mine.py has changed since this result was made"])
    Path("copy/naming.py").write_text("PREFIX = 'edited'")
    with pytest.warns(UserWarning, match="not the recorded run"):
        run = result.replay("guided", 40, project=copy)
    assert (run.is_same, "not the recorded run" in repr(run)) == (False, True)
    assert run.trace.text.str.contains("mkdir edited").any()
    Path("copy/mine.py").unlink()
    with pytest.raises(BadInput, match=r"mine.py:Mine is not in .*copy\. Name the folder"):
        result.replay("guided", 40, project=copy)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (["guided", 3], {}, "did not run seed 3; result.runs lists the 6"),
        (["guided"], {}, "a seed is a whole number"),
        (["guided", 40.5], {}, "a seed is a whole number"),
        (["guide", 40], {}, 'unknown scenario "guide"; did you mean "guided"'),
        ([0], {}, "takes one of result.failures"),
        (["guided", 40], {"project": "nowhere"}, "nowhere is not a folder"),
        (["guided", 40], {"handlers": object}, "handlers takes a name"),
        (["guided", 40], {"handler": "hardened"}, 'unknown role "handler"; did you mean'),
    ],
)
def test_a_mistaken_call_is_told_why(result, arguments, keywords, message):
    with pytest.raises(BadInput, match=message):
        result.replay(*arguments, **keywords)


def test_what_only_pytest_can_set_up_is_refused(result):
    with pytest.raises(BadInput, match=r"only pytest can set up test_a\.py::test_b"):
        result.replay(replace(result.failures[0], origin=Origin("test_a.py::test_b", True)))
    shutil.copytree(result.folder, "copy")
    result.summary["scenarios"][0]["recipe"]["needs_pytest"] = True
    Path("copy/result.json").write_text(json.dumps(result.summary))
    with pytest.raises(BadInput, match="only pytest can set up guided"):
        wavetank.load("copy").replay("guided", 40)


@pytest.mark.filterwarnings("ignore:this is not the recorded run")
def test_a_result_of_the_release_replays_its_failures_and_not_its_seeds(released):
    result = wavetank.load("original")
    assert result.replay(result.failures[0]).failure.headline == result.failures[0].headline
    with pytest.raises(BadInput, match="earlier release, which did not record its scenarios"):
        result.replay("offload/crashes", 0)


def test_a_real_server_is_not_replayed(released):
    result = wavetank.load(next(Path("live").rglob("result.json")).parent)
    for arguments in [result.failures[0]], [result.runs.scenario[0], result.runs.seed[0]]:
        with pytest.raises(BadInput, match="ran against a real server"):
            result.replay(*arguments)
