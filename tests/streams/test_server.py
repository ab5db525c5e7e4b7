"""What the conformance suite leaves out."""

import pytest

JSON = {"content_type": "application/json"}
TEXT = {"content_type": "text/plain"}


@pytest.mark.parametrize(
    "message",
    [
        b"9007199254740993",
        b"1.10",
        b"-0.0",
        b"1E400",
        rb'"\u00e9\/"',
        rb'"half \ud83c"',
        b'{ "a" : 1 }',
    ],
)
def test_json_keeps_its_spelling(serve, message):
    http = serve()
    http("PUT", "/s", **JSON)
    assert http("POST", "/s", message, **JSON).status_code == 204
    assert http("POST", "/s", b"[ %s,\n0 ]" % message, **JSON).status_code == 204
    assert http("GET", "/s").content == b"[%s,%s,0]" % (message, message)


@pytest.mark.parametrize("body", [b"1,2", b"1],[2", b" ", b"NaN", b'"\xff"', b"[1,]", b'"a\nb"'])
def test_what_is_not_one_json_value_is_refused(serve, body):
    http = serve()
    http("PUT", "/s", **JSON)
    assert http("POST", "/s", body, **JSON).status_code == 400
    assert http("GET", "/s").content == b"[]"


def test_nesting_has_a_limit_that_brackets_in_strings_do_not_count_towards(serve):
    http = serve()
    http("PUT", "/s", **JSON)
    assert http("POST", "/s", b"[" * 256 + b"]" * 256, **JSON).status_code == 204
    assert http("POST", "/s", b'"\\"' + b"[" * 999 + b'"', **JSON).status_code == 204
    refused = http("POST", "/s", b"[" * 1_000_000, **JSON)
    assert (refused.status_code, refused.text) == (400, "JSON nests at most 256 levels deep\n")


def test_a_body_past_the_limit_is_refused_with_or_without_a_length(serve):
    async def chunks():
        for _ in range(3):
            yield b"1234"

    http = serve(body_bytes=10)
    http("PUT", "/s", **TEXT)
    assert [http("POST", "/s", b, **TEXT).status_code for b in (b"x" * 11, chunks())] == [413, 413]
    assert http("POST", "/s", b"x" * 10, **TEXT).status_code == 204


def test_too_many_appends_get_a_time_to_wait(serve):
    http = serve(appends_per_second=1)
    http("PUT", "/s", **TEXT)
    answers = [http("POST", "/s", b"x", **TEXT) for _ in range(20)]
    assert answers[0].status_code == 204
    assert {each.headers["retry-after"] for each in answers if each.status_code == 429} == {"1"}


def test_a_leading_space_survives_an_event(serve):
    http = serve()
    http("PUT", "/s", b"Hello\n world", stream_closed="true", **TEXT)
    assert http("GET", "/s?offset=-1&live=sse").text.startswith(
        "event: data\ndata:Hello\ndata:  world\n\n"
    )


def test_an_etag_changes_with_closure_and_with_recreation(serve):
    http, etags = serve(), []
    for _ in range(2):
        http("PUT", "/s", b"x", **TEXT)
        etags.append(http("GET", "/s").headers["etag"])
        http("POST", "/s", stream_closed="true")
        etags.append(http("GET", "/s", if_none_match=etags[-1]).headers["etag"])
        http("DELETE", "/s")
    assert len(set(etags)) == 4


@pytest.mark.parametrize(
    "headers",
    [
        {"stream_ttl": 2**64 - 1},
        {"stream_ttl": "9" * 5000},
        {"stream_expires_at": "2030-02-30T00:00:00Z"},
        {"stream_expires_at": "2030-01-01T00:00:00"},
        {"stream_expires_at": "9999-12-31T23:59:59-23:00"},
    ],
)
def test_an_impossible_expiry_is_refused(serve, headers):
    assert serve()("PUT", "/s", **headers).status_code == 400


def test_the_latest_deadline_reads_back(serve):
    http = serve()
    http("PUT", "/s", stream_expires_at="9999-12-31T23:59:59.999999Z")
    assert http("HEAD", "/s").headers["stream-expires-at"].startswith("9999-12-31T23:59:59")


def test_any_path_is_a_stream_but_the_reserved_ones(serve):
    http = serve(on_disk=True)
    created = http("PUT", "/%C3%A9 x/..%2F..%2Fetc", b"data", **TEXT)
    assert created.headers["location"].startswith("http://test/%C3%A9%20x/")
    assert http("PUT", "/f", stream_forked_from="/%C3%A9 x/..%2F..%2Fetc").status_code == 201
    assert http("GET", "/f").text == "data"
    assert http("PUT", "/v1/__ds/subscriptions/a").status_code == 501


def test_a_long_chain_of_forks_reads_and_is_cleaned_up(serve):
    http = serve()
    http("PUT", "/0", b".", **TEXT)
    for number in range(1, 1200):
        http("PUT", f"/{number}", b".", stream_forked_from=f"/{number - 1}", **TEXT)
        http("DELETE", f"/{number - 1}")
    assert http("GET", "/1199").text == "." * 1200
    http("DELETE", "/1199")
    assert http("HEAD", "/0").status_code == 404
