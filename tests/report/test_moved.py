"""Each command that a result prints, run as it is printed, after the folder has moved."""

import html
import json
import re
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import wavetank
from tests.report.conftest import HANDLERS


def on_the_page(markup):
    return {html.unescape(each) for each in re.findall(r'<pre class="command">(.*?)</pre>', markup)}


def in_text(text):
    return set(re.findall(r"(?m)^replay: (.*)", text))


def run(cli, command, *more):
    program, *arguments = shlex.split(command)
    assert program == "wavetank"
    return cli(*arguments, *more)


def test_every_printed_command_works_where_the_folder_is_now(nasty, cli, monkeypatch):
    monkeypatch.chdir(nasty)
    commands = on_the_page(Path("report.html").read_text(encoding="utf-8"))
    junit = "\n".join(ElementTree.parse("junit.xml").getroot().itertext())
    assert commands == in_text(Path("summary.md").read_text(encoding="utf-8")) == in_text(junit)
    result = wavetank.load(".")
    assert len(commands) == len(result.failures) > 0
    for command in commands:
        [failure] = [f for f in result.failures if f.invariant in command]
        again = run(cli, command)
        title = f"FAIL {failure.scenario}  seed {failure.plan.seed}  {failure.invariant}"
        assert (again.status, again.out.split("\n")[0]) == (1, title), again.err


def test_on_another_machine_a_replay_finds_the_checkout_or_asks_for_it(nasty, cli, monkeypatch):
    folder = Path(shutil.copytree(nasty, "downloads/report")).resolve()
    result = json.loads((folder / "result.json").read_bytes())
    result["provenance"] |= {"project": "/the/runners/folder", "commit": "abc123"}
    (folder / "result.json").write_text(json.dumps(result))
    (checkout := Path("checkout").resolve()).mkdir()
    (checkout / "mine.py").write_text(HANDLERS, encoding="utf-8")
    command = min(on_the_page((folder / "report.html").read_text(encoding="utf-8")))

    assert "run it in the folder that holds the report" in run(cli, command).err
    monkeypatch.chdir(folder)
    lost = run(cli, command)
    assert (lost.status, "at commit abc123" in lost.err) == (2, True)
    advised = lost.err.splitlines()[-1].replace("DIR", shlex.quote(str(checkout)))
    assert run(cli, advised).status == 1

    monkeypatch.chdir(shutil.copytree(folder, checkout / "ci/artifact"))
    within = run(cli, command)
    assert (within.status, within.err) == (1, f"Using the code in {checkout}.\n")
