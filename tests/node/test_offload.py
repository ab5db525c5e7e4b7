"""The offload scenarios on examples/typescript/chat.ts, and on mistakes made in it."""

import json
import re
from pathlib import Path

import pytest

import wavetank
from tests.node.support import TYPESCRIPT, changed

pytestmark = pytest.mark.peers

CHAT = TYPESCRIPT / "chat.ts"

# The commit drops a page and counts it in two writes, and a reader can come between them.
TORN = (
    (
        '  return (await ctx.get<Log>("log")) ?? { archived: 0, recent: [] };',
        '  const archived = (await ctx.get<number>("archived")) ?? 0;\n'
        '  return { archived, recent: (await ctx.get<Log>("log"))?.recent ?? [] };',
    ),
    ("(PAGE) };\n", '(PAGE) };\nctx.set("log", log); ctx.set("archived", log.archived); return;\n'),
)


def named_line(file, story):
    number = int(re.search(r"at \S*chat\.ts:(\d+)", story)[1])
    return file.read_text().split("\n")[number - 1]


def test_a_torn_read_is_found_replayed_and_pinned(cli, write):
    write("chat.ts", changed(CHAT, *TORN))
    script = '[[script]]\nfault = "endpoint-crash"\nat = "commit*: set"\namount = 500\n'
    settings = "[settings]\nappends = 2\nreads = 10\npace_ms = 100\nfirst_offload_at = 1\n"
    write("torn.toml", f'workload = "offload"\nseeds = 8\n{settings}{script}')
    found = cli("run", "torn.toml", "--handlers", "chat.ts", "--jobs", 1)
    assert found.status == 1
    assert "has appended p1..p72" in found.out
    assert re.search(r"\^ (between two writes of commit|commit has changed the state)", found.out)
    assert 'ctx.set("log", log); ctx.set("archived"' in named_line(Path("chat.ts"), found.out)
    [failure] = Path("reports").rglob("history-is-prefix-*.json")
    assert cli("replay", failure).status == 1
    assert cli("pin", failure).status == 0


def test_one_digest_whatever_the_jobs(cli):
    def run(jobs):
        # Each worker takes 32 seeds at a time, so these fall to two.
        seeds = "--seed", 29, "--seeds", 6
        done = cli(
            "run", "offload/power-loss", "--handlers", CHAT, *seeds, "--jobs", jobs, "--json"
        )
        return json.loads(done.out)

    alone, together = run(1), run(2)
    assert alone["verdict"] != "fail"
    assert alone["digest"] == together["digest"]


@pytest.mark.parametrize(
    ("mistake", "blamed"),
    [
        ((", { flush: true }", ""), "await writeFile("),
        (("await directory.sync();", ""), "await rename("),
    ],
    ids=["the file is not synced", "its directory is not"],
)
def test_a_power_loss_takes_what_was_not_synced(write, mistake, blamed):
    script = '[[script]]\nfault = "power-loss"\nat = "commit*: output"\n'
    settings = "[settings]\nappends = 1\nreads = 0\nfirst_offload_at = 1\n"
    scenario = str(write("power.toml", f'workload = "offload"\nseeds = 1\n{settings}{script}'))
    wavetank.check(scenario, handlers=str(CHAT))
    file = write("chat.ts", changed(CHAT, mistake))
    with pytest.raises(wavetank.Violated, match="archive-before-reclaim") as raised:
        wavetank.check(scenario, handlers=str(file))
    assert blamed in named_line(file, str(raised.value))
    assert "not durable yet" in str(raised.value)


def test_handlers_with_other_names(write):
    file = write("chat.ts", changed(CHAT, ("async append(", "async say(")))
    scenario = str(write("calm.toml", 'workload = "offload"\nseeds = 1\n'))
    with pytest.raises(wavetank.errors.BadInput, match="Chat has the handlers say, archive"):
        wavetank.check(scenario, handlers=str(file))
    wavetank.check(scenario, handlers=wavetank.Handlers(file, append="say"))
