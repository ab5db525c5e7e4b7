"""Small histories of one session with a TTL of 100 s. Each request takes a tenth of a second."""

import json
import math

import pytest

from tests.sessions.calls import BASE, INBOX, OUTBOX, SESSION, in_fork
from wavetank_model.sessions.check import check
from wavetank_model.sessions.route import Route
from wavetank_model.streams.history import Declared, Exchange, Limits, Outage

JSON, TTL = {"content-type": "application/json"}, {"stream-ttl": "100"}


def call(at, method, path, status, headers=None, says=None, **fields):
    end, outcome = (at + 0.1, "ok") if status else (math.inf, "unknown")
    times = {"name": f"{method} at {at}", "start": at, "end": end, "outcome": outcome} | fields
    heads = {"headers": headers or {}, "reply_headers": says or {}}
    return Exchange(method=method, path=path, status=status, **heads, **times)


def create(at, status=201, headers=TTL, path=SESSION):
    return call(at, "PUT", path, status, headers)


def append(at, item, tail, status=204, **headers):
    says = {"stream-next-offset": f"{tail:03}"} if status == 204 else {}
    return call(at, "POST", INBOX, status, JSON | headers, says, body=json.dumps(item).encode())


def read(at, *items, path=INBOX, **fields):
    says = JSON | {"stream-next-offset": f"{len(items):03}", "stream-up-to-date": "true"}
    return call(at, "GET", path, 200, says=says, reply=json.dumps(items).encode(), **fields)


def manifest(at, tail=0):
    entry = {"name": "inbox", "closed": False, "cancelled": False, "deleted": False}
    reply = json.dumps({"streams": [entry | {"nextOffset": f"{tail:03}"}]}).encode()
    return call(at, "GET", SESSION, 200, reply=reply)


def look(at, status, path=SESSION):
    return call(at, "HEAD", path, status)


def fork(at):
    headers = {"stream-forked-from": INBOX, "stream-fork-offset": "001"}
    return call(at, "PUT", in_fork(INBOX), 201, headers, JSON | {"stream-next-offset": "001"})


FIRST_LIFE = [create(0), append(1, "a", 1), read(2, "a")]
SECOND_LIFE = [*FIRST_LIFE, create(200), append(201, "b", 1)]

SOUND = {
    "each life has its own items": [*SECOND_LIFE, read(202, "b"), read(203, "B", path=OUTBOX)],
    "a refresh that gains under a tenth is skipped": [create(0), read(9), look(100, 404)],
    "or is not": [create(0), read(9), look(108, 200)],
    "the manifest refreshes": [create(0), manifest(50), look(140, 200)],
    "a restart starts the TTL again": [create(0), Outage(name="", start=90), look(180, 200)],
    "a PUT with no answer began a life": [*FIRST_LIFE, create(150, None), read(151)],
    "or it did not": [*FIRST_LIFE, create(95, None), read(101, "a")],
    "a slow read met the first life": [*SECOND_LIFE, read(90, "a", end=300), read(202, "b")],
    "or the second": [*SECOND_LIFE, read(90, "b", end=300)],
    "a lost append reached the second life": [
        *(*FIRST_LIFE, append(3, "b", 0, None), create(200), read(201, "b")),
    ],
    "a fork of the second life": [
        *(*SECOND_LIFE, read(202, "b"), fork(203), read(204, "b", path=in_fork(INBOX))),
    ],
    "Stream-Seq goes back": [
        create(0),
        *(append(n, f"m{n}", n, **{"stream-seq": str(9 - n)}) for n in (1, 2)),
        read(3, "m1", "m2"),
    ],
}

BROKEN = {
    "lasts-its-time": [[create(0), look(95, 404)], [create(0), create(95)]],
    "use-refreshes": [
        [create(0), read(50), look(139, 404)],
        [*FIRST_LIFE, read(50, "a"), create(120)],
    ],
    "manifest-refreshes": [[create(0), manifest(50), look(139, 404)]],
    "idle-session-expires": [
        [create(0), look(50, 200), look(103, 200)],
        [create(0), create(50, 200), look(103, 200)],
        [*FIRST_LIFE, fork(3), look(106, 200, in_fork(SESSION))],
    ],
    "only-put-revives": [
        [create(0), look(101, 404), append(102, "a", 1)],
        [*FIRST_LIFE, fork(3), read(90, "a"), look(104, 404, in_fork(SESSION)), fork(105)],
    ],
    "one-expiry": [
        [create(0), create(1, 200, {"stream-ttl": "99"}, INBOX)],
        [create(0), create(1, 200, {}, INBOX)],
        [create(0), create(1, 409)],
    ],
    "stream-seq-is-ignored": [[create(0), append(1, "a", 0, 409, **{"stream-seq": "1"})]],
    "limits-as-declared": [
        [create(0), append(1, "a", 0, 429)],
        [create(0), append(1, "a", 0, 413)],
    ],
}

WRONG_CONTENT = {
    "an item is lost before the expiry": [*FIRST_LIFE, read(3)],
    "an item outlives the expiry": [*FIRST_LIFE, create(200), read(201, "a")],
    "an item is invented": [*FIRST_LIFE, create(150, None), read(151, "x")],
    "the output is of the first life": [*SECOND_LIFE, read(202, "b"), read(203, "A", path=OUTBOX)],
    "the manifest gives an old tail": [create(0), read(1), append(2, "a", 1), manifest(3, 0)],
    "a fork has the items of the first life": [
        *(*SECOND_LIFE, read(202, "b"), fork(203), read(204, "a", path=in_fork(INBOX))),
    ],
}


def judged(history):
    return check(Route(BASE), history, Declared(limits=Limits(2**20, 8, 25)))


@pytest.mark.parametrize("history", SOUND.values(), ids=SOUND)
def test_a_sound_history_is_judged_whole(history):
    tally = judged(history)
    assert (tally.violations, tally.suspects) == ([], {})


@pytest.mark.parametrize(
    ("rule", "history"), [(rule, each) for rule in BROKEN for each in BROKEN[rule]]
)
def test_a_breach_cites_its_rule(rule, history):
    assert rule in [each.rule for each in judged(history).violations]


@pytest.mark.parametrize("history", WRONG_CONTENT.values(), ids=WRONG_CONTENT)
def test_the_content_of_an_expiring_session_is_judged(history):
    assert not judged(history[:-1]).violations
    assert history[-1].name in judged(history).violations[0].witnesses
