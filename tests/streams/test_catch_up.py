"""Catch-up reads: our reader, and the model's rule on histories written by hand."""

import asyncio

import pytest

from tests.streams.test_client import URL, Script, collect, kind_of
from tests.streams.test_model import FORK, TTL, call, get, post, produce, put
from tests.support import simulated
from wavetank_impl.streams import ByteReader, JsonReader
from wavetank_model.streams import gaps
from wavetank_model.streams.check import check
from wavetank_model.streams.history import Consumed, Exchange

RULE = "complete-catch-up"


def page(offset, body, *flags):
    return 200, {"stream-next-offset": offset} | {f"stream-{flag}": "true" for flag in flags}, body


@pytest.mark.parametrize(
    "last_pages",
    [
        [page("2", b"[2]", "up-to-date")],
        [page("2", b"[2]", "closed")],
        [page("2", b"[2]"), page("2", b"[]", "up-to-date")],
        [page("2", b"[2]"), page("2", b"[]")],
    ],
)
@simulated
async def test_our_reader_takes_every_page_and_never_waits(last_pages):
    script = Script(page("1", b"[1]"), *last_pages, (400,))
    reader = JsonReader(int, URL, catch_up=True, transport=script)
    assert (await collect(reader), reader.offset) == ([1, 2], "2")
    assert ["live=" in url for url, *_ in script.sent] == [False] * (1 + len(last_pages))
    assert asyncio.get_running_loop().time() == script.times[0]


@pytest.mark.parametrize(
    ("answer", "kind"),
    [((404,), "not-found"), (page("1", b"", "closed", "cancelled"), "cancelled")],
)
@simulated
async def test_our_reader_does_not_end_cleanly_on_part_of_a_stream(answer, kind):
    script = Script(page("1", b"a"), answer)
    assert await kind_of(collect(ByteReader(URL, catch_up=True, transport=script))) == kind


def judge(before, requests, gave, after=(), offset="-1", path="/s"):
    """The calls follow each other, and the read is under way during its own `requests`."""
    own = [each | {"name": "reader", "path": path} for each in requests]
    history = [
        Exchange(**{"name": f"call {i}", "start": i, "end": i + 0.5, **each})
        for i, each in enumerate([*before, *own, *after])
    ]
    read = Consumed(
        name="reader", start=len(before) - 0.1, end=len(before) + len(own) - 0.1, outcome="ok",
        path=path, offset=offset, data=gave, ending="caught-up",
    )  # fmt: skip
    return check([*history, read])


A, B = post(b"a;", 204, 2), post(b"b;", 204, 4)
BOTH = [put(), A, B]
FIRST_PAGE, SECOND_PAGE, WHOLE = get(b"a;", 2, fresh=False), get(b"b;", 4, 2), get(b"a;b;", 4)
AGE = {"age": "3"}
LACKED = "its last answer lacked Stream-Up-To-Date"

SHORT = {
    "the first page alone": (LACKED, BOTH, [FIRST_PAGE], b"a;"),
    "a cached page that never reached the tail": (
        LACKED, BOTH, [get(b"a;", 2, says=AGE, fresh=False)], b"a;",
    ),
    "an append that only its duplicate acknowledged": (
        LACKED, [put(), A, produce(b"b;", 0, 0, None), produce(b"b;", 0, 0, 204)],
        [FIRST_PAGE], b"a;", [WHOLE],
    ),
    "the content of the PUT": (LACKED, [call("PUT", 201, 4, b"a;b;")], [FIRST_PAGE], b"a;"),
    "what a fork inherited": (
        LACKED, [*BOTH, call("PUT", 201, 4, **FORK)], [FIRST_PAGE], b"a;", [], "-1", "/f",
    ),
    "beside an append that may have landed": (
        LACKED, [*BOTH, WHOLE, post(b"c;", None)], [FIRST_PAGE], b"a;",
    ),
    "an error is swallowed": ("was a 503", BOTH, [FIRST_PAGE, call("GET", 503)], b"a;"),
    "an expiry after the first page is swallowed": (
        "was a 404", [put(headers={"stream-ttl": "1"}), A, B],
        [FIRST_PAGE, call("GET", 404, end=4.8)], b"a;",
    ),
    "the last page is dropped": ("had Stream-Up-To-Date", BOTH, [FIRST_PAGE, SECOND_PAGE], b"a;"),
}  # fmt: skip


@pytest.mark.parametrize("name", SHORT)
def test_a_read_that_stops_short_is_told_with_what_it_missed(name):
    why, *history = SHORT[name]
    [violation] = judge(*history).violations
    assert violation.invariant == RULE
    assert violation.headline == "A catch-up read ends before the data does."
    assert "never gave " in violation.evidence
    assert "b;" in violation.evidence
    assert why in violation.evidence


# How many cases the read is, the gap for which it is unjudged, and the history.
SOUND = {
    "every page of an open stream": (1, None, BOTH, [FIRST_PAGE, SECOND_PAGE], b"a;b;"),
    "an append that was under way": (
        1, None, [put(), A, B | {"end": 9}], [get(b"a;", 2)], b"a;", [WHOLE],
    ),
    "from the tail": (0, None, BOTH, [get(b"", 4, 4)], b"", [], "004"),
    "from now": (0, None, BOTH, [get(b"", 4, query="offset=now")], b"", [WHOLE], "now"),
    "a cache says up to date": (0, gaps.STALE_TAIL, BOTH, [get(b"a;", 2, says=AGE)], b"a;"),
    "a cache keeps a page of a deleted stream": (
        0, gaps.CACHED_LIFE, [put(), A, call("DELETE", 204), put(), post(b"c;", 204, 2)],
        [get(b"a;", 2, says=AGE)], b"a;",
    ),
    "the stream has expired": (
        0, gaps.ALREADY_GONE, [put(**TTL) | {"start": -99, "end": -98},
        A | {"start": -97, "end": -96}], [call("GET", 404)], b"",
    ),
    "an append may have landed": (
        0, gaps.READ_AHEAD, [put(), A, post(b"b;", None)], [get(b"a;", 2)], b"a;",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_read_is_counted_or_left_unjudged(name):
    cases, gap, *history = SOUND[name]
    judgement = judge(*history)
    assert (judgement.violations, judgement.judged[RULE]) == ([], cases)
    assert [why for rule, why in judgement.unjudged if rule == RULE] == ([gap.why] if gap else [])


def test_a_read_that_repeats_a_page_is_not_gapless():
    judgement = judge(BOTH, [FIRST_PAGE, SECOND_PAGE], b"a;a;b;")
    assert [each.invariant for each in judgement.violations] == ["gapless-read"]


def test_a_server_that_says_up_to_date_too_early_gets_the_blame():
    judgement = judge(BOTH, [get(b"a;", 2)], b"a;")
    assert [each.invariant for each in judgement.violations] == ["no-lost-message"]
