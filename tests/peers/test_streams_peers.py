"""Our server and clients, against the official suite, client and server."""

import asyncio
import json
import os
import subprocess

import httpx
import pytest

from tests.peers.restate_server import PEERS
from tests.servers import node, ours
from wavetank_impl.streams import (
    ByteReader,
    ByteWriter,
    DurableStreamError,
    JsonReader,
    JsonWriter,
    StreamHandle,
)

pytestmark = pytest.mark.peers

VALUES = ["first", {"emoji": "🌊", "lines": "a\nb"}, [1, [2]], None, " last"]


@pytest.mark.parametrize("on_disk", [False, True], ids=["memory", "disk"])
def test_the_conformance_suite_passes(tmp_path, on_disk):
    report, data = tmp_path / "report.json", ["--data", tmp_path / "data"] * on_disk
    with ours(tmp_path, "streams", "--long-poll", 0.5, *data) as server:
        command = ["node_modules/.bin/vitest", "run", "conformance.test.mjs", "--reporter=json"]
        subprocess.run(
            [*command, f"--outputFile={report}", "--testTimeout=60000"],
            cwd=PEERS,
            env=os.environ | {"STREAMS_URL": server.url},
            timeout=600,
        )
    tests = json.loads(report.read_text())["testResults"][0]["assertionResults"]
    failed = {
        t["fullName"]: t["failureMessages"][0][:300] for t in tests if t["status"] == "failed"
    }
    assert failed == {}
    assert sum(test["status"] == "passed" for test in tests) == 332


@pytest.mark.parametrize("live", ["long-poll", "sse"])
def test_the_official_client_works_against_our_server(tmp_path, live):
    with ours(tmp_path, "streams") as server:
        url = f"{server.url}/any/path"
        command = ["node", "client.mjs", url, url, live, json.dumps(VALUES), "--create"]
        assert json.loads(subprocess.check_output(command, cwd=PEERS, timeout=60)) == VALUES


@pytest.mark.parametrize("live", ["long-poll", "sse"])
def test_the_official_client_drives_a_session(tmp_path, live):
    with ours(tmp_path, "sessions") as server:
        slots = f"{server.url}/pipes/demo/uppercase/invocations/one/streams"
        command = ["node", "client.mjs", f"{slots}/inbox", f"{slots}/outbox", live, '["a","b","é"]']
        assert json.loads(subprocess.check_output(command, cwd=PEERS, timeout=60)) == list("ABÉ")


@pytest.mark.parametrize("live", ["long-poll", "sse"])
def test_our_clients_work_against_the_official_server(tmp_path, live):
    async def copy(writer, reader, batches):
        async def read():
            return [item async for item in reader]

        reading = asyncio.create_task(read())
        async with writer, asyncio.timeout(60):
            for batch in batches:
                await writer.append(batch)
            await writer.close()
            return await reading

    async def main(values, data):
        reader = JsonReader(object, values, live=live)
        assert await copy(JsonWriter(object, values), reader, [[v] for v in VALUES]) == VALUES
        batches = [bytes(range(256)), b"\r\n"]
        read = await copy(ByteWriter(data), ByteReader(data, live=live), batches)
        assert bytes(read) == b"".join(batches)

    with node(tmp_path) as server:
        values, data = f"{server.url}/values", f"{server.url}/data"
        httpx.put(values, headers={"content-type": "application/json"}).raise_for_status()
        httpx.put(data, headers={"content-type": "application/octet-stream"}).raise_for_status()
        asyncio.run(main(values, data))


@pytest.mark.parametrize("whose", ["ours", "official"])
def test_our_reader_takes_a_large_batch_if_its_limit_allows(tmp_path, whose):
    text = "x" * (9 * 2**20)

    async def main(url):
        async with StreamHandle(url) as handle:
            await handle.create("application/json")
        async with JsonWriter(str, url, max_bytes=10 * 2**20) as writer:
            await writer.append([text], close=True)
        with pytest.raises(DurableStreamError, match=r"payload-too-large: .* option max_bytes"):
            await anext(JsonReader(str, url))
        assert [item async for item in JsonReader(str, url, max_bytes=10 * 2**20)] == [text]

    with ours(tmp_path, "streams") if whose == "ours" else node(tmp_path) as server:
        asyncio.run(main(f"{server.url}/large"))


def test_our_client_claims_and_forks_on_the_official_server(tmp_path):
    async def main(source, fork):
        async with StreamHandle(source) as handle:
            await handle.create("application/json")
        receipts = []
        for value in range(3):
            async with JsonWriter(int, source, producer_id="p", auto_claim=True) as writer:
                receipts.append(await writer.append([value], stream_seq=str(value)))
            assert writer.epoch == value
        async with JsonWriter(int, source) as writer:
            with pytest.raises(DurableStreamError, match="sequence-conflict"):
                await writer.append([9], stream_seq="2")
        async with StreamHandle(fork) as handle:
            await handle.fork_from(source, offset=receipts[1].next_offset)
            await handle.close()
        assert [item async for item in JsonReader(int, fork)] == [0, 1]

    with node(tmp_path) as server:
        asyncio.run(main(f"{server.url}/source", f"{server.url}/fork"))
