"""The prefill, the options and the story of `live offload`."""

import asyncio
import json

import pytest

from wavetank.drive import Findings
from wavetank.errors import BadInput
from wavetank.protocols.offload import live_prefill
from wavetank.protocols.offload.live_prefill import NoOffload, Prefill
from wavetank.search.live.target import LiveTarget
from wavetank.search.live.witness import failure_of
from wavetank.search.scenario import convert
from wavetank.search.trial import Trial
from wavetank.sim.happenings import Ended, Started, Struck
from wavetank.sim.plan import Plan
from wavetank.sim.trace import Trace
from wavetank.systems.restate.ingress import Reply
from wavetank_model.offload.invariants import HISTORY_IS_PREFIX
from wavetank_model.offload.views import Read

URL = "http://127.0.0.1:1"


class Ingress:
    """Its handlers offload 48 messages once they have `first`, and again after each 48 more."""

    def __init__(self, first, append_status=200):
        self.first, self.append_status, self.messages = first, append_status, []

    async def request_directly(self, handler, key, body, idempotency_key):
        await asyncio.sleep(0)
        if handler == "append":
            self.messages.append(json.loads(body))
            return self.append_status and Reply(self.append_status, b"no")
        cold = 48 * max(0, (len(self.messages) - self.first) // 48 + 1)
        archive = {"directory": key, "messageCount": cold} if cold else None
        return Reply(200, json.dumps({"archive": archive, "recent": self.messages[cold:]}).encode())


@pytest.mark.parametrize("first", [50, 333, 1_024, 1_900])
def test_the_prefill_stops_less_than_a_round_short_of_an_offload(first):
    async def main():
        length = await (scout := Prefill(Ingress(first), "scout")).past_first_offload(2_000, 60)
        assert first + 48 - 40 < len(scout.messages) < first + 48
        await (second := Prefill(ingress := Ingress(first), "second")).up_to(length)
        assert first - 40 < len(ingress.messages) < first
        assert sorted(second.messages) == sorted(set(ingress.messages))

    asyncio.run(main())


@pytest.mark.parametrize(
    ("ingress", "seconds", "advice"),
    [
        (Ingress(101), 60, "no view showed an offload in 100 appends; raise --prefill"),
        (Ingress(101, None), 0.01, "the time allowed only 0 appends.* give more --time"),
        (Ingress(101, 500), 60, "in the prefill, append answers 500 no"),
    ],
)
def test_a_prefill_that_meets_no_offload_says_why(monkeypatch, ingress, seconds, advice):
    monkeypatch.setattr(live_prefill, "_LAST_OFFLOAD_SECONDS", 0)
    with pytest.raises(NoOffload, match=advice):
        asyncio.run(Prefill(ingress, "scout").past_first_offload(100, seconds))
    assert len(ingress.messages) <= 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"admin": URL}, "need --endpoint"),
        ({"endpoint_start": "./serve"}, "need --endpoint"),
        ({"endpoint": URL}, "does nothing alone"),
        ({"endpoint": URL, "endpoint_start": " "}, "needs a command"),
        ({"endpoint": "127.0.0.1:1", "admin": URL}, "--endpoint must look like"),
        ({"endpoint": URL, "admin": "9070"}, "--admin must look like"),
        ({"endpoint": URL, "admin": "http://me:pw@127.0.0.1:1"}, "--admin takes no credentials"),
        ({"endpoint": "https://127.0.0.1:1", "admin": URL}, "no TLS"),
        ({"protocol": "streams", "endpoint": URL, "admin": URL}, "for offload alone"),
        ({"protocol": "sessions", "prefill": 0}, "for offload alone"),
        ({"prefill": -1}, "prefill"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(BadInput, match=message):
        convert({"protocol": "offload", "url": URL} | options, LiveTarget, "live").scenario()


def test_the_story_has_the_faults_of_the_calls_that_raced_the_witness():
    trace = Trace()
    for second, (topic, what) in enumerate(
        [
            ("append m6", Started()),
            ("append m6", Struck("is long over", "partition", False)),
            ("append m6", Ended("append", "m6", "ok", False)),
            ("append m7", Started()),
            ("", Struck("crashes", "endpoint-crash", False)),
            ("append m7", Struck("holds the stream", "partition", False)),
            ("history w1", Started()),
            ("history w1", Ended("history", "w1", "torn", False)),
            ("append m7", Ended("append", "m7", "ok", False)),
        ]
    ):
        trace.add(second * 1_000_000, "node", topic, what)
    read = Read(name="history w1", start=6, end=7, outcome="ok", conversation="chat")
    findings = Findings([HISTORY_IS_PREFIX.broken(7, "Torn.", "", read.name)], history=[read])
    target = LiveTarget("offload", URL)
    trial = Trial(Plan(0, [], []), trace.events, findings, set(), [], "")
    failure = failure_of(target, target.scenario(), trial, HISTORY_IS_PREFIX.name)
    assert [(line.what, line.result) for line in failure.story] == [
        ("crashes", ""),
        ("append m7", "holds the stream"),
        ("history w1", "torn"),
    ]
