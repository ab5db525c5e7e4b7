import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

import wavetank
from wavetank.search.failure import Failure
from wavetank.testing.context import context

# Under CI or BUILD_NUMBER, pytest prints each failure a second time, in its summary.
NOT_INHERITED = {"PYTHONHASHSEED", "CI", "BUILD_NUMBER"}


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "out", tmp_path / "results")
    monkeypatch.setattr(context, "seeds", None)
    return context.out


@pytest.fixture
def failure_of(results):
    """Calls a test that must fail, and returns the first failure that it names."""

    def call(test, *arguments, **keywords):
        with pytest.raises(wavetank.Violated) as raised:
            test(*arguments, **keywords)
        named = re.search(r"--wavetank-replay=([^\s']+)", str(raised.value))
        assert named, raised.value
        return Failure.load(Path(named[1]))

    return call


@pytest.fixture
def project(tmp_path):
    """A user's folder, with the applications in it. `run` takes a command as it is printed."""
    (tmp_path / "apps.py").write_text(Path(__file__).with_name("apps.py").read_text())

    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text))

    def run(command):
        env = {name: text for name, text in os.environ.items() if name not in NOT_INHERITED}
        words = shlex.split(command)
        if words[0].startswith("PYTHONHASHSEED="):
            env["PYTHONHASHSEED"] = words.pop(0).partition("=")[2]
        words = [sys.executable, *(words[1:] if words[0] == "python" else ["-m", *words])]
        done = subprocess.run(
            words, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=240
        )
        text = done.stdout + done.stderr
        commands = list(dict.fromkeys(re.findall(r"(?m)^E? *replay: (.*)", text)))
        return SimpleNamespace(status=done.returncode, text=text, commands=commands)

    return SimpleNamespace(write=write, run=run, folder=tmp_path)
