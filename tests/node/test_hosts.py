"""`wavetank.Node` in a test."""

import httpx
import pytest

import wavetank

pytestmark = pytest.mark.peers

STORE = """
    import { appendFileSync, existsSync, readFileSync } from "node:fs";
    import { createServer } from "node:http";

    export const durability = "power";

    createServer((request, response) => {
      if (request.method === "GET") {
        return response.end(existsSync("log") ? readFileSync("log") : "");
      }
      try {
        STEPS
      } catch {
        response.destroy();
      }
    }).listen(80);
"""
SAVE = 'appendFileSync("log", request.url);'
ANSWER = "response.end();"


def keeping_what_it_acknowledged(file, fault):
    @wavetank.simulation(wavetank.Node(file), faults={fault: 0.05}, seeds=20)
    async def test(sim):
        saved = []
        for name in "abcd":
            try:
                await sim.http.post(f"/{name}")
                saved.append(name)
            except httpx.TransportError:
                await sim.calm()
        await sim.calm()
        log = (await sim.http.get("/")).text
        assert all(name in log for name in saved), "an acknowledged write is lost"

    return test


def test_a_crash_lands_inside_a_synchronous_call(write):
    sound = write("sound.ts", STORE.replace("STEPS", SAVE + ANSWER))
    keeping_what_it_acknowledged(sound, "server-crash")()
    with pytest.raises(wavetank.Violated, match="loses power"):
        keeping_what_it_acknowledged(sound, "power-loss")()


def test_an_answer_leaves_before_the_program_blocks(write):
    hasty = write("hasty.ts", STORE.replace("STEPS", ANSWER + SAVE))
    with pytest.raises(wavetank.Violated, match="an acknowledged write is lost"):
        keeping_what_it_acknowledged(hasty, "eio")()


def test_an_error_that_would_end_node_fails_the_test_with_a_story(write):
    script = write(
        "script.ts",
        """
        export function report(): void {
          void fetch("https://api.test/", { method: "POST" });
        }
        """,
    )
    api = write("api.ts", "export default () => new Response();")
    hosts = {"api.test": wavetank.Node(api), "script": wavetank.Node(script)}

    @wavetank.simulation(hosts, faults={"disconnect": 0.3}, seeds=10)
    async def test(sim):
        try:
            await sim.call("script", "report")
        except OSError:
            return

    with pytest.raises(wavetank.Violated, match="Nothing handles TypeError: fetch failed") as found:
        test()
    assert "script.ts:2" in str(found.value)
