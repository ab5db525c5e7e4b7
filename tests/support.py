"""Shared by the tests."""

import inspect
import json
import subprocess
import sys

from wavetank.sim.choices import Chooser
from wavetank.sim.faults import Fault
from wavetank.sim.world import World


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
