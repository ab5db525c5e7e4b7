"""What the simulator finds in the official client and server, shown with no simulator."""

import json
import subprocess
from itertools import islice

import httpx
import pytest

from tests.peers.restate_server import PEERS
from tests.servers import node, ours

pytestmark = pytest.mark.peers

TEXT, JSON = {"content-type": "text/plain"}, {"content-type": "application/json"}


def run_case(*arguments):
    command = ["node", PEERS / "client-faults.mjs", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def outcome_of(*arguments):
    done = run_case(*arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    with ours(tmp_path_factory.mktemp("ours"), "streams") as server:
        yield server.url


def test_a_catch_up_read_gives_the_first_page_alone(base):
    httpx.put(f"{base}/pages", headers=JSON)
    for _ in range(30):
        assert httpx.post(f"{base}/pages", json="x" * 100_000).is_success
    assert outcome_of("firstPageOnly", f"{base}/pages") == 10


def test_the_producer_repeats_an_append_to_a_closed_stream_without_end(base):
    assert outcome_of("closedStream", f"{base}/closed") == "200 requests"


def test_data_is_repeated_when_its_control_event_was_lost():
    assert outcome_of("earlyEnd") == ["m1", "m1"]


def test_a_cut_ends_the_process_though_the_error_is_caught():
    done = run_case("cutEvents")
    assert (done.returncode, done.stdout) == (1, "")
    assert "TypeError: terminated" in done.stderr


def test_an_event_is_lost_when_a_crlf_arrives_in_two_pieces():
    assert outcome_of("splitLineEnd") == []


def test_a_reader_ends_cleanly_on_an_open_stream_after_three_short_connections():
    assert outcome_of("shortConnections") == {"items": [1, 2, 3], "closed": False}


def test_a_byte_reader_drops_the_last_event_of_a_closed_stream():
    assert outcome_of("lastChunk") == "ab"


def test_a_subscriber_is_not_told_that_the_last_page_was_cut():
    assert outcome_of("cutLastPage") == []


def test_a_cancelled_stream_ends_like_a_finished_one():
    assert outcome_of("cancelled") == []


def test_the_server_keeps_an_event_stream_open_after_a_soft_delete(tmp_path):
    with node(tmp_path) as server, httpx.Client(base_url=server.url) as http:
        http.put("/source", headers=TEXT)
        http.put("/fork", headers={"stream-forked-from": "/source"})
        with http.stream("GET", "/source?offset=-1&live=sse") as events:
            controls = (line for line in events.iter_lines() if "upToDate" in line)
            next(controls)
            assert http.delete("/source").status_code == 204
            assert http.head("/source").status_code == 410
            assert len(list(islice(controls, 3))) == 3
