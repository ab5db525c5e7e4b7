"""What `wavetank check` reads, and what it refuses."""

import json
from pathlib import Path

import pytest

from tests.support import EXAMPLES

HISTORY = (EXAMPLES / "history.jsonl").read_text()


@pytest.mark.parametrize(
    "saved",
    [HISTORY, "\ufeff" + HISTORY.replace("\n", "\r\n\r\n"), "\n".join(HISTORY.split("\n")[:0:-1])],
)
def test_a_recorded_history_is_judged_however_it_was_saved(cli, saved):
    Path("h.jsonl").write_bytes(saved.encode())
    [found] = json.loads(cli("check", "h.jsonl", "--json").out)["violations"]
    assert found["invariant"] == "idempotent-producer"
    assert cli("check", "h.jsonl", "--allow", "idempotent-producer").status == 0


APPEND = '{"action":"append","message":"a","start":0,"end":1}\n'


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("", 3, "no operation succeeded"),
        (HISTORY.split("\n", 2)[2], 3, "lacks the PUT that created /orders"),
        (HISTORY[:-20], 2, "line 5 is not one JSON object"),
        (HISTORY.replace('"status"', '"staus"'), 2, 'line 2: unknown key "staus"; did you mean'),
        ('{"format":2}', 2, "reads format 1, not 2"),
        (APPEND + '{"action":"history","messages":[],"start":2,"end":3}', 1, "no-lost-message"),
        (APPEND + '{"action":"history","messages":[],"start":1,"end":3}', 0, "PASS"),
    ],
)
def test_other_histories(cli, text, status, message):
    Path("h.jsonl").write_text(text)
    done = cli("check", "h.jsonl")
    assert (done.status, message in done.out + done.err) == (status, True), done


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"POST"', '"post"'),
        ('"GET"', '" Get "'),
        ('"Producer-Seq": "0"', '"PRODUCER-SEQ": " 0 "'),
        ('"/orders', '"http://[::1]:4437/orders'),
    ],
)
def test_another_spelling_gives_the_same_result(cli, old, new):
    Path("h.jsonl").write_text(HISTORY.replace(old, new))
    expected = cli("check", EXAMPLES / "history.jsonl", "--json")
    assert cli("check", "h.jsonl", "--json") == expected


DEEP = "[" * 5000 + "]" * 5000
PIZZA = r'"\"one pizza\""'
BAD = {
    "url": ('"/orders?offset=-1"', '"http://[::1/a"', 'line 5: url: "http://[::1/a" is not a URL'),
    "route": ('"format": 1', '"route": "//[::1/a"', 'line 1: route: "//[::1/a" is not a URL'),
    "deep field": ('"/orders"', DEEP, "line 2: JSON is nested too deeply"),
    "deep format": ('"format": 1', f'"format": {DEEP[4300:-4300]}', "line 1: format: Expected"),
    "deep body": (PIZZA, f'"{DEEP}"', "line 3: body: JSON is nested more than 500 deep"),
    "deep reply": ('"reply": "', f'"reply": "{DEEP}', "line 5: reply: JSON is nested more than"),
    "long time": ("4.1", "9" * 5000, "line 4"),
    "huge time": ("4.1", "1e300", "line 4: end: Expected `float` <="),
    "infinite time": ("4.1", "1e999", "line 4"),
    "NaN": ("4.1", "NaN", "line 4 is not one JSON object: NaN is not a number"),
    "status": ("201", "20100", "line 2: status: Expected `int` <= 599"),
    "two bodies": (PIZZA, f'{PIZZA}, "body_base64": "MQ=="', "line 3: it gives one body both"),
    "two headers": ('{"format": 1}', '{"format": 1}\n{"epoch": 5}', "line 2: unknown key"),
}


@pytest.mark.parametrize(("old", "new", "message"), BAD.values(), ids=BAD)
def test_bad_input_exits_2_with_its_line_and_cause(cli, old, new, message):
    Path("h.jsonl").write_text(HISTORY.replace(old, new))
    done = cli("check", "h.jsonl")
    assert (done.status, message in done.err) == (2, True), done.err[:300]
