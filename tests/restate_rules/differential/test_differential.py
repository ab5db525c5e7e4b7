"""Random programs must give the same answers, state and journals on both servers."""

import os

import pytest

from tests.restate_rules.differential.record import differences, records
from tests.restate_rules.real import Real
from tests.restate_rules.simulated import Simulated
from wavetank.systems.restate import commands, invoker, server
from wavetank.systems.restate.wire import Type

AT_ONCE = 25
PROGRAMS = int(os.environ.get("WAVETANK_PROGRAMS", AT_ONCE))


def on_both(real_server, name, seeds):
    return records(Real(name, real_server), seeds), records(Simulated(name), seeds)


@pytest.mark.peers
@pytest.mark.parametrize("first", range(0, PROGRAMS, AT_ONCE))
def test_both_servers_agree(real_server, first):
    seeds = range(first, min(first + AT_ONCE, PROGRAMS))
    if found := differences(*on_both(real_server, f"programs{first}", seeds)):
        report = [f"program {seed}\n{diff}" for seed, diff in found.items()]
        pytest.fail("\n\n".join(report), pytrace=False)


def lose_clears(patch):
    patch.delitem(commands._EFFECTS, Type.CLEAR)


def list_names_alphabetically(patch):
    patch.setattr(commands, "storage_order", str)


def let_a_workflow_be_joined(patch):
    patch.setattr(server.Server, "refusal_to_join", lambda *_: None)


def retain_what_never_started(patch):
    patch.setattr(server, "_retention_us", lambda invocation: invocation.handler.retention_us)


def count_the_retries_that_a_handler_asks_for(patch):
    fail = invoker.Attempt.fail
    patch.setattr(invoker.Attempt, "fail", lambda self, setback, *_, **__: fail(self, setback))


MISTAKES = [
    lose_clears,
    list_names_alphabetically,
    let_a_workflow_be_joined,
    retain_what_never_started,
    count_the_retries_that_a_handler_asks_for,
]


@pytest.mark.peers
def test_a_wrong_simulator_differs_from_the_real_server(real_server):
    seeds = range(AT_ONCE)
    real, simulated = on_both(real_server, "mistakes", seeds)
    assert not differences(real, simulated)
    for mistake in MISTAKES:
        with pytest.MonkeyPatch.context() as patch:
            mistake(patch)
            assert differences(real, records(Simulated("mistakes"), seeds)), mistake.__name__


def test_the_first_programs_use_every_command():
    found = records(Simulated("commands"), range(AT_ONCE))
    used = {
        name
        for record in found.values()
        for invocation in record["invocations"].values()
        if invocation != "forgotten"
        for name, _ in invocation["commands"]
    }
    assert used == {Type(each).name for each in commands.WORDS}
