"""Slow libraries stay unimported where they are not needed. Hundreds of tests feel each one."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import EXAMPLES
from wavetank.search import workers

SAMPLE = Path(__file__).parents[2] / "reports/sample"
NEVER_IN_A_RUN = {"pandas", "matplotlib", "hypothesis", "pytest", "jinja2", "httpx._main"}

_LIST_MODULES = """
import atexit, sys

def list_modules():
    print(*(name for name, module in list(sys.modules.items()) if module), file=sys.stderr)

atexit.register(list_modules)
"""


def modules_after(code, *arguments, cwd):
    command = [sys.executable, "-c", _LIST_MODULES + code, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_a_command_imports_only_its_own_protocol(tmp_path):
    code = "from wavetank.cli import main; main()"
    modules = modules_after(code, "run", "findings/01-torn-read", cwd=tmp_path)
    assert "wavetank.protocols.offload.workload" in modules
    assert not modules & NEVER_IN_A_RUN
    assert not modules & {"networkx", "hypercorn", "wavetank.protocols.streams", "wavetank.gate"}


def test_a_worker_whose_runs_pass_imports_no_graphs_and_no_other_protocol(tmp_path):
    code = """
from wavetank.search import catalog, jobs, workers
[scenario] = catalog.select(["streams/close"])
assert not workers.call(jobs.run_seed, scenario, 0).broken
listing = "[name for name, module in __import__('sys').modules.items() if module]"
print(*workers.call(eval, listing), file=sys.stderr)
atexit.unregister(list_modules)
"""
    modules = modules_after(code, cwd=tmp_path)
    assert {"wavetank.protocols.streams.workload", "time_machine"} <= modules
    assert not modules & {*NEVER_IN_A_RUN, "networkx", "restate", "rich", "typer"}


def test_a_report_leaves_the_tables_and_figures_to_its_kernel(tmp_path):
    code = """
from pathlib import Path
from wavetank.report import build
build.execute = lambda notebook, folder: sys.exit(0)
build.build(Path(sys.argv[1]))
"""
    modules = modules_after(code, SAMPLE, cwd=tmp_path)
    assert "nbclient" in modules
    assert not modules & {"pandas", "matplotlib", "networkx", "nbconvert", "restate"}


def test_workers_share_a_template_and_each_has_the_surroundings_of_its_own_start(monkeypatch):
    workers.stop_all()
    first, template = workers.call(os.getpid), workers.call(os.getppid)
    workers.call(exec, "import sys; sys.left_behind = True")
    workers.stop_all()

    monkeypatch.chdir(EXAMPLES)
    monkeypatch.setenv("SET_LATER", "yes")
    assert workers.call(os.getpid) != first
    assert workers.call(os.getppid) == template
    assert workers.call(os.getcwd) == str(Path.cwd())
    assert workers.call(os.getenv, "SET_LATER") == "yes"
    assert not workers.call(eval, "hasattr(__import__('sys'), 'left_behind')")
    workers.stop_all()
