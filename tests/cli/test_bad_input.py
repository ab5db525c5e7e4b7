import json
from pathlib import Path

import pytest

HEAD = 'workload = "offload"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('workload = "OFFLOAD"', ['did you mean "offload"']),
        (HEAD + "sedes = 3", ['"sedes"', 'did you mean "seeds"']),
        (HEAD + "[settings]\nsegmentsize = 3", ["settings", 'did you mean "segment_size"']),
        (HEAD + '[settings]\nwriters = "two"', ["settings.writers", "Expected `int`"]),
        (HEAD + "[settings]\nappends = 1_000_000", ["settings.appends", "<= 20000"]),
        (HEAD + '[settings]\narchive = "file"', ["settings.archive", 'did you mean "files"']),
        (HEAD + "[faults]\ndrop = 1.5", ["faults.drop", "<= 1"]),
        (HEAD + "[faults]\ndrop = nan", ["faults.drop"]),
        (HEAD + "[faults]\nendpoint_crash = 0.1", ['did you mean "endpoint-crash"']),
        (HEAD + 'require = ["offload-commited"]', ["require", '"offload-committed"']),
        (HEAD + '[[script]]\nfault = "kill"', ["script[0]", "missing key `at`"]),
        (HEAD + '[[script]]\nfault = "delay"\nat = "*"\namount = 0', ["script[0].amount"]),
        (HEAD + "format = 2", ["format 1, not 2"]),
        ('workload = "ofload"', ['did you mean "offload"']),
        ("", ["missing key `workload`"]),
        ("workload = offload", ["not valid TOML", "line 1"]),
    ],
)
def test_a_bad_scenario_names_the_file_and_the_key(cli, text, words):
    Path("mine.toml").write_text(text)
    done = cli("run", "mine.toml")
    assert done.status == 2
    assert [word for word in ["mine.toml", *words] if word not in done.err] == []
    assert "Traceback" not in done.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["offload/crashs"], 'did you mean "offload/crashes"'),
        (["missing.toml"], "No such file"),
        (["offload", "--handlers", "orignal"], 'did you mean "original"'),
        (["offload", "--handlers", "nowhere.py:x"], "cannot load nowhere.py"),
        (["offload", "--handlers", "json:loads"], "cannot be the handlers"),
        (["streams", "--server", "json:loads"], "missing a required argument: 's'"),
        (["offload", "--set", "segment_size"], "KEY=VALUE"),
        (["offload", "--set", "segment_size=0"], ">= 1"),
        (["offload", "--allow", "history-prefix"], 'did you mean "history-is-prefix"'),
        (["offload", "--time", "soon"], "--time takes"),
    ],
)
def test_a_bad_argument_exits_2(cli, arguments, words):
    done = cli("run", *arguments)
    assert done.status == 2
    assert words in done.err


def test_a_file_saved_on_windows_gives_the_same_result(cli):
    text = HEAD + 'seeds = 2\n[settings]\nsegment_size = 2\nconversations = ["é"]\n'
    Path("clean.toml").write_bytes(text.encode())
    Path("windows.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    clean, windows = (
        json.loads(cli("run", f"{n}.toml", "--json").out) for n in ("clean", "windows")
    )
    assert clean["digest"] == windows["digest"]


def test_control_bytes_do_not_reach_the_terminal(cli):
    Path("mine.toml").write_text(HEAD + '"\\u001b[2J" = 1')
    assert "\\x1b[2J" in cli("run", "mine.toml").err
