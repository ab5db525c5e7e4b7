"""What a program finds in the Node child."""

import asyncio

import pytest

import wavetank
from tests.node.support import PROGRAMS, line_of, real_call, simulated_call
from wavetank.sim.faults import SERVER_CRASH, Fault
from wavetank.systems.node import child

pytestmark = pytest.mark.peers

AMBIENT = PROGRAMS / "ambient.ts"
DAY_MS = 86_400_000


@pytest.mark.parametrize("name", ["promisedFiles", "otherFiles", "order", "library"])
def test_it_behaves_as_plain_node_does(name, tmp_path):
    file = PROGRAMS / "ordinary.mjs"
    assert simulated_call(file, name) == real_call(file, name, cwd=tmp_path)


def test_http_behaves_as_in_plain_node(tmp_path):
    file = PROGRAMS / "talking.mjs"
    assert simulated_call(file, "calls", "streams.test") == real_call(file, "calls", cwd=tmp_path)


def test_every_clock_follows_the_simulation():
    seen = simulated_call(AMBIENT, "clocks", DAY_MS)
    assert seen == {"passed": [DAY_MS] * 6, "days": ["1/16/2027", "Jan 16 2027"]}


def test_every_random_number_follows_the_seed():
    first, again, other = (simulated_call(AMBIENT, "numbers", seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert all(mine != theirs for mine, theirs in zip(first, other, strict=True))


def test_a_crash_loses_all_that_the_program_kept():
    system = wavetank.Node(AMBIENT)

    async def look():
        before = [await system.call("server", "keep") for _ in range(2)]
        crash = Fault(SERVER_CRASH.name, "", amount=1)
        system.world.clock.after(0, system.server.process.crash, crash, "")
        await asyncio.sleep(1)
        return *before, await system.call("server", "keep")

    assert system.probe(look) == ([1] * 4, [2] * 4, [1] * 4)


def test_what_cannot_be_undone_does_not_reach_the_next_run():
    assert [simulated_call(AMBIENT, "keepForGood") for _ in range(2)] == [False, False]


def test_a_child_is_replaced_before_it_grows(monkeypatch):
    monkeypatch.setattr(child, "_MOST_LIVES", 1)
    simulated_call(AMBIENT, "keep")
    assert [each for each in child._running if each.program.path == AMBIENT] == []


def test_printing_reaches_python_even_with_half_a_character(capsys):
    simulated_call(AMBIENT, "say", "wave 🌊")
    assert capsys.readouterr() == ("wave 🌊\n", "wave \ufffd")


def test_a_log_names_the_lines_of_the_source(capsys):
    simulated_call(AMBIENT, "log")
    printed = capsys.readouterr().out
    assert printed.startswith("as pino does\nError: with a stack")
    assert line_of(AMBIENT, "with a stack") in printed


@pytest.mark.parametrize(
    "text",
    [
        "export default { fetch: async (request) => Response.json(await request.json()) };",
        """
        const { createServer } = require("http");
        if (require.main === module) createServer((asked, answer) => asked.pipe(answer)).listen(80);
        """,
        """
        import { createServer } from "node:http";
        import { mkdir } from "node:fs/promises";
        mkdir(`${__dirname}/data`).then(() => createServer((a, b) => a.pipe(b)).listen(8080));
        """,
        """
        import { lookup } from "node:dns";
        import { createServer } from "node:http";
        lookup("localhost", { all: true }, (_, [{ address }]) => {
          createServer((a, b) => a.pipe(b)).listen({ host: address, port: 3000 });
        });
        """,
    ],
    ids=["an exported handler", "CommonJS", "a late start", "as Fastify does"],
)
def test_each_way_to_serve(write, text):
    @wavetank.simulation(wavetank.Node(write("src/the server.ts", text)), faults={}, seeds=1)
    async def test(sim):
        assert (await sim.http.post("/", json=[1])).json() == [1]

    test()
