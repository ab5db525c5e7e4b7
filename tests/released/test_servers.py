"""The servers carry on from the data that the release's servers left when they were killed."""

import json
import runpy

import pytest

from tests.sessions.calls import CLOSE, JSON, to_the_end
from wavetank_impl.files import LocalFiles
from wavetank_impl.sessions import SessionServer
from wavetank_impl.streams import StreamServer

BYTES = {"content_type": "application/octet-stream"}
TILL = "/tills/corner/total"
FIRST = ["a", {"n": 9007199254740993}, "b"]


def producer(name, epoch, seq):
    return {"producer_id": name, "producer_epoch": epoch, "producer_seq": seq}


@pytest.fixture
def streams(in_process, project):
    return in_process(lambda: StreamServer(LocalFiles(project / "data/streams")))


@pytest.fixture
def sessions(in_process, project):
    till = runpy.run_path(str(project / "agents.py"))["till"]
    return in_process(lambda: SessionServer([till], LocalFiles(project / "data/sessions")))


@pytest.fixture
def receipt(project):
    """What the agent of the session `open` drew, as a client saw it before the kill."""
    seen = json.loads((project / "data/sessions.json").read_bytes())["seen"]
    return seen[0].split()[1]


def test_each_stream_has_its_content(streams):
    expected = {
        "/orders": [*FIRST, "c", "d", "e"],
        "/fork": [*FIRST, "own"],
        "/fork-of-fork": [*FIRST, "own"],
        "/inside": [*FIRST, "c"],
        "/closed": ["last"],
        "/again": ["new"],
        "/ttl": ["slides"],
        "/deadline": ["stays"],
    }
    assert {path: streams("GET", path).json() for path in expected} == expected
    assert streams("GET", "/bytes").content == bytes(range(256))
    assert streams("GET", "/heir").text == "kept for its fork"


def test_an_offset_that_a_client_kept_still_resumes(streams, project):
    offset = json.loads((project / "data/streams.json").read_bytes())["offset after b"]
    assert streams("GET", f"/orders?offset={offset}").json() == ["c", "d", "e"]


def test_deletes_and_expiries_hold(streams):
    statuses = {path: streams("GET", path).status_code for path in ("/held", "/large", "/expired")}
    assert statuses == {"/held": 410, "/large": 404, "/expired": 404}
    assert streams("HEAD", "/ttl").headers["stream-ttl"] == "3600"
    assert streams("HEAD", "/deadline").headers["stream-expires-at"].startswith("2200-01-01T00:00")


def test_producers_and_closes_hold(streams):
    def post(path, body, **headers):
        return streams("POST", path, body, **JSON, **headers).status_code

    assert post("/orders", b'"e"', **producer("shop", 1, 1)) == 204
    assert post("/orders", b'"zombie"', **producer("shop", 0, 1)) == 403
    assert post("/orders", b'"f"', **producer("shop", 1, 2)) == 200
    assert post("/closed", b'"last"', **CLOSE, **producer("till", 0, 0)) == 204
    assert post("/closed", b'"more"') == 409
    assert streams("POST", "/bytes", b"x", **BYTES, stream_seq="0005").status_code == 409
    streams.restart()
    assert streams("GET", "/orders").json() == [*FIRST, "c", "d", "e", "f"]


def test_an_agent_that_was_killed_midway_carries_on(sessions, receipt):
    slots = f"{TILL}/invocations/open/streams"
    retry = sessions(
        "POST", f"{slots}/input", json.dumps([10] * 20), **JSON, **producer("till", 0, 1)
    )
    assert retry.status_code == 204
    sessions("POST", f"{slots}/input", b"100", **JSON, **CLOSE)
    totals = [1, *range(3, 204, 10), 303]
    expected = [f"corner {receipt} {total}" for total in totals]
    assert to_the_end(sessions, f"{slots}/$result").json() == expected


def test_its_fork_carries_on_from_the_cut(sessions, receipt):
    slots = f"{TILL}/forks/f/invocations/open/streams"
    sessions("POST", f"{slots}/input", b"4", **JSON, **CLOSE)
    expected = [f"corner {receipt} {total}" for total in (1, 3, 7)]
    assert to_the_end(sessions, f"{slots}/$result").json() == expected


@pytest.mark.parametrize(("session", "total"), [("ended", "5"), ("cancelled", "7")])
def test_a_session_that_was_over_stays_so(sessions, session, total):
    slots = f"{TILL}/invocations/{session}/streams"
    result = sessions("GET", f"{slots}/$result")
    assert [item.split()[2] for item in result.json()] == [total]
    assert result.headers["stream-closed"] == "true"
    assert ("stream-cancelled" in result.headers) == (session == "cancelled")
    assert sessions("POST", f"{slots}/input", b"1", **JSON).status_code == 409
