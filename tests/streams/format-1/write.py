"""Wrote `ten-appends.log` and `mixed.log`, with `impl/` of release f961796 first on the path."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import httpx

from wavetank_impl.files import LocalFiles
from wavetank_impl.streams import StreamServer

JSON = {"content-type": "application/json"}


async def ten_appends(http):
    await http.put("/s", headers=JSON)
    for number in range(10):
        await http.post("/s", json=f"m{number}")


async def mixed(http):
    await http.put("/source", json=list(range(100)))
    await http.put("/deleted", content=b"secret" * 200)
    await http.put("/bytes", content=bytes(range(256)) * 3)
    await http.put("/fork", headers={"stream-forked-from": "/source"})
    for seq in range(8):
        producer = {"producer-id": "p", "producer-epoch": "0", "producer-seq": str(seq)}
        await http.post("/fork", json=f"m{seq}", headers=producer)
    await http.delete("/source")
    await http.delete("/deleted")


async def write(name, requests):
    with tempfile.TemporaryDirectory() as folder:
        await (server := StreamServer(LocalFiles(folder))).start()
        transport = httpx.ASGITransport(server)
        await requests(httpx.AsyncClient(transport=transport, base_url="http://test"))
        await server.stop()
        shutil.copy(Path(folder) / "streams.log", Path(__file__).with_name(name))


if __name__ == "__main__":
    asyncio.run(write("ten-appends.log", ten_appends))
    asyncio.run(write("mixed.log", mixed))
