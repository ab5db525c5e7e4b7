import pytest

from tests.sessions.calls import CLOSE, INBOX, JSON, OUTBOX, SESSION, in_fork, to_the_end

TUPLE = {"producer_id": "p", "producer_epoch": 0, "producer_seq": 0}
FROM_START = {"stream_forked_from": INBOX, "stream_fork_offset": "-1"}


@pytest.fixture
def http(host):
    http = host(forks_per_second=1_000)
    http("POST", INBOX, b'["a","b"]', **JSON, **TUPLE)
    http("POST", INBOX, b'["c","d"]', **JSON, **CLOSE)
    to_the_end(http, OUTBOX)
    return http


def test_a_fork_carries_on_from_its_cut_with_no_producers(http):
    assert (
        http("PUT", in_fork(INBOX), b'"x"', stream_fork_sub_offset=3, **FROM_START).status_code
        == 201
    )
    http.restart()
    assert http("POST", in_fork(INBOX), b'"y"', **JSON, **TUPLE, **CLOSE).status_code == 200
    assert to_the_end(http, in_fork(OUTBOX)).json() == list("ABCXY")
    assert http("GET", OUTBOX).json() == list("ABCD")
    fork = http("GET", in_fork(SESSION)).json()["fork"]
    assert (fork["sourcePath"], fork["subOffset"]) == (INBOX, 3)


def test_a_cut_in_an_output_keeps_the_input_as_it_was_then(http):
    cut = {"stream_forked_from": OUTBOX, "stream_fork_offset": "-1", "stream_fork_sub_offset": 1}
    assert http("PUT", in_fork(OUTBOX), b'"x"', **cut).status_code == 403
    assert http("PUT", in_fork(OUTBOX), **cut).status_code == 201
    inbox = http("GET", in_fork(INBOX))
    assert (inbox.json(), "stream-closed" in inbox.headers) == (["a", "b"], False)


def test_an_exact_retry_holds_even_after_the_source_has_gone(http):
    assert http("PUT", in_fork(INBOX), b'"x"', **FROM_START, **CLOSE).status_code == 201
    http("DELETE", INBOX)
    assert http("PUT", in_fork(INBOX), b'"x"', **FROM_START, **CLOSE).status_code == 200
    assert http("PUT", in_fork(INBOX), b'"y"', **FROM_START, **CLOSE).status_code == 409
    assert http("PUT", in_fork(INBOX, "g"), **FROM_START).status_code == 409
    assert http("PUT", in_fork(INBOX, "g"), stream_forked_from=in_fork(INBOX)).status_code == 201


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"stream_forked_from": OUTBOX},
        {"stream_forked_from": INBOX.replace("/s/", "/other/")},
        {"stream_forked_from": INBOX.replace("demo", "other")},
        {"stream_forked_from": in_fork(INBOX)},
        {**FROM_START, "stream_fork_sub_offset": 5},
        {**FROM_START, "stream_fork_offset": "0" * 16 + "_" + "9" * 16},
    ],
)
def test_a_bad_source_or_cut_gives_400(http, headers):
    assert http("PUT", in_fork(INBOX), **headers).status_code == 400


@pytest.mark.parametrize(
    ("limit", "status"),
    [({"forks": 2}, 409), ({"forks_per_second": 1}, 429), ({"fork_bytes": 9}, 413)],
)
def test_fork_limits(host, limit, status):
    http = host(**limit)
    http("POST", INBOX, b'"a long message"', **JSON)
    answers = [http("PUT", in_fork(INBOX, fork), stream_forked_from=INBOX) for fork in range(20)]
    assert status in [answer.status_code for answer in answers]
