import contextlib
import subprocess
import sys

import pytest

from tests.peers.restate_server import running, wait_for
from tests.support import free_port, wavetank_json

pytestmark = pytest.mark.long

RUN = "run", "streams/producers", "restate/crashes", "--seeds", "192"


def test_a_cluster_gives_the_local_digest_though_a_worker_is_killed(tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    dask, log = [sys.executable, "-m", "dask"], tmp_path / "scheduler.log"
    private = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [
        *dask,
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads=1",
        "--no-nanny",
        *private,
    ]
    with contextlib.ExitStack() as stack:
        stack.enter_context(running([*dask, "scheduler", "--host", address, *private], log))
        workers = [
            stack.enter_context(running(worker, tmp_path / f"{n}.log", cwd=tmp_path)) for n in "ab"
        ]
        wait_for(lambda: log.read_text().count("Register worker") == 2, "the workers")
        command = [sys.executable, "-um", "wavetank", *RUN, "--cluster", address]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as campaign:
            try:
                assert "reference implementation" in campaign.stdout.readline()
                assert campaign.stdout.readline().startswith("PASS streams/producers")
                workers[0].kill()
                output = campaign.communicate(timeout=200)[0]
            finally:
                campaign.kill()
    assert f"digest {wavetank_json(*RUN, cwd=tmp_path)[1]['digest'][:12]}" in output
