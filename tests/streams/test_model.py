"""Histories written by hand: the readings that must pass, and their neighbours that must not."""

import pytest

from tests.streams.by_hand import (
    CLOSED,
    assert_clean,
    call,
    close,
    events,
    get,
    judge,
    post,
    produce,
    put,
)
from wavetank_model.sessions.replay import count_agent
from wavetank_model.streams import gaps, settling
from wavetank_model.streams.calls import Call
from wavetank_model.streams.check import check
from wavetank_model.streams.history import Consumed, Declared, Exchange, Outage

FORK = {"path": "/f", "headers": {"stream-forked-from": "/s"}}
FORKED = [put(), put(**FORK)]
TTL = {"headers": {"stream-ttl": "10"}}
LATE = {"start": 100, "end": 101}
STALE_SEQ = [put(), post(b"a;", 204, 2, headers={"stream-seq": "5"}, client="one")]
UNCERTAIN = [put(), call("DELETE", 204), put(None), post(b"abc", 204, 3)]

ALLOWED = {
    "a stale epoch on a closed stream gets 403 or 409": [
        put(), produce(b"a;", 1, 0, 200, 2), close(2),
        produce(b"b;", 0, 0, 403, says={"producer-epoch": "1"}),
        produce(b"b;", 0, 0, 409, 2, says=CLOSED),
    ],
    "a 409 for the retry of a write that landed": [
        put(), produce(b"a;", 0, 0, None), close(2), produce(b"a;", 0, 0, 409, 2, says=CLOSED),
        get(b"a;", 2, says=CLOSED),
    ],
    "a 410 for a write that landed": [
        put(), post(b"a;", 410, end=9), get(b"a;", 2), call("DELETE", 204),
        call("PUT", None, start=0.7, **FORK),
    ],
    "a duplicate with no offset": [put(), produce(b"a;", 0, 0, 200, 2), produce(b"a;", 0, 0, 204)],
    "an unknown producer above 0, refused": [put(), produce(b"a;", 0, 5, 409)],
    "an unknown producer above 0, accepted": [put(), produce(b"a;", 0, 5, 200, 2), get(b"a;", 2)],
    "an offset past the tail": [put(), get(b"", 77, after=77), post(b"a;", 204, 2)],
    "Stream-Seq for each writer": [
        *STALE_SEQ, post(b"b;", 204, 4, headers={"stream-seq": "1"}, client="other"),
    ],
    "Stream-Seq for the stream": [
        *STALE_SEQ, post(b"b;", 409, headers={"stream-seq": "1"}, client="other"),
    ],
    "a delete under a long-poll gives 204": [
        put(), get(b"", 0, 0, {"stream-cursor": "1"}, status=204, query="live=long-poll&", end=9),
        call("DELETE", 204),
    ],
    "an expired source gives 404 or 410": [
        put(**TTL), call("PUT", 201, 0, **FORK), call("HEAD", 410, **LATE),
        call("HEAD", 404, start=102, end=103),
    ],
    "a PUT that adds a charset": [
        put(), *(put(s, headers={"content-type": "text/plain; charset=utf-8"}) for s in (200, 409)),
    ],
    "an event turns CR into LF, and the last omits upToDate": [
        put(), post(b"a\r\nb", 204, 4), close(4), events("a\ndata:b", 4, ',"streamClosed":true'),
    ],
    "a PUT that an append raced gives the later tail": [
        call("PUT", 201, 2, end=1.7), post(b"a;", 204, 2), get(b"a;", 2),
    ],
    "a page ends inside an append": [
        put(), post(b"abcd;", 204, 5), get(b"ab", 2, fresh=False), get(b"cd;", 5, after=2),
    ],
    "a cached answer is old": [put(), post(b"a;", 204, 2), get(b"", 0, says={"age": "3"})],
    "an unknown append lands much later": [put(), post(b"a;", None), get(b"", 0), get(b"a;", 2)],
    "an unknown append shows in the tail alone": [put(), post(b"a;", None), call("HEAD", 200, 2)],
    "a plain append and its copy": [
        put(), post(b"a;", 204, 2), post(b"a;", None, start=7), get(b"a;a;", 4, **LATE),
    ],
    "a recreated stream starts afresh": [
        put(), produce(b"a;", 0, 0, 200, 2), call("DELETE", 204), put(),
        produce(b"b;", 0, 0, 200, 2), get(b"b;", 2),
    ],
    "either life of a stream may hold what was written to it": [
        *UNCERTAIN, post(b"d;", 204, 5), get(b"abcd;", 5), get(b"abcd", 4, fresh=False),
    ],
    "a stream from before the history holds anything": [
        get(b"old", 3), call("DELETE", 204), put(),
    ],
}  # fmt: skip

TWICE = [put(), produce(b"a;", 0, 0, None), produce(b"a;", 0, 0, 200, 4), get(b"a;a;", 4)]
BROKEN = [
    ("no-lost-message", [put(), post(b"a;", 204, 2), get(b"", 0)]),
    ("no-lost-message", [put(), post(b"a;", 204, 2), post(b"b;", 204, 2), get(b"b;", 2)]),
    ("no-lost-message", [put(), post(b"a;", 204, 2), call("HEAD", 404)]),
    ("no-lost-message", [put(**TTL), call("HEAD", 404, start=9, end=9.5)]),
    ("idempotent-producer", TWICE),
    ("idempotent-producer", [*TWICE[:2], produce(b"a;", 0, 0, 204), get(b"", 0)]),
    ("epoch-fencing", [put(), produce(b"a;", 1, 0, 200, 2), produce(b"b;", 0, 0, 200, 4)]),
    ("atomic-append", [put(), post(b"abcd;", None), get(b"ab", 2)]),
    ("stable-offsets", [put(), post(b"a;", 204, 2), post(b"b;", 204, 2)]),
    ("payload-intact", [put(), post(b" a;", 204, 3), events(" a;", 3, ',"upToDate":true')]),
    ("payload-intact", [put(), post(b"a;", 204, 2), get(b"\xef\xbf\xbd", 2)]),
    ("payload-intact", [*UNCERTAIN, get(b"XYZ", 3)]),
    ("payload-intact", [*UNCERTAIN, get(b"abcXYZ", 6)]),
    ("true-eof", [put(), get(b"", 0, says=CLOSED)]),
    ("closed-is-final", [put(), close(0), call("HEAD", 200, 0)]),
    ("closed-is-final", [put(), close(0), post(b"a;", 204, 2)]),
    ("delete-is-final", [put(), call("DELETE", 204), call("HEAD", 200, 0)]),
    ("delete-is-final", [put(), post(b"a;", 204, 2), call("DELETE", 204), put(), get(b"a;", 2)]),
    ("expires-on-time", [put(**TTL), call("HEAD", 200, 0, **LATE)]),
    ("fork-isolation", [*FORKED, post(b"a;", 204, 2), get(b"a;", 2, path="/f")]),
    ("linearizable", [put(), post(b"a;", 409, headers={"content-type": "a/b"}), get(b"a;", 2)]),
    ("linearizable", [put(), post(b"a;", 204, 4), post(b"b;", 204, 2)]),
    ("linearizable", [put(), get(b"a;", 2, says={"age": "0"}), post(b"a;", 204, 2)]),
    ("linearizable", [put(end=5), put()]),
    ("linearizable", [*STALE_SEQ, post(b"b;", 204, 4, headers={"stream-seq": "1"}, client="one")]),
    ("complete-answers", [put(), post(b"a;", 204)]),
]  # fmt: skip


@pytest.mark.parametrize("calls", ALLOWED.values(), ids=ALLOWED)
def test_allowed(calls):
    assert_clean(judge(calls))


@pytest.mark.parametrize(("invariant", "calls"), BROKEN)
def test_broken(invariant, calls):
    judgement = judge(calls)
    assert invariant in [violation.invariant for violation in judgement.violations]
    assert judgement.judged[invariant] > 0


def test_a_duplicate_breaks_one_rule_and_says_that_it_is_a_should():
    [violation] = judge(TWICE).violations
    assert "SHOULD" in violation.evidence


def test_a_refused_close_in_capitals_breaks_only_the_rule_of_form():
    [violation] = judge([put(), post(b"", 400, headers={"stream-closed": "TRUE"})]).violations
    assert violation.invariant == "complete-answers"


def test_a_reopened_stream_names_the_append_that_raced_its_close():
    racing = post(b"a;", 204, 2, start=1, end=2.4)
    [violation] = judge([put(), racing, close(2), get(b"a;", 2)]).violations
    assert violation.witnesses == ("call 1", "call 2", "call 3")


def test_what_a_server_declares_is_not_held_against_it():
    dropped = [put(), post(b"a;", 204, 2), call("GET", 410)]
    assert judge(dropped).violations
    assert_clean(judge(dropped, drops_old_data=True))
    assert_clean(judge(TWICE, forgets_producers=True))


def too_long(calls):
    """The same calls in a history that is not searched."""
    return [*calls, *[call("HEAD", None)] * settling.MOST_CALLS]


def test_values_that_cannot_be_told_apart_take_the_search():
    alike = [put(), post(b"a", 204, 1), post(b"aa", 204, 3)]
    assert_clean(judge([*alike, get(b"aaa", 3)]))
    assert judge([*alike, get(b"aa", 3)]).violations
    judgement = judge(too_long([*alike, get(b"aaa", 3)]))
    assert (judgement.violations, len(judgement.undecided)) == ([], 1)


def test_a_search_that_runs_out_of_steps_leaves_the_gaps(monkeypatch):
    assert gaps.UNANSWERED_PUT not in judge(UNCERTAIN).skipped
    monkeypatch.setattr(settling, "MOST_STEPS", 2)
    assert gaps.UNANSWERED_PUT in judge(UNCERTAIN).skipped


EMPTY_EVENTS = call("GET", 200, query="live=sse&offset=-1", name="reader", start=5, end=6)


@pytest.mark.parametrize(
    ("others", "broken"),
    [
        ([put(), call("DELETE", 204, start=5.5, end=7)], []),
        ([put(headers={"stream-ttl": "5"})], []),
        ([put()], ["fails-only-for-cause"]),
        ([put(), call("DELETE", 204, start=8, end=9)], ["fails-only-for-cause"]),
        ([put(), call("DELETE", 404, path="/other", start=5.5, end=7)], ["fails-only-for-cause"]),
    ],
)
def test_a_reader_may_fail_on_an_empty_event_stream_only_if_the_stream_could_vanish(others, broken):
    reader = Consumed(
        name="reader", start=4, end=6.5, outcome="ok", path="/s", offset="-1", ending="error",
        error="transport",
    )  # fmt: skip
    calls = [{"name": "other", "start": 0, "end": 1, **each} for each in [*others, EMPTY_EVENTS]]
    history = sorted([reader, *(Exchange(**each) for each in calls)], key=lambda each: each.start)
    assert [
        each.invariant for each in check(history, Declared(faultless=True)).violations
    ] == broken


A = post(b"a;", 204, 2)
LIBRARY = {"by_library": True}
FENCED = produce(b"b;", 0, 0, 403, says={"producer-epoch": "1"})
BUSY = call("GET", 429, says={"retry-after": "1"}, **LIBRARY)

# An invariant, a history that is just short of a case of it, and the call that makes one.
CASES = [
    ("no-lost-message", [put(), get(b"", 0), A], get(b"a;", 2)),
    ("no-lost-message", [put(), A], call("HEAD", 200, 2)),
    ("idempotent-producer", [put(), A], produce(b"b;", 0, 0, 200, 4)),
    ("epoch-fencing", [put(), produce(b"a;", 1, 0, 200, 2)], FENCED),
    ("atomic-append", [put(), A], get(b"a;", 2)),
    ("stable-offsets", [put()], A),
    ("gapless-read", [put(), A, get(b"", 77, after=77)], get(b"a;", 2)),
    ("payload-intact", [put(), get(b"", 0), A], get(b"a;", 2)),
    ("true-eof", [put(), A, get(b"a", 1, fresh=False)], get(b"a;", 2)),
    ("closed-is-final", [put(), close(0)], call("HEAD", 200, 0, says=CLOSED)),
    ("delete-is-final", [call("HEAD", 404), put(), call("DELETE", 204)], call("HEAD", 404)),
    ("expires-on-time", [put(**TTL), call("HEAD", 200, 0)], call("HEAD", 404, **LATE)),
    ("fork-isolation", [*FORKED, get(b"", 0)], get(b"", 0, path="/f")),
    ("linearizable", [put(), call("HEAD", 429)], call("HEAD", 200, 0)),
    ("complete-answers", [put(401)], put()),
    ("fails-only-for-cause", [put(401), put(429), put(503), put(None)], put()),
    ("honours-retry-after", [put(), BUSY], get(b"", 0, **LIBRARY, **LATE)),
    (
        "pending-append-unchanged",
        [put(), produce(b"a;", 0, 0, None, **LIBRARY)],
        produce(b"a;", 0, 0, 200, 2, **LIBRARY),
    ),
]


@pytest.mark.parametrize(("invariant", "calls", "case"), CASES)
def test_only_what_could_break_a_rule_counts_for_it(invariant, calls, case):
    before, after = judge(calls), judge([*calls, case])
    assert_clean(after)
    assert (before.judged[invariant], after.judged[invariant]) == (0, 1)


DEADLINE = {"headers": {"stream-expires-at": "2999-01-01T00:00:00Z"}}
SKIPPED = [
    (gaps.UNANSWERED_PUT, "no-lost-message", UNCERTAIN),
    (gaps.RACING_PUTS, "no-lost-message", [put(end=2.7), call("DELETE", 204), put(), A]),
    (
        gaps.RACING_LIVES,
        "gapless-read",
        [put(), get(b"", 0, end=9), call("DELETE", 204), put()],
    ),
    (gaps.NO_CREATION, "no-lost-message", [A]),
    (gaps.UNLIKE_PUTS, "no-lost-message", [put(None), put(None, body=b"b;"), A]),
    (gaps.UNKNOWN_SOURCE, "fork-isolation", [put(**FORK), get(b"a;", 2, path="/f")]),
    (gaps.ALIKE_APPENDS, "gapless-read", [put(), A, post(b"a;;", 204, 5), get(b"a;a;;", 5)]),
    (gaps.AFTER_VIOLATION, "no-lost-message", [put(), A, get(b"??", 2)]),
    (
        gaps.UNPLACED_READ,
        "payload-intact",
        [put(), post(b"b;", None), call("HEAD", 200, 2), post(b"c;", None), get(b"c;", 4, 2)],
    ),
    (gaps.NEVER_READ, "no-lost-message", [put(), A]),
    (gaps.UNREAD_APPEND, "no-lost-message", [put(), A, call("DELETE", 204)]),
    (gaps.FOREIGN_OFFSET, "gapless-read", [put(), get(b"", 77, after=77)]),
    (gaps.UNKNOWN_PRODUCER, "idempotent-producer", [put(), produce(b"a;", 0, 5, 409)]),
    (gaps.NO_EPOCH, "expires-on-time", [put(**DEADLINE), call("HEAD", 200, 0)]),
    (gaps.NOT_AUTHORIZED, "fails-only-for-cause", [put(), call("GET", 403)]),
]


@pytest.mark.parametrize(("gap", "invariant", "calls"), SKIPPED, ids=[g.why for g, *_ in SKIPPED])
def test_what_is_skipped_is_counted_with_its_reason(gap, invariant, calls):
    assert judge(too_long(calls)).unjudged[invariant, gap.why] == 1


RESTARTED = [put(**TTL), call("HEAD", 200, 0, start=50, end=51), call("HEAD", 200, 0, **LATE)]


def test_a_ttl_may_start_again_at_a_restart_and_must_then_run_out():
    crash = Outage(name="server-crash", start=5, moves_clock=False)
    assert_clean(judge(RESTARTED[:2], crash))
    assert [each.rule for each in judge(RESTARTED, crash).violations] == ["expires"]


def test_expiry_is_unjudged_once_the_clock_may_have_moved():
    judgement = judge(RESTARTED, Outage(name="outage", start=5))
    assert_clean(judgement)
    assert judgement.judged["expires-on-time"] == 0
    assert judgement.unjudged == {("expires-on-time", gaps.ACROSS_OUTAGE.why): 1}


@pytest.mark.parametrize(("crashes", "replayed"), [([], 0), ([-1], 0), ([0.7], 1)])
def test_only_a_crash_tests_an_agents_replay(crashes, replayed):
    calls = [
        Call(Exchange(name="agent", start=seq, end=seq + 0.5, **produce(b"a", 0, seq, 200, seq)))
        for seq in range(2)
    ]
    cases = count_agent(calls, crashes, retries=3)
    assert (cases["replay-repeats-nothing"], cases["producer-diverged"]) == (replayed, 2)


@pytest.mark.parametrize(
    ("missed_at", "invariant", "headline"),
    [
        (12, "expires-on-time", "/s expires early, although it is in use."),
        (9, "no-lost-message", "/s is gone before its expiry, though nobody deleted it."),
    ],
)
def test_a_stream_that_goes_too_soon_is_lost_data(missed_at, invariant, headline):
    read, miss = (
        get(b"", 0, start=7, end=8),
        call("HEAD", 404, start=missed_at, end=missed_at + 0.1),
    )
    [violation] = judge([put(**TTL), read, miss]).violations
    assert (violation.invariant, violation.headline) == (invariant, headline)
    assert (violation.harm, violation.witnesses) == ("lost-data", ("call 0", "call 1", "call 2"))


def test_a_fork_that_vanishes_beside_its_source_is_lost_and_not_badly_isolated():
    [violation] = judge([*FORKED, call("HEAD", 404, path="/f")]).violations
    assert violation.invariant == "no-lost-message"


def test_what_a_read_should_have_given_holds_nothing_that_was_sent_later():
    repeats = events("a;a;", 2)
    calls = [put(), post(b"a;", 204, 2), repeats, post(b"b;", 204, 4), get(b"a;b;", 4)]
    assert judge(calls).violations[0].contrast[:2] == ('"a;"', '"a;a;"')
