"""`wavetank live offload`, on a real Restate server and a real S3 server."""

import contextlib
import json
import os
import random
import sys
import threading
from pathlib import Path

import httpx
import pytest

from tests.peers.restate_server import outward_interfaces, restate_server, running, wait_for
from tests.servers import announced, ours
from tests.support import free_port, wavetank_json

pytestmark = pytest.mark.peers

SIZES = "--set", "segment_size=4", "--set", "keep_segments=2"


@pytest.fixture
def server(tmp_path):
    with restate_server(tmp_path) as server:
        yield server


def live(server, archive, seeds, folder):
    options = "--url", server.ingress.base_url, "--archive", archive, "--seeds", seeds
    return wavetank_json("live", "offload", *options, "--time", "2m", cwd=folder)


def test_original_tears_a_read(server, tmp_path):
    command = [sys.executable, Path(__file__).with_name("holding_endpoint.py"), tmp_path]
    with announced(command, tmp_path / "endpoint.log") as endpoint:
        server.register(endpoint.url)
        status, result = live(server, tmp_path, 6, tmp_path)
    assert (status, "history-is-prefix" in [v["invariant"] for v in result["violations"]]) == (
        1,
        True,
    )


def test_hardened_holds_under_kill_9(server, tmp_path):
    port, done, kills = free_port(), threading.Event(), []
    registered = threading.Event()

    def kill_again_and_again():
        while not done.is_set():
            with ours(tmp_path, "offload", "--data", tmp_path, *SIZES, port=port) as endpoint:
                if not registered.is_set():
                    server.register(endpoint.url)
                    server.ingress.post("/ConversationHistory/warm/history")
                    registered.set()
                done.wait(random.uniform(2, 3) if len(kills) < 4 else None)
            kills.append(endpoint.process.returncode)

    (killer := threading.Thread(target=kill_again_and_again)).start()
    try:
        assert registered.wait(60)
        status, result = live(server, tmp_path, 18, tmp_path)
    finally:
        done.set()
        killer.join()
    assert (status, result["violations"], kills[:2]) == (0, [], [-9, -9])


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
            status, result = live(server, bucket, 6, tmp_path)
            if status != 3:
                break
    assert (status, result["scenarios"][0]["marks"]["view-with-archive"] > 0) == (0, True)
