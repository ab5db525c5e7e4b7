"""What the exact model of routes must allow."""

from wavetank.search.catalog import select
from wavetank.search.runner import Runner
from wavetank.sim.plan import Plan, Step

SLOTS = "/gallery/demo/split/invocations/s1/streams"
FORK = "/gallery/demo/split/forks/f1/invocations/s1/streams/numbers"


def test_a_fork_may_start_with_an_empty_array():
    close = {"method": "POST", "path": f"{SLOTS}/photo", "headers": {"stream-closed": "true"}}
    headers = {"content-type": "application/json", "stream-forked-from": f"{SLOTS}/numbers"}
    fork = {"method": "PUT", "path": FORK, "headers": headers, "body": "[]"}
    steps = [Step("client", 20, "append", "a1", close), Step("client", 1000, "fork", "f1", fork)]
    [scenario] = select(["sessions/routes"])
    findings = Runner(scenario).run_plan(Plan(0, steps, [])).findings
    assert [each.status for each in findings.history if each.name == "fork f1"] == [201]
    assert findings.violations == []
