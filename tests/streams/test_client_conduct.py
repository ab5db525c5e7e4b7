"""The scenario in which a client meets a quirky server, and the rules that judge it there."""

import asyncio
import json
from pathlib import Path
from random import Random

import pytest

from wavetank.protocols.mutants import MUTANTS
from wavetank.protocols.stream_clients.drills import DRILLS
from wavetank.protocols.stream_clients.quirks import QUIRKS
from wavetank.protocols.stream_clients.script import Script
from wavetank.protocols.stream_clients.stream import Stream
from wavetank.protocols.stream_clients.system import QuirkySystem
from wavetank.protocols.streams import payloads
from wavetank.protocols.streams.library import ReferenceClient, Target
from wavetank.protocols.streams.recorder import Recorder
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan, Step
from wavetank.sim.trace import current_topic
from wavetank_model.streams.check import check

ADAPTERS = Path(__file__).parents[1] / "foreign" / "adapters.py"


def runner_for(client=None):
    [scenario] = customize(select(["streams/clients"]), {"client": client} if client else {})
    return Runner(scenario)


def violations_in(client, action, **details):
    trial = runner_for(client).run_plan(Plan(0, [Step("c", 0, action, "s1", details)], []))
    assert not trial.problem
    return trial.findings.violations


def test_every_quirk_and_drill_is_drawn():
    runner = runner_for()
    drawn = [step.details for seed in range(100) for step in runner.generate(Random(seed))]
    assert {name for each in drawn for name in each.get("quirks", ())} == set(QUIRKS)
    assert {each["drill"] for each in drawn if "drill" in each} == set(DRILLS)


@pytest.mark.parametrize("quirk", [name for name in QUIRKS if name != "bare-values"])
def test_the_model_of_servers_allows_the_quirk(quirk):
    system, history, client = QuirkySystem(), [], ReferenceClient()

    async def read(target, live):
        return [item async for item in client.reader(target, "-1", live)]

    async def use(kind):
        current_topic.set(kind)
        stream = Stream(Script(kind, (quirk,), size=3, live="sse"), system.world.stamp)
        stream.exists, system.server.app.streams[f"/{kind}"] = False, stream
        recorder = Recorder(system.transport, history, system.world.stamp, "c")
        target = Target(f"{system.url}/{kind}", payloads.CONTENT_TYPES[kind], recorder, 0, 3)
        await client.handle(target).create(payloads.values(kind, "c", {}), None)
        readers = asyncio.gather(read(target, "sse"), read(target, "long-poll"))
        writer = client.writer(target, "p", 0)
        for flavour in "spaces", "emoji", "fields":
            await writer.append(payloads.values(kind, flavour, {"flavour": flavour}))
            await asyncio.sleep(0.6)
        await writer.close_stream()
        assert await readers == [stream.content()] * 2

    async def use_each():
        for kind in payloads.KINDS:
            await use(kind)

    system.probe(use_each)
    judgement = check(history)
    assert judgement.violations == []
    assert judgement.judged["gapless-read"]


def test_a_story_names_the_value_the_quirk_and_one_rule():
    mutant = MUTANTS["base64-lines-not-joined"].subject
    details = {"kind": "bytes", "live": "sse", "coming": ["big"]}
    assert violations_in(mutant, "follow", **details) == []
    [violation] = violations_in(mutant, "follow", quirks=["many-lines"], **details)
    assert violation.rule == "reader-joins-base64"
    assert "this server spreads JSON and base64 over several" in violation.evidence
    assert "Section 5.8 (MUST)" in violation.evidence

    mutant = MUTANTS["epoch-as-float"].subject
    [violation] = violations_in(mutant, "write", epoch=3, calls=[{}])
    assert 'got Producer-Epoch "3.0"' in violation.evidence


def test_a_retry_date_comes_nearer_while_its_answer_is_delayed():
    step = Step("c", 12, "follow", "s1", {"trouble": {"name": "429-until"}})
    trial = runner_for().run_plan(
        Plan(902461, [step], [Fault("delay", "follow s1: reply", 1, 1000)])
    )
    assert trial.findings.judged["golem-contract"]
    assert trial.findings.violations == []


def test_a_call_that_ignores_its_cancellation_is_reported():
    [violation] = violations_in(f"{ADAPTERS}:Deaf", "write", calls=[{}])
    assert violation.invariant == "eventually-delivered"


@pytest.mark.parametrize(
    ("adapter", "held", "not_checked"),
    [
        ("Iterating", "complete-catch-up", "no-lost-message"),
        ("Appending", "atomic-append", "gapless-read"),
    ],
)
def test_an_adapter_with_one_part_passes_on_that_alone(cli, adapter, held, not_checked):
    client = f"{ADAPTERS}:{adapter}"
    done = cli("run", "streams/clients", "--client", client, "--seeds", 20, "--jobs", 1, "--json")
    [scenario] = json.loads(done.out)["scenarios"]
    assert (scenario["verdict"], scenario["doubts"]) == ("pass", [])
    states = [scenario["checks"][name]["state"] for name in (held, not_checked, "golem-contract")]
    assert states == ["held", "not checked", "not checked"]


def test_ours_does_not_stand_in_for_an_adapter_that_declines_everything():
    assert "declines every kind of stream" in runner_for(f"{ADAPTERS}:Declining").survey().skipped
