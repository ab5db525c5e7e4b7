"""Starts a real restate-server, and only where it can reach nothing but loopback."""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import time
from pathlib import Path

import httpx

PEERS = Path(__file__).parents[2] / ".peers"
BINARY = PEERS / "node_modules/@restatedev/restate-server-linux-x64/bin/restate-server"
PATIENCE = 60  # seconds; only a failing test waits this long

_SIOCGIFFLAGS, _IFF_UP, _IFF_LOOPBACK = 0x8913, 0x1, 0x8


def outward_interfaces():
    """The interfaces of this network namespace that are up and are not loopback."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:

        def flags(name):
            answer = fcntl.ioctl(handle, _SIOCGIFFLAGS, struct.pack("40s", name.encode()))
            return struct.unpack_from("H", answer, 16)[0] & (_IFF_UP | _IFF_LOOPBACK)

        return [name for _, name in socket.if_nameindex() if flags(name) == _IFF_UP]


def wait_for(condition, what):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE} s for {what}")
        time.sleep(0.05)
    return value


@contextlib.contextmanager
def running(command, log, **options):
    """A child process that writes to the file `log`, and is killed at the end of the block."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class RestateServer:
    """`ingress` and `admin` are HTTP clients for the two ports."""

    def __init__(self, ingress, admin, restart):
        self.ingress, self.admin = ingress, admin
        self.restart = restart  # kills the process if it runs, and starts one on the same data

    def register(self, url):
        """New invocations of its services go to this endpoint."""
        answer = self.admin.post("/deployments", json={"uri": url, "force": True})
        assert answer.is_success, answer.text

    def query(self, sql):
        answer = self.admin.post(
            "/query", json={"query": sql}, headers={"accept": "application/json"}
        )
        assert answer.is_success, answer.text
        return answer.json()["rows"]

    def is_idle(self):
        return not self.query("SELECT id FROM sys_invocation WHERE status != 'completed'")

    def is_ready(self):
        # A query succeeds only once every partition has started.
        with contextlib.suppress(httpx.TransportError, AssertionError):
            self.is_idle()
            return self.ingress.get("/restate/health").is_success
        return False


@contextlib.contextmanager
def restate_server(directory, **settings):
    """A server that keeps its data and log in `directory`. `settings` are environment variables."""
    # It looks for a new release at every start, and that cannot be turned off.
    if outward := outward_interfaces():
        raise RuntimeError(
            f"restate-server may run only with loopback, but {', '.join(outward)} is up: "
            "use `make test-peers`"
        )
    if not BINARY.exists():
        raise RuntimeError(f"{BINARY} is missing: use `make test-peers`")
    node, ingress, admin = _free_addresses(3)
    environment = settings | {
        "PATH": os.defpath,
        "DO_NOT_TRACK": "1",
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_BIND_IP": "127.0.0.1",
        "RESTATE_BIND_ADDRESS": node,
        "RESTATE_INGRESS__BIND_ADDRESS": ingress,
        "RESTATE_ADMIN__BIND_ADDRESS": admin,
        "RESTATE_DEFAULT_NUM_PARTITIONS": "4",
        "RESTATE_BASE_DIR": str(directory / "restate-data"),
    }
    log = directory / "restate.log"
    with (
        contextlib.ExitStack() as life,
        _client(ingress) as ingress_client,
        _client(admin) as admin_client,
    ):

        def restart():
            life.close()
            process = life.enter_context(running([BINARY], log, env=environment, cwd=directory))
            wait_for(lambda: process.poll() is not None or server.is_ready(), f"the server ({log})")
            assert process.poll() is None, log.read_text()

        server = RestateServer(ingress_client, admin_client, restart)
        restart()
        yield server


def _client(address):
    return httpx.Client(base_url=f"http://{address}", timeout=PATIENCE, trust_env=False)


def _free_addresses(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in held]
