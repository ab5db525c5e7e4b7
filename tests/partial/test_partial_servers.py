import json
import re
from pathlib import Path

import pytest

import wavetank
from tests.partial import broken, patchwork, subsets
from tests.peers.restate_server import PEERS
from wavetank.errors import BadInput
from wavetank.protocols.mutants import MUTANTS
from wavetank.protocols.streams.declaration import FEATURES, Declaration
from wavetank.protocols.streams.probe import declared_by, missing_in
from wavetank.report import build
from wavetank.search.catalog import customize, select
from wavetank.search.hunt import own_scenario
from wavetank.search.runner import Runner
from wavetank.search.scenario_result import ScenarioResult
from wavetank.search.summary import summary_of
from wavetank_impl.streams import StreamServer
from wavetank_model.streams.choices import CHOICES

MANUAL = Path(__file__).parents[2] / "docs/stream-servers.md"


def runner_for(scenario, module, name, **settings):
    [stock] = customize(select([f"streams/{scenario}"]), {"server": f"{module.__file__}:{name}"})
    return Runner(stock.with_changes(settings=stock.document.settings | settings))


def result_of(runner, seeds):
    result = ScenarioResult(runner.scenario, runner.survey())
    for seed in seeds:
        result.add(summary_of(runner.run_seed(seed)))
    return result


def breaks(runner, invariant):
    trials = map(runner.run_seed, range(runner.scenario.document.seeds))
    return any(each.invariant == invariant for t in trials for each in t.findings.violations)


@pytest.mark.parametrize("feature", FEATURES)
def test_the_probe_finds_one_absent_feature_whether_it_is_refused_or_ignored(feature):
    absent = {feature, "sub-offset"} if feature == "fork" else {feature}
    for answer in (400, 501) if feature in subsets.ONLY_REFUSED else (400, patchwork.IGNORES):
        server = patchwork.factory(dict.fromkeys(absent, answer))
        assert missing_in(server) & set(FEATURES) == absent


def test_the_probe_takes_no_planted_bug_for_an_absent_feature():
    hidden = []
    for name, mutant in MUTANTS.items():
        if mutant.role == "server" and mutant.scenario.startswith("streams/"):
            server = own_scenario(name).load_subjects()["server"]
            if missing_in(server, declared=Declaration()) & set(FEATURES):
                hidden.append(name)
    # To have either bug is to lack the feature, and only `has` can tell.
    assert hidden == ["delete-taken-for-append", "stream-seq-ignored"]


@pytest.mark.parametrize("seed", range(12))
def test_a_correct_server_with_some_features_breaks_no_rule(seed):
    server = getattr(subsets, f"seed_{seed}")
    assert missing_in(server) & set(FEATURES) == subsets.absent_in(seed).keys()
    for scenario in (each for each in select(["streams"]) if each.document.workload == "streams"):
        runner = runner_for(scenario.name.removeprefix("streams/"), subsets, f"seed_{seed}")
        if not runner.survey().skipped:
            trial = runner.run_seed(seed)
            assert (trial.findings.violations, trial.problem) == ([], ""), scenario.name


def test_the_barest_server_gets_a_green_gate_that_lists_each_absence_once(cli, monkeypatch):
    monkeypatch.setattr(build, "build", lambda folder: folder)
    server = "--server", f"{subsets.__file__}:bare"
    scenarios = "streams/producers", "streams/readers", "streams/forks", "streams/power-loss"
    done = cli("gate", *scenarios, *server, "--seeds", 24, "--seed", 100, "--jobs", 1)
    assert done.status == 0, done.out
    for feature in "HEAD", "Stream-Seq", "delete", "long-poll", "sse", "ETag", "`offset=now`":
        assert done.out.count(f"the server has no {feature}\n") == 1, feature
        assert f"not checked: the server has no {feature}\n" in done.out
    assert re.search(r"no-lost-message +held in", done.out)


def test_a_server_that_promises_nothing_about_power_passes_on_a_failing_disk():
    result = result_of(runner_for("power-loss", subsets, "crash_proof"), range(24))
    assert (result.verdict, result.broken) == ("pass", {}), result.doubts
    assert result.marks["eio"]
    assert 'durability = "power"' in result.not_checked["power-loss"]


@pytest.mark.parametrize(
    ("name", "scenario", "invariant"),
    [
        ("reorders", "producers", "atomic-append"),
        ("forgets", "producers", "no-lost-message"),
        ("never_syncs", "power-loss", "no-lost-message"),
        ("head_fails", "lifecycle", "fails-only-for-cause"),
        ("delete_keeps", "lifecycle", "delete-is-final"),
        ("any_seq_but_the_last", "readers", "linearizable"),
        ("echoes_tuples", "producers", "idempotent-producer"),
        ("claims_forks", "forks", "fork-isolation"),
    ],
)
def test_a_partial_server_with_a_bug_fails(name, scenario, invariant):
    assert breaks(runner_for(scenario, broken, name), invariant)


def test_a_server_that_lacks_even_appends_does_not_pass():
    result = result_of(runner_for("producers", broken, "refuses_appends"), range(8))
    assert result.verdict in ("fail", "inconclusive")
    assert not result.judged["no-lost-message"]


def test_what_is_declared_absent_is_left_out_and_the_settings_have_the_last_word():
    result = result_of(runner_for("lifecycle", broken, "disowns_its_head"), range(12))
    assert (result.broken, result.survey.absent["head"]) == ({}, "the server has no HEAD")
    held = runner_for("lifecycle", broken, "disowns_its_head", has="head")
    assert breaks(held, "fails-only-for-cause")


def test_features_can_be_declared_on_the_command_line(cli):
    done = cli("run", "streams/forks", "--set", "lacks=fork,expiry", "--jobs", 1, "--json")
    [scenario] = json.loads(done.out)["scenarios"]
    assert (done.status, scenario["verdict"]) == (3, "skipped")
    assert scenario["lacks"].keys() == {"fork", "sub-offset", "ttl", "deadline"}
    refused = cli("run", "streams/forks", "--set", "lacks=froks")
    assert (refused.status, 'did you mean "fork"' in refused.err) == (2, True)


@pytest.mark.peers
def test_a_typescript_server_declares_with_exports(tmp_path):
    (tmp_path / "server.ts").write_text(
        'export const has = "all";\n'
        'export const lacks = new Set(["head"]);\n'
        'export const choices = { stream_seq: "writer" };\n'
        "export default () => new Response(null, { status: 404 });\n"
    )
    (tmp_path / "node_modules").symlink_to(PEERS / "node_modules")
    assert declared_by(wavetank.Node(tmp_path / "server.ts")) == Declaration(
        frozenset(FEATURES) - {"head"}, frozenset({"head"}), (("stream_seq", "writer"),)
    )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"has": ["haed"]}, 'did you mean "head"'),
        ({"lacks": True}, "lacks takes a list of features"),
        ({"has": ["sub-offset"], "lacks": ["fork"]}, 'contradict each other on "sub-offset"'),
        ({"lacks": ["json", "text", "binary"]}, "needs one of json, text and binary"),
        ({"choices": ["stream"]}, "choices takes a table"),
        ({"choices": {"seq": "stream"}}, "there is no choice `seq`"),
        ({"choices": {"stream_seq": "all"}}, 'is "stream" or "writer"'),
    ],
)
def test_a_bad_declaration_names_its_fault(attributes, message):
    server = patchwork.factory({})
    vars(server).update(attributes)
    with pytest.raises(BadInput, match=message):
        declared_by(server)


def test_our_server_declares_every_feature_and_every_choice():
    declared = declared_by(StreamServer)
    assert declared.has == set(FEATURES)
    assert dict(declared.choices) == {name: each.answers[0] for name, each in CHOICES.items()}


def test_the_manual_has_every_feature_and_every_choice():
    rows = dict(re.findall(r"^\| `([\w-]+)` \|(.*)", MANUAL.read_text("utf-8"), re.MULTILINE))
    assert rows.keys() >= {*FEATURES, *CHOICES}
    for name, choice in CHOICES.items():
        assert re.findall(r'`"([\w-]+)"`', rows[name]) == list(choice.answers)
