"""`wavetank live` on the Node server, and each finding again with no part of wavetank."""

import contextlib
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.peers.restate_server import PEERS
from tests.servers import node
from tests.support import EXAMPLES, free_port, wavetank_json

pytestmark = pytest.mark.peers

TEXT, JSON = {"content-type": "text/plain"}, {"content-type": "application/json"}
CLOSE = {"stream-closed": "true"}
MOST_RACES = 600


def test_live_finds_the_false_eof_the_duplicate_and_the_reopened_close(tmp_path):
    wanted = {"true-eof": "has ended", "idempotent-producer": "twice", "closed-is-final": ""}
    port = free_port()
    live = "live", "streams", "--url", f"http://127.0.0.1:{port}/v1", "--time", "15s"
    for attempt in range(10):  # real races are a matter of chance
        start = f"node {PEERS}/server.mjs {port} data-{attempt}"
        result = wavetank_json(*live, "--start", start, "--seed", 1000 * attempt, cwd=tmp_path)[1]
        for found in result["violations"]:
            if found["invariant"] in wanted and wanted[found["invariant"]] in found["headline"]:
                del wanted[found["invariant"]]
        if not wanted:
            return
    pytest.fail(f"not found: {wanted}")


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    with node(folder, folder / "data") as server, httpx.Client(base_url=server.url) as client:
        yield client


@pytest.fixture(scope="module", params=["on files", "in memory"])
def either(request, http, tmp_path_factory):
    if request.param == "on files":
        yield http
        return
    with node(tmp_path_factory.mktemp("node")) as server, httpx.Client(base_url=server.url) as own:
        yield own


def happens(name, race):
    with ThreadPoolExecutor(2) as pool:

        def together(one, other, gap):
            first = pool.submit(one)
            time.sleep(gap % 5 * 0.0005)
            return other(), first.result()

        return any(
            race(f"/{name}-{n}", lambda *two, n=n: together(*two, n)) for n in range(MOST_RACES)
        )


def test_values_are_changed(either):
    either.put("/big", content="9007199254740993", headers=JSON)
    assert either.get("/big").text == "[9007199254740992]"
    either.put("/space", content=" world", headers=TEXT | CLOSE)
    assert "data: world\n" in either.get("/space?offset=-1&live=sse").text


def test_a_close_in_capitals_is_ignored(either):
    either.put("/capitals", headers=TEXT)
    assert either.post(
        "/capitals", content="x", headers=TEXT | {"stream-closed": "TRUE"}
    ).is_success
    assert "stream-closed" not in either.head("/capitals").headers


def test_a_close_that_repeats_a_tuple_says_closed_and_does_not_close(either):
    producer = {"producer-id": "p", "producer-epoch": "0", "producer-seq": "0"}
    either.put("/repeat", headers=TEXT)
    either.post("/repeat", content="x", headers=TEXT | producer)
    assert "stream-closed" in either.post("/repeat", headers=CLOSE | producer).headers
    assert "stream-closed" not in either.head("/repeat").headers


def test_a_soft_deleted_stream_takes_a_close(either):
    either.put("/source", headers=TEXT)
    either.put("/fork", headers={"stream-forked-from": "/source"})
    either.delete("/source")
    assert either.head("/source").status_code == 410
    producer = {"producer-id": "p", "producer-epoch": "0", "producer-seq": "0"}
    assert either.post("/source", headers=CLOSE | producer).status_code == 204


def test_a_parked_poll_misses_the_last_message(http):
    def race(path, together):
        offset = http.put(path, headers=TEXT).headers["stream-next-offset"]
        _, poll = together(
            lambda: http.get(f"{path}?live=long-poll&offset={offset}"),
            lambda: http.post(path, content="last", headers=TEXT | CLOSE),
        )
        return poll.status_code == 204 and "stream-closed" in poll.headers

    assert happens("eof", race)


def test_an_append_undoes_a_close(http):
    def race(path, together):
        http.put(path, headers=TEXT)
        together(
            lambda: http.post(path, content="x", headers=TEXT),
            lambda: http.post(path, headers=CLOSE),
        )
        return "stream-closed" not in http.head(path).headers

    assert happens("reopened", race)


def test_an_append_undoes_a_delete(http):
    def race(path, together):
        def append():
            with contextlib.suppress(httpx.ReadTimeout):  # it may also never be answered
                http.post(path, content="x", headers=TEXT, timeout=0.1)

        http.put(path, headers=TEXT)
        deleted, _ = together(append, lambda: http.delete(path))
        return deleted.status_code == 204 and http.head(path).status_code == 200

    assert happens("undeleted", race)


def test_an_append_gets_before_the_initial_content(http):
    def race(path, together):
        together(
            lambda: http.put(path, content="first;", headers=TEXT),
            lambda: http.post(path, content="second;", headers=TEXT),
        )
        return http.get(path).text.startswith("second;")

    assert happens("overtaken", race)


def test_an_append_makes_a_source_forget_its_fork(http):
    def race(path, together):
        http.put(path, headers=TEXT)
        forked, _ = together(
            lambda: http.post(path, content="x", headers=TEXT),
            lambda: http.put(f"{path}-fork", headers={"stream-forked-from": path}),
        )
        http.delete(path)
        return forked.status_code == 201 and http.head(path).status_code == 404

    assert happens("forgotten", race)


def test_a_put_undoes_a_delete(http):
    def race(path, together):
        deleted, _ = together(lambda: http.put(path, headers=TEXT), lambda: http.delete(path))
        return deleted.status_code == 204 and http.head(path).status_code == 200

    assert happens("reborn", race)


def test_the_sample_workflow_is_sound():
    assert subprocess.run(["actionlint", *EXAMPLES.glob("ci/github*.yml")]).returncode == 0


def test_a_put_that_closes_in_capitals_matches_an_open_stream(either):
    either.put("/open", headers=TEXT)
    assert either.put("/open", headers=TEXT | CLOSE).status_code == 409
    assert either.put("/open", headers=TEXT | {"stream-closed": "True"}).status_code == 200


def test_a_deadline_with_no_zone_is_taken(either):
    deadline = {"stream-expires-at": "2099-01-31T12:00:00"}
    assert either.put("/zoneless", headers=TEXT | deadline).status_code == 201


def test_a_huge_ttl_is_rounded(either):
    either.put("/lasting", headers=TEXT | {"stream-ttl": str(2**64 - 1)})
    assert either.head("/lasting").headers["stream-ttl"] == "18446744073709552000"


def test_a_poll_from_the_start_of_an_empty_stream_does_not_wait(either):
    either.put("/empty", headers=TEXT)
    answer = either.get("/empty?offset=-1&live=long-poll")
    assert (answer.status_code, answer.content) == (200, b"")


def test_a_repeated_fork_with_no_content_type_is_refused(either):
    either.put("/trunk", headers=JSON)
    fork = {"stream-forked-from": "/trunk"}
    assert [either.put("/twig", headers=fork).status_code for _ in range(2)] == [201, 409]
