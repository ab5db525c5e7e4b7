"""The deployment of the virtual object on a real Restate server, through the admin API.

The proxy gets its place by a change of the deployment's address, and not as a new deployment.
So revisions, headers and settings stay as they are, and no invocation is tied to the proxy.
"""

import asyncio
import contextlib
import json
import shlex
import time
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from wavetank.errors import BadInput

_ANSWER_SECONDS = 30
_DRAIN_SECONDS = 5
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Deployment:
    """One service's deployment, which wavetank points at its proxy and later puts back.

    `patience` is how long to wait for an admin API that may be starting, in seconds.
    """

    def __init__(self, admin_url: str, endpoint_url: str, service: str, patience: float) -> None:
        self._admin_url, self._endpoint_url = admin_url.rstrip("/"), endpoint_url
        self._service, self._patience = service, patience
        self._path = self._own_address = ""  # once it is found
        self._is_ours = self._is_diverted = False
        self._change: asyncio.Task[None] | None = None

    @property
    def is_changed(self) -> bool:
        return self._change is not None

    async def find(self) -> None:
        """Looks up the service's deployment, or registers the endpoint if there is none."""
        service_path = f"/services/{quote(self._service, safe='')}"
        service = await self._ask("GET", service_path, may_be_absent=True)
        if service is None:
            await self._check_that_it_serves()
            self._change = asyncio.create_task(self._register())
            await asyncio.shield(self._change)
            return
        self._path = f"/deployments/{service.get('deployment_id')}"
        deployment = await self._ask("GET", self._path)
        self._own_address = deployment.get("uri", "")
        if _place(self._own_address) != _place(self._endpoint_url):
            raise BadInput(
                f"{self._service} is deployed at {self._own_address or 'no URL'}, and not at "
                f"--endpoint. If a run that was killed left it so, put it back: "
                f"{self._command(self._endpoint_url)}"
            )
        if deployment.get("http_version") == "HTTP/1.1":
            raise BadInput(f"{self._service} is deployed with HTTP/1.1; --admin needs HTTP/2")

    async def divert(self, proxy_url: str) -> None:
        self._is_diverted = True
        self._change = asyncio.create_task(self._move_to(proxy_url))
        try:
            await asyncio.shield(self._change)
        except BadInput as error:
            raise BadInput(
                f"the server does not take the proxy as the endpoint, and must share this "
                f"machine's loopback to do so: {error}"
            ) from None

    async def restore(self, key_prefix: str) -> None:
        """Undoes `find` and `divert`, even if a Ctrl-C came in the middle of either."""
        if self._change:
            with contextlib.suppress(BadInput):
                await self._change
        try:
            if self._is_diverted and not self._is_ours:
                await self._move_to(self._own_address)
            await self._drain(key_prefix)
            if self._is_ours:
                await self._ask("DELETE", f"{self._path}?force=true")
        except BadInput as error:
            if self._is_ours:
                cure = shlex.join(["curl", "-X", "DELETE", f"{self._url}?force=true"])
                raise BadInput(f"the endpoint stays registered ({error}); run: {cure}") from None
            raise BadInput(
                f"the deployment may still name the proxy, which is gone ({error}); once the "
                f"server and the endpoint are up, run: {self._command(self._own_address)}"
            ) from None

    @property
    def _url(self) -> str:
        return self._admin_url + self._path

    async def _check_that_it_serves(self) -> None:
        trial = {"uri": self._endpoint_url, "force": False, "dry_run": True}
        found = await self._ask("POST", "/deployments", trial)
        names = [each["name"] for each in found.get("services", ())]
        if self._service not in names:
            has = ", ".join(names) or "no service"
            raise BadInput(f"the endpoint has {has}, and no {self._service}; give --object")

    async def _register(self) -> None:
        # Without force, the server answers 200 with a deployment that it already has.
        answer = await self._send(
            "POST", "/deployments", {"uri": self._endpoint_url, "force": False}
        )
        self._path = f"/deployments/{_table_in(answer).get('id')}"
        self._own_address, self._is_ours = self._endpoint_url, answer.status_code == 201

    async def _move_to(self, address: str) -> None:
        """Changes the address. The server refuses one at which it cannot discover the endpoint."""
        await self._ask("PATCH", self._path, {"uri": address})

    async def _drain(self, key_prefix: str) -> None:
        """Lets the calls that the rounds have left end, while they still have an endpoint."""
        query = (
            "SELECT id FROM sys_invocation WHERE status != 'completed' "
            f"AND target_service_key LIKE '{key_prefix}%' LIMIT 1"
        )
        with contextlib.suppress(BadInput, TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while (await self._ask("POST", "/query", {"query": query})).get("rows"):
                    await asyncio.sleep(0.1)

    def _command(self, address: str) -> str:
        words = ["curl", "-X", "PATCH", self._url, "-H", "content-type: application/json"]
        return shlex.join([*words, "-d", json.dumps({"uri": address})])

    async def _ask(
        self, method: str, path: str, body: object = None, may_be_absent: bool = False
    ) -> Any:
        answer = await self._send(method, path, body)
        return None if may_be_absent and answer.status_code == 404 else _table_in(answer)

    async def _send(self, method: str, path: str, body: object) -> httpx.Response:
        gives_up_at = time.monotonic() + self._patience
        async with httpx.AsyncClient(
            headers={"accept": "application/json"}, timeout=_ANSWER_SECONDS, trust_env=False
        ) as client:
            while True:
                try:
                    return await client.request(method, self._admin_url + path, json=body)
                except httpx.HTTPError:
                    if time.monotonic() >= gives_up_at:
                        raise BadInput(f"no admin API answers at {self._admin_url}") from None
                await asyncio.sleep(0.1)


def _table_in(answer: httpx.Response) -> dict[str, Any]:
    if answer.is_success:
        with contextlib.suppress(ValueError):
            table = json.loads(answer.content or "{}")
            if isinstance(table, dict):
                return table
    request = answer.request
    raise BadInput(
        f"{request.method} {request.url} answers {answer.status_code} {answer.text[:300]}".strip()
    )


def _place(url: str) -> tuple[object, ...]:
    """A form of the URL that is equal for two ways to write one address."""
    parts = urlsplit(url)
    host = "localhost" if parts.hostname in _LOOPBACK else parts.hostname
    return parts.scheme, host, parts.port or 80, parts.path.rstrip("/")
