"""Shared by the tests."""

import inspect
import json
import socket
import subprocess
import sys
from pathlib import Path

from wavetank.sim.choices import Chooser
from wavetank.sim.faults import Fault
from wavetank.sim.world import World

EXAMPLES = Path(__file__).parent.parent / "examples"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return held.getsockname()[1]


def scripted_world(*script):
    """Each cue is `(kind, site pattern[, nth[, amount]])`."""
    return World(Chooser(script=[Fault(*cue) for cue in script]))


def simulated(test):
    """Runs an async test in simulated time."""

    def run(**arguments):
        World().run(test(**arguments))

    run.__signature__ = inspect.signature(test)
    return run


def wavetank(*arguments, cwd, env=None):
    command = [sys.executable, "-m", "wavetank", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=240)


def wavetank_json(*arguments, cwd, env=None):
    done = wavetank(*arguments, "--json", cwd=cwd, env=env)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)
