"""What is changed on a Restate server, and put back, against a mock of its admin API."""

import asyncio
import contextlib
import json

import h11
import pytest

from tests.support import free_port
from wavetank.errors import BadInput
from wavetank.systems.live.admin import Deployment
from wavetank.systems.live.wire import Wire

ENDPOINT, PROXY = "http://127.0.0.1:9080", "http://127.0.0.1:1"
REGISTERED = {"uri": "http://localhost:9080/", "http_version": "HTTP/2.0"}


class Admin:
    def __init__(self, deployment=None, serves="Chat"):
        self.deployment, self.serves = deployment and dict(deployment), serves
        self.refuses = None  # an address at which discovery fails
        self.patch_arrived, self.may_patch = asyncio.Event(), asyncio.Event()
        self.may_patch.set()

    async def answer(self, method, path, body):
        if method == "PATCH":
            self.patch_arrived.set()
            if body["uri"] == PROXY:
                await self.may_patch.wait()
            if body["uri"] == self.refuses:
                return 500, {"message": "Connection refused"}
            self.deployment |= body
        elif method == "DELETE":
            self.deployment = None
        elif (method, path) == ("POST", "/deployments"):
            if not body.get("dry_run"):
                self.deployment = {"uri": body["uri"]}
            return 201, {"id": "dp_1", "services": [{"name": self.serves}]}
        elif path.startswith("/services/"):
            return (200, {"deployment_id": "dp_1"}) if self.deployment else (404, {})
        return 200, self.deployment or {}

    @contextlib.asynccontextmanager
    async def serving(self):
        async def serve(reader, writer):
            with contextlib.closing(wire := Wire(h11.SERVER, reader, writer)):
                head = await wire.receive()
                body = json.loads(await wire.receive_body() or "{}")
                status, table = await self.answer(head.method.decode(), head.target.decode(), body)
                wire.send(h11.Response(status_code=status, headers=[]))
                wire.send(h11.Data(json.dumps(table).encode()), h11.EndOfMessage())

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(60):
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield Deployment(url, ENDPOINT, "Chat", 0)


@pytest.mark.parametrize("before", [REGISTERED, None], ids=["registered", "not registered"])
def test_the_server_is_left_as_it_was_found(before):
    async def main():
        async with (admin := Admin(before)).serving() as deployment:
            await deployment.find()
            await deployment.divert(PROXY)
            assert admin.deployment["uri"] == PROXY
            await deployment.restore("wavetank-")
        assert admin.deployment == before

    asyncio.run(main())


def test_a_change_that_was_interrupted_is_put_back_after_it_lands():
    async def main():
        async with (admin := Admin(REGISTERED)).serving() as deployment:
            await deployment.find()
            admin.may_patch.clear()
            diverting = asyncio.create_task(deployment.divert(PROXY))
            await admin.patch_arrived.wait()
            diverting.cancel()
            restoring = asyncio.create_task(deployment.restore("wavetank-"))
            assert not (await asyncio.wait([restoring], timeout=0.1))[0]
            admin.may_patch.set()
            await restoring
        assert admin.deployment == REGISTERED

    asyncio.run(main())


def test_what_cannot_be_put_back_comes_with_the_command_that_does_it():
    async def main():
        async with (admin := Admin(REGISTERED)).serving() as deployment:
            await deployment.find()
            await deployment.divert(PROXY)
            admin.refuses = REGISTERED["uri"]
            with pytest.raises(BadInput, match=r"curl -X PATCH .*dp_1 .*localhost:9080"):
                await deployment.restore("wavetank-")

    asyncio.run(main())


@pytest.mark.parametrize(
    ("before", "serves", "message"),
    [
        ({"uri": PROXY}, "Chat", r"Chat is deployed at http://127.0.0.1:1, .* curl -X PATCH"),
        (REGISTERED | {"http_version": "HTTP/1.1"}, "Chat", "needs HTTP/2"),
        (None, "Greeter", "the endpoint has Greeter, and no Chat; give --object"),
    ],
)
def test_a_deployment_that_does_not_fit_is_not_touched(before, serves, message):
    async def main():
        async with (admin := Admin(before, serves)).serving() as deployment:
            with pytest.raises(BadInput, match=message):
                await deployment.find()
        assert (admin.deployment, deployment.is_changed) == (before, False)

    asyncio.run(main())


def test_an_admin_api_that_does_not_answer_is_named():
    url = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(BadInput, match=f"no admin API answers at {url}"):
        asyncio.run(Deployment(url, ENDPOINT, "Chat", 0).find())
