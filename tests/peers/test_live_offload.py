"""`wavetank live offload`, on a real Restate server and a real S3 server."""

import contextlib
import functools
import json
import os
import shlex
import signal
import sys

import httpx
import pytest

from tests.peers.restate_server import (
    PATIENCE,
    outward_interfaces,
    restate_server,
    running,
    wait_for,
)
from tests.servers import ours
from tests.support import free_port, wavetank_json
from wavetank_impl.offload.state import OBJECT_NAME

pytestmark = pytest.mark.peers

SIZES = "--set", "segment_size=4", "--set", "keep_segments=2"


@pytest.fixture
def server(tmp_path):
    with restate_server(tmp_path) as server:
        yield server


def options(server, archive, seeds):
    return "--url", server.ingress.base_url, "--archive", archive, "--seeds", seeds, "--time", "3m"


def live(server, archive, seeds, folder, *more):
    return wavetank_json("live", "offload", *options(server, archive, seeds), *more, cwd=folder)


def owning(server, handlers):
    """The options with which wavetank starts the endpoint, and stands between it and the server."""
    port = free_port()
    serve = [sys.executable, "-m", "wavetank", "serve", "offload", f"--port={port}", *SIZES]
    start = shlex.join([*serve, "--handlers", handlers])
    endpoint = "--endpoint", f"http://127.0.0.1:{port}", "--endpoint-start", start
    return *endpoint, "--admin", server.admin.base_url


def deployments(server):
    return server.admin.get("/deployments").json()["deployments"]


def test_original_tears_a_read_where_the_proxy_holds_it(server, tmp_path):
    others = "drop", "delay", "duplicate", "disconnect", "endpoint-crash", "endpoint-pause"
    rates = [f"--set=faults.{kind}=0" for kind in others] + ["--set=faults.partition=0.01"]
    status, result = live(server, tmp_path, 6, tmp_path, *owning(server, "original"), *rates)
    found = {each["invariant"] for each in result["violations"]}
    assert (status, "history-is-prefix" in found, deployments(server)) == (1, True, [])
    assert result["scenarios"][0]["marks"]["partition"] > 0


def test_hardened_holds_under_kills_holds_and_cuts(server, tmp_path):
    status, result = live(server, tmp_path, 6, tmp_path, *owning(server, "hardened"))
    [scenario] = result["scenarios"]
    assert (status, result["violations"], scenario["doubts"]) == (0, [], [])
    faults = {"endpoint-crash", "endpoint-pause", "partition", "disconnect"}
    assert scenario["marks"].keys() >= {*faults, "offload-committed"}


def test_ctrl_c_puts_the_deployment_back(server, tmp_path):
    with ours(tmp_path, "offload", "--data", tmp_path, *SIZES) as endpoint:
        server.register(endpoint.url)
        before = deployments(server)
        proxied = "--endpoint", endpoint.url, "--admin", server.admin.base_url
        command = [sys.executable, "-m", "wavetank", "live", "offload"]
        command += map(str, [*options(server, tmp_path, 10_000), *proxied])
        # A shell starts a background job with Ctrl-C ignored, and its children inherit that.
        heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with running(command, tmp_path / "live.log", cwd=tmp_path, preexec_fn=heed) as process:
            wait_for(lambda: deployments(server) != before, "the proxy to take its place")
            process.send_signal(signal.SIGINT)
            process.wait(PATIENCE)
        assert "interrupted" in (tmp_path / "live.log").read_text()
        assert deployments(server) == before
        assert server.ingress.post(f"/{OBJECT_NAME}/after/history").is_success


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    assert not outward_interfaces()
    (data := tmp_path / "weed").mkdir()
    command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={data}", "-s3"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=10MiB", "-s3.port.iceberg=0"]
    command.append("-volume.max=50")
    anyone = {"name": "anonymous", "actions": ["Admin", "Read", "Write", "List"]}
    (access := tmp_path / "s3.json").write_text(json.dumps({"identities": [anyone]}))
    command.append(f"-s3.config={access}")
    url = "http://127.0.0.1:8333"

    def is_ready():
        with contextlib.suppress(httpx.TransportError):
            httpx.put(f"{url}/archive")
            return httpx.put(f"{url}/archive/probe", content=bytes(100_000)).is_success
        return False

    with running(command, tmp_path / "weed.log", env={"PATH": os.environ["PATH"]}, cwd=data):
        wait_for(is_ready, "SeaweedFS")
        for name, value in {
            "ENDPOINT": url,
            "ALLOW_HTTP": "true",
            "SKIP_SIGNATURE": "true",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        yield "s3://archive/prefix"


def test_the_archive_on_s3(server, bucket, tmp_path):
    with ours(tmp_path, "offload", "--data", bucket, *SIZES) as endpoint:
        server.register(endpoint.url)
        for _ in range(12):  # a new SeaweedFS holds its first writes for a while
            status, result = live(server, bucket, 6, tmp_path, "--prefill", 24)
            if status != 3:
                break
    assert (status, result["scenarios"][0]["marks"]["view-with-archive"] > 0) == (0, True)
