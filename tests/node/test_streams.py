"""The stream scenarios on the official client and server, through the adapters in examples/."""

import pytest

import wavetank
from tests.node.support import TYPESCRIPT, changed
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner

pytestmark = pytest.mark.peers

CLIENT, SERVER = TYPESCRIPT / "official-client.ts", TYPESCRIPT / "official-server.ts"


def test_the_official_client_stops_after_one_page():
    with pytest.raises(wavetank.Violated, match="A catch-up read ends before the data does"):
        wavetank.check("streams/readers", client=str(CLIENT), seeds=4)


def test_the_official_producer_never_gives_up_on_a_closed_stream(write):
    scenario = calm_scenario(write, "{ write = 4, close = 1 }")
    with pytest.raises(wavetank.Violated, match="repeats a refused request without end"):
        wavetank.check(scenario, client=str(CLIENT))


def test_the_official_server_ignores_a_close_in_capitals():
    with pytest.raises(wavetank.Violated, match='lacks Stream-Closed, though "TRUE" was sent'):
        wavetank.check("streams/pairs", server=str(SERVER), seeds=1, settings={"streams": 6})


def calm_scenario(write, mix):
    return str(write("calm.toml", f'workload = "streams"\nseeds = 6\n[settings]\nmix = {mix}\n'))


def test_with_no_fault_and_one_page_the_official_client_passes(write):
    scenario = calm_scenario(write, "{ write = 4, follow = 2, catch_up = 1 }")
    wavetank.check(scenario, client=str(CLIENT))


def test_a_writer_that_sends_nothing_is_caught(write):
    lazy = write("lazy.ts", changed(CLIENT, ("producer.append(data);", "")))
    with pytest.raises(wavetank.Violated, match="was acknowledged, and is not in the stream"):
        wavetank.check(calm_scenario(write, "{ write = 1 }"), client=str(lazy))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("export function read() {}", "exports no `reader`, `writer` or `catchUp`"),
        ("export async function reader() {}", "has an async `reader`"),
        ("export async function* reader() { yield new Uint8Array(1); }", "must yield values"),
    ],
)
def test_a_mistaken_adapter(write, text, message):
    scenario = calm_scenario(write, "{ follow = 1 }")
    with pytest.raises(wavetank.errors.BadInput, match=message):
        wavetank.check(
            scenario, client=str(write("adapter.ts", text)), settings={"content": "json"}
        )


def test_alone_the_official_client_breaks_only_the_rules_of_its_known_faults():
    [scenario] = customize(select(["streams/clients"]), {"client": str(CLIENT)})
    trials = list(map(Runner(scenario).run_seed, range(25)))
    broken = {each.rule for trial in trials for each in trial.findings.violations}
    assert "reader-takes-every-page" in broken
    assert all(rule.startswith(("reader-", "client-ends-its-calls")) for rule in broken)
    for invariant in "no-lost-message", "atomic-append", "true-results":
        assert sum(trial.findings.judged[invariant] for trial in trials)
