"""Our client, against the official client conformance suite."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.peers.restate_server import PEERS
from tests.servers import node

pytestmark = pytest.mark.peers

ADAPTER = sys.executable, Path(__file__).with_name("client_adapter.py")
PAGE = Path(__file__).parents[2] / "docs/streams.md"
VARIABLE = "WAVETANK_CLIENT_SUITE"
PACKAGE = "@durable-streams/client-conformance-tests"
# Resolved at once, since each test runs in a folder of its own.
SUITE = os.environ.get(VARIABLE) and Path(os.environ[VARIABLE]).resolve()


@pytest.mark.skipif(not SUITE, reason=f"set {VARIABLE} to the folder of the package {PACKAGE}")
def test_each_case_passes_or_is_listed_in_the_manual(tmp_path):
    assert (SUITE / "dist/index.js").is_file(), f"{VARIABLE}: {SUITE} has no dist/index.js"
    report = tmp_path / "report.json"
    command = ["node", PEERS / "client-conformance.mjs", SUITE, report, *ADAPTER]
    subprocess.run(command, check=True, timeout=600)
    results = json.loads(report.read_text())
    failed = {each["test"]: each["error"] for each in results if not each["passed"]}
    section = PAGE.read_text("utf-8").partition("## Conformance")[2]
    rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert set(failed) == set(re.findall(r"`(.+?)`", " ".join(rows))), failed
    skipped = [each["skipReason"] for each in results if each.get("skipped")]
    assert [reason for reason in skipped if "missing features" in reason] == []
    assert len(results) - len(skipped) >= 267


def test_the_adapter_reports_what_the_client_did(tmp_path):
    """It needs no suite, so the adapter is kept in step with the client everywhere."""
    producer = {"producerId": "p", "epoch": 0, "autoClaim": True}
    counter = {"name": "X-Count", "valueType": "counter"}
    dialogue = [
        ("read", {}, {"errorCode": "NOT_FOUND", "status": 404}),
        ("create", {"contentType": "text/plain", "data": "a"}, {"status": 201}),
        ("set-dynamic-header", counter, {"success": True}),
        ("append", {"data": "b", "seq": 2}, {"headersSent": {"X-Count": "1"}}),
        ("append", {"data": "x", "seq": 1}, {"errorCode": "SEQUENCE_CONFLICT"}),
        ("idempotent-append-batch", producer | {"items": ["c", "d"]}, {"success": True}),
        ("read", {"live": "sse", "waitForUpToDate": True}, {"upToDate": True}),
        ("idempotent-close", producer | {"data": "e"}, {"success": True}),
        ("read", {}, {"chunks": [{"data": "abcde"}], "streamClosed": True}),
        (
            "validate",
            {"target": {"target": "idempotent-producer", "epoch": -1}},
            {"success": False},
        ),
        ("delete", {}, {"success": True}),
        ("head", {}, {"errorCode": "NOT_FOUND"}),
    ]
    with node(tmp_path) as server:
        commands = [{"type": "init", "serverUrl": server.url}]
        commands += [{"type": name, "path": "/s", **fields} for name, fields, _ in dialogue]
        lines = "".join(f"{json.dumps(each)}\n" for each in [*commands, {"type": "shutdown"}])
        output = subprocess.check_output(ADAPTER, input=lines, text=True, timeout=120)
    _, *results, _ = map(json.loads, output.splitlines())
    for (_, _, expected), result in zip(dialogue, results, strict=True):
        assert expected.items() <= result.items()
