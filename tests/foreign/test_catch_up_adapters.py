import asyncio
import json
from pathlib import Path

import httpx
from durable_streams import stream

from tests.servers import ours
from tests.support import EXAMPLES
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank_impl.streams import JsonReader

ADAPTERS = Path(__file__).with_name("adapters.py")
RULE = "complete-catch-up"


def run(cli, adapter):
    client = f"{ADAPTERS}:{adapter}"
    done = cli("run", "streams/readers", "--client", client, "--seeds", 20, "--jobs", 1, "--json")
    [scenario] = json.loads(done.out)["scenarios"]
    assert (done.status, scenario["verdict"]) == (0, "pass"), scenario["doubts"]
    return scenario


def test_an_adapter_with_only_a_sound_catch_up_passes(cli):
    assert run(cli, "Iterating")["checks"][RULE]["state"] == "held"


def test_a_missing_catch_up_is_not_checked_and_passes(cli):
    scenario = run(cli, "WithoutCatchUp")
    assert scenario["checks"][RULE]["state"] == "not checked"
    assert scenario["reasons"][RULE] == "the client has no `catch_up`"


def test_a_catch_up_that_always_declines_is_missing():
    [scenario] = customize(select(["streams/readers"]), {"client": f"{ADAPTERS}:Declining"})
    assert RULE in Runner(scenario).survey().not_checked


def test_the_official_clients_silent_stop_is_found_in_a_few_seeds():
    client = f"{EXAMPLES}/python_client.py:Official"
    [scenario] = customize(select(["streams/readers"]), {"client": client})
    trials = map(Runner(scenario).run_seed, range(10))
    violation = next(filter(None, (trial.violation(RULE) for trial in trials)))
    assert "its last answer lacked Stream-Up-To-Date\nSection 5.6 (MUST)" in violation.evidence


def test_the_official_client_stops_after_a_page_of_a_real_server(tmp_path):
    items = [f"{number:02}" + "x" * 100_000 for number in range(30)]

    async def catch_up(url):
        return [item async for item in JsonReader(str, url, catch_up=True, deadline=30)]

    with ours(tmp_path, "streams") as server, httpx.Client(trust_env=False) as http:
        url = f"{server.url}/s"
        http.put(url, json=[]).raise_for_status()
        for item in items:
            http.post(url, json=item).raise_for_status()
        with stream(url, live=False, client=http, timeout=30) as response:
            assert (response.read_json(), response.up_to_date) == (items[:10], False)
        with stream(url, live=False, client=http, timeout=30) as response:
            assert list(response.iter_json()) == items
        assert asyncio.run(catch_up(url)) == items
