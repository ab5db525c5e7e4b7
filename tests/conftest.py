import asyncio
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import Served
from wavetank.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wavetank", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run


@pytest.fixture
def in_process():
    """Starts the application that a function builds, and stops it after the test."""
    servers = []

    def start(build):
        servers.append(Served(runner, build))
        return servers[-1].start()

    with asyncio.Runner() as runner:
        yield start
        for server in servers:
            server.stop()
