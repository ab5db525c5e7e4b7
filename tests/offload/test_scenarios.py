import json

import pytest

from wavetank.protocols.offload.workload import Offload
from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank_impl.offload import read_conversation

FINDINGS = {scenario.name: scenario for scenario in select(["findings"])}


@pytest.mark.parametrize("scenario", FINDINGS.values(), ids=FINDINGS)
def test_a_finding_shows_on_original_and_not_on_hardened(scenario, tmp_path):
    shown = run_campaign([scenario], Budget(), tmp_path).to_json()
    assert shown["verdict"] == "pass"
    assert {each["invariant"] for each in shown["expected"]} == set(scenario.document.expect)
    assert all(each["steps"] <= 15 for each in shown["expected"])
    repaired = run_campaign(customize([scenario], {"handlers": "hardened"}), Budget(), tmp_path)
    assert repaired.verdict == "pass"
    assert repaired.to_json()["expected"] == []


@pytest.mark.parametrize("handlers", ["original", "hardened"])
def test_the_published_example(handlers):
    [scenario] = customize(select(["offload/published-example"]), {"handlers": handlers})
    findings = Runner(scenario).run_seed(0).findings
    assert findings.violations == []
    assert findings.notes == [
        '"archive-listing-demo": 1281 messages, head 3, tail 10, 3 files in '
        ".history-archive/conversation-history/YXJjaGl2ZS1saXN0aW5nLWRlbW8"
    ]


def test_append_loads_only_the_metadata_and_the_tail_and_history_reads_no_file():
    [scenario] = select(["offload/crashes"])
    events = Runner(scenario.with_changes(faults={})).run_seed(0).events
    for number in range(2, 19):
        reads = [e.text for e in events if e.topic == f"append m{number}" and e.kind == "read"]
        assert len([text for text in reads if text.startswith("get history/segment/")]) == 1
        assert "state snapshot" not in reads
    at_endpoint = {e.text for e in events if e.topic.startswith("history") and e.node == "endpoint"}
    assert at_endpoint == {"runs the handler"}


def test_a_stall_says_who_waits_for_what():
    trial = Runner(FINDINGS["findings/07-public-apply-blocks"]).run_seed(0)
    evidence = trial.violation("eventually-delivered").evidence
    assert "writer waits for append m2" in evidence
    assert "the lock of ConversationHistoryExample/chat, which applyOffload {} holds" in evidence
    assert "applyOffload {} still fails after" in evidence


@pytest.mark.parametrize("name", ["offload/operator", "offload/object-store", "offload/upgrade"])
def test_our_reader_rebuilds_what_the_model_does(name, monkeypatch):
    finish, compared = Offload.finish, []

    async def finish_and_read(self):
        await finish(self)
        view = json.loads(self.clients.last_answer)
        ours = await read_conversation(view, self.system.archive.port)
        compared.append(view["archive"] is not None and ours == self.history[-1].messages)

    monkeypatch.setattr(Offload, "finish", finish_and_read)
    runner = Runner(select([name])[0])
    assert [runner.run_seed(seed).problem for seed in range(20)] == [""] * 20
    assert compared == [True] * 20
