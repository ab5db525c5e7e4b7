"""What cannot be simulated ends the run, and its line is named."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import wavetank
from tests.node.support import PROGRAMS, line_of, simulated_call
from wavetank.sim.blame import Unsupported
from wavetank.systems.node import child

pytestmark = pytest.mark.peers

UNRULY = PROGRAMS / "unruly.ts"


@pytest.mark.parametrize(
    ("name", "line", "what"),
    [
        ("socket", "const socket", "opens a real socket"),
        ("caught", "connect({", "opens a real socket"),
        ("webSocket", "const webSocket", "opens a real socket"),
        ("name", "const name", "opens a real socket"),
        ("hidden", "const hidden", "opens a real socket"),
        ("child", "const child", "starts a real process"),
        ("thread", "const thread", "starts a real thread"),
        ("native", "const native", "uses lmdb, whose native code cannot be simulated"),
        ("zipping", "const zipping", "starts work outside the simulation"),
        ("channel", "const channel", "starts work outside the simulation"),
        ("waiting", "const waiting", "waits in real time through Atomics.wait"),
        ("link", "const link", "calls symlink of node:fs/promises, which is not simulated"),
        ("age", "const age", "reads the mtime of a file"),
        ("stranger", "const stranger", "sends a request to stranger.test, which is not in"),
        ("exit", "const exit", "exits with status 3"),
        ("forgotten", "const forgotten", "throws RangeError: nobody waits, and nothing catches it"),
        ("spin", "n < 0", "blocks the event loop"),
        ("spinOnPromises", "await null", "blocks the event loop"),
        ("spinOnImmediates", "await setImmediate", "yields in a loop that does not end"),
    ],
)
def test_it_is_named_with_its_line(name, line, what):
    with pytest.raises(Unsupported) as refused:
        simulated_call(UNRULY, name)
    assert f"{line_of(UNRULY, line)} {what}" in str(refused.value)


def test_a_child_that_is_killed_is_named_and_replaced():
    system = wavetank.Node(PROGRAMS / "ambient.ts")

    async def look():
        for each in child._running - set(child._idle):
            os.kill(each.pid, signal.SIGKILL)
        await system.call("server", "keep")

    with pytest.raises(Unsupported, match=r"runs .*ambient.ts was ended by SIGKILL"):
        system.probe(look)
    assert simulated_call(PROGRAMS / "ambient.ts", "keep") == [1] * 4


def test_a_child_in_an_endless_loop_does_not_outlive_a_killed_parent():
    script = f"""
import wavetank
from wavetank.systems.node import child
child.BLOCKING_SECONDS = 1_000
system = wavetank.Node({str(UNRULY)!r})
async def look():
    print(*(each.pid for each in child._running), flush=True)
    await system.call("server", "spin")
system.probe(look)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        status = Path(f"/proc/{int(parent.stdout.readline())}/stat")
        wait_until(lambda: status.read_text().split()[2] == "R")
        parent.kill()
    wait_until(lambda: has_ended(status))


def has_ended(status):
    try:
        return status.read_text().split()[2] == "Z"
    except OSError:
        return True


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("const a = 1;\nconst b = ;", "app.ts:2: Unexpected"),
        ('import "left-pad/x";', "run: npm install left-pad"),
        ('import "./gone.ts";', 'app.ts:1: Could not resolve "./gone.ts"'),
        ("\nconst a = 1;\nthrow new TypeError('no key');", "TypeError: no key, and nothing"),
        ("export const a = 1;", "starts no server, and exports no Restate service"),
        (
            'import { createServer } from "node:http";\ncreateServer(() => {}).listen(1);',
            "run: npm install @restatedev/restate-sdk@latest",
        ),
    ],
    ids=["syntax", "package", "file", "throws", "nothing", "no SDK"],
)
def test_a_file_that_cannot_be_tested(cli, write, text, message):
    write("app.ts", text)
    done = cli("run", "restate/crashes", "--handlers", "app.ts", "--jobs", 1)
    assert done.status == 2
    assert message in " ".join(done.err.split())
