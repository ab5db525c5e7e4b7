"""A recorded history passes only if its data was judged, and the report says how much was."""

import json
from pathlib import Path

import pytest

from tests.support import EXAMPLES
from wavetank_model.streams import settling

TEXT = {"content-type": "text/plain"}
JSON = {"content-type": "application/json"}


def line(method, status, at=None, url="/s", headers=TEXT, **more):
    says = {} if at is None else {"stream-next-offset": f"{at:03}", "stream-up-to-date": "true"}
    fields = {"method": method, "url": url, "status": status, "headers": headers}
    return fields | {"reply_headers": says} | more


def written_and_read(body, reply, headers=TEXT, url="/s"):
    return [
        line("PUT", 201, 0, url, headers),
        line("POST", 204, 3, url, headers, body=body),
        line("GET", 200, 3, url, reply=reply),
    ]


@pytest.fixture
def check(cli):
    """Each line follows the one before it."""

    def run(lines, *options, **header):
        timed = [{"start": i, "end": i + 0.5} | each for i, each in enumerate(lines)]
        Path("h.jsonl").write_text("\n".join(map(json.dumps, [header, *timed])))
        done = cli("check", "h.jsonl", "--json", *options)
        return done.status, json.loads(done.out)

    return run


SOUND = written_and_read("abc", "abc")
RECREATED = [line("PUT", 201, 0), line("DELETE", 204), line("PUT", None), SOUND[1]]
ANEW = "a PUT with no answer may have created the stream anew"


def test_a_sound_history_passes_with_its_counts(check):
    status, result = check(SOUND)
    assert (status, result["doubts"]) == (0, [])
    assert result["checks"]["no-lost-message"] == {"state": "held", "judged": 1, "unjudged": {}}
    assert result["checks"]["epoch-fencing"]["state"] == "not exercised"


def test_invented_data_fails_whichever_stream_it_was_read_from(check):
    status, result = check([*RECREATED, line("GET", 200, 3, reply="XYZ")])
    assert (status, [each["invariant"] for each in result["violations"]]) == (1, ["payload-intact"])


def test_a_loss_after_a_put_with_no_answer_fails(check):
    status, result = check([*RECREATED, line("GET", 200, 0)])
    assert (status, [each["invariant"] for each in result["violations"]]) == (
        1,
        ["no-lost-message"],
    )


def test_a_stretch_that_is_too_long_to_search_and_could_hide_a_loss_is_inconclusive(
    check, monkeypatch
):
    monkeypatch.setattr(settling, "MOST_CALLS", 4)
    status, result = check([*written_and_read("z", "z", url="/t"), *RECREATED, line("GET", 200, 0)])
    assert (status, result["doubts"]) == (3, [f"{ANEW}: line 8, line 9 of /s went unjudged"])
    assert result["checks"]["no-lost-message"]["unjudged"] == {ANEW: 1}


ALL_401 = [line("PUT", 401), line("POST", 401, body="abc"), line("GET", 401)]


@pytest.mark.parametrize(
    ("lines", "doubt"),
    [
        (ALL_401, "no operation succeeded: the only answers are 401"),
        ([line("PUT", 503), line("GET", 404)], "the only answers are 404, 503"),
        ([SOUND[0], ALL_401[1], line("GET", 200, 0)], "no data was written and then read back"),
        ([*SOUND[:2], ALL_401[2]], "no read or HEAD checked any append to the stream: line 3"),
        (written_and_read("abc", "abc", headers={}), "has no known type"),
        (
            [
                line("PUT", 201, 0, headers=TEXT | {"stream-expires-at": "2999-01-01T00:00:00Z"}),
                *SOUND[1:],
                line("GET", 404),
            ],
            "with no epoch its deadline cannot be timed: line 5",
        ),
        (
            [
                {"action": "append", "conversation": "a", "message": "m"},
                {"action": "history", "conversation": "b", "messages": []},
            ],
            "no `history` call read the append's conversation: line 2",
        ),
    ],
)
def test_a_history_whose_data_went_unjudged_is_inconclusive(check, lines, doubt):
    status, result = check(lines)
    assert (status, [doubt in each for each in result["doubts"]]) == (3, [True]), result["doubts"]


def test_what_the_protocol_leaves_open_is_only_listed(check):
    foreign, unread = line("GET", 200, 77, "/s?offset=077"), line("POST", 204, 4, body="d")
    status, result = check([*SOUND, line("GET", 429), foreign, unread])
    unjudged = {name: each["unjudged"] for name, each in result["checks"].items()}
    assert status == 0
    assert {name: reasons for name, reasons in unjudged.items() if reasons} == {
        "no-lost-message": {"no later read or HEAD covered the append": 1},
        "gapless-read": {"the read began at an offset that the stream never gave": 1},
        "fails-only-for-cause": {"the server refused for a limit of its own": 1},
    }


def test_a_waived_breach_is_shown_with_its_count(cli):
    arguments = "check", EXAMPLES / "history.jsonl", "--allow", "idempotent-producer"
    assert "waived by --allow: broken in 1 of 1 case" in cli(*arguments).out
    result = json.loads(cli(*arguments, "--json").out)
    assert (result["verdict"], result["violations"]) == ("pass", [])
    assert result["checks"]["idempotent-producer"]["state"] == "waived"
    assert [each["count"] for each in result["waived"]] == [1]


def test_waiving_a_breach_that_stopped_the_check_is_no_pass(check):
    status, result = check(written_and_read("abc", "XYZ"), "--allow", "payload-intact")
    assert (status, "a violation left" in result["doubts"][0]) == (3, True)


@pytest.mark.parametrize(
    ("body", "reply", "headers"),
    [
        ("[" * 5000, "[" * 5000, TEXT),
        (f'"{"[" * 5000}"', f'["{"[" * 5000}"]', JSON),
        ("9" * 5000, f"[{'9' * 5000}]", JSON),
        ("1e99999999999999999999", "[1E99999999999999999999]", JSON),
    ],
    ids=["brackets as bytes", "brackets in a string", "long number", "huge exponent"],
)
def test_odd_data_that_is_legal_passes(check, body, reply, headers):
    assert check(written_and_read(body, reply, headers))[0] == 0


def test_a_server_may_refuse_nan(check):
    refused = line("POST", 400, headers=JSON, body="NaN")
    assert check([*written_and_read("1", "[1]", JSON), refused])[0] == 0


SESSION = "/r/invocations/a"
PIPE = [
    line("PUT", 201, url=SESSION, headers={}),
    line("POST", 204, 1, f"{SESSION}/streams/inbox", JSON, body='"a"'),
    line("GET", 200, 1, f"{SESSION}/streams/inbox", reply='["a"]'),
    line("GET", 200, 1, f"{SESSION}/streams/outbox", reply='["A"]'),
]


@pytest.mark.parametrize("route", ["/r", "/r/", "http://localhost:9000/r"])
def test_a_session_passes_with_its_counts(check, route):
    status, result = check([*PIPE, line("GET", 200, url=SESSION, reply="{")], route=route)
    assert (status, result["checks"]["output-follows-input"]["judged"]) == (0, 1)
    assert result["checks"]["cancel-is-final"] == {
        "state": "not exercised",
        "judged": 0,
        "unjudged": {"the session's manifest cannot be read": 1},
    }


def test_what_the_sessions_model_cannot_follow_is_inconclusive(check):
    status, result = check([*PIPE, *SOUND], route="/r")
    assert (status, "the stream is not a slot of the route" in result["doubts"][0]) == (3, True)
