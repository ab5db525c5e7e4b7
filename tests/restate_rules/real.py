"""The driver for a real restate-server. The endpoint is Hypercorn, on the probe's event loop."""

import asyncio
import gc
import re
import struct
import warnings
from concurrent.futures import ThreadPoolExecutor

import hypercorn.asyncio
import restate

from tests.restate_rules.driver import Driver, outcome
from wavetank.cli import listening
from wavetank.systems.restate import wire
from wavetank.systems.restate.commands import WORDS
from wavetank.systems.restate.wire import Type

_HEADER = struct.Struct(">HHI")  # type, flags, length
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_THREADS = 64  # for requests that wait, and for the closures of runs beside them
_TYPES = {
    "Input": Type.INPUT,
    "Output": Type.OUTPUT,
    "GetEagerState": Type.GET_EAGER,
    "GetLazyState": Type.GET_LAZY,
    "GetEagerStateKeys": Type.KEYS_EAGER,
    "GetLazyStateKeys": Type.KEYS_LAZY,
    "SetState": Type.SET,
    "ClearState": Type.CLEAR,
    "ClearAllState": Type.CLEAR_ALL,
    "GetPromise": Type.GET_PROMISE,
    "PeekPromise": Type.PEEK_PROMISE,
    "CompletePromise": Type.COMPLETE_PROMISE,
    "Sleep": Type.SLEEP,
    "Call": Type.CALL,
    "OneWayCall": Type.SEND,
    "SendSignal": Type.SEND_SIGNAL,
    "Run": Type.RUN,
    "AttachInvocation": Type.ATTACH,
    "CompleteAwakeable": Type.COMPLETE_AWAKEABLE,
    "CallInvocationId": Type.INVOCATION_ID,
    "Signal": Type.SIGNAL,
}


class Real(Driver):
    def __init__(self, name, server):
        super().__init__(name)
        self.server = server
        self._sets_left = 0
        self._serving = []

    def run(self, probe):
        async def main():
            self._stop = asyncio.Event()
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
            try:
                return await probe(self)
            finally:
                self._open.update(self.log)  # every gate that a handler stands at
                await self._kill_what_is_left()
                self._stop.set()
                # Hypercorn raises if a stream opens while it stops.
                await asyncio.gather(*self._serving, return_exceptions=True)

        with warnings.catch_warnings():
            # Hypercorn drops these when it stops with streams still open.
            warnings.filterwarnings("ignore", "coroutine 'TCPServer._idle_timeout'")
            try:
                return asyncio.run(main())
            finally:
                self._serving.clear()
                gc.collect()

    async def deploy(self, **options):
        app = self._cutting(restate.app(self.declared(), **options))
        await self.register({"uri": self.serve(app)})

    def serve(self, app):
        """The URL of an ASGI application, which is served until the probe ends."""
        listener = listening.listen("127.0.0.1", 0)
        url = listening.url_of(listener)
        config = listening.endpoint_config(*listener.getsockname())
        config.bind, config.graceful_timeout = [f"fd://{listener.detach()}"], 0.1
        serving = hypercorn.asyncio.serve(app, config, shutdown_trigger=self._stop.wait)
        self._serving.append(asyncio.create_task(serving))
        return url

    async def register(self, deployment):
        request = deployment | {"force": True}
        answer = await asyncio.to_thread(self.server.admin.post, "/deployments", json=request)
        assert answer.is_success, answer.text
        # The ingress learns of a deployment a moment after the admin port has answered.
        await self.until(self._is_served, "the ingress to know the object")

    async def call(self, handler, argument=None, key="k", idempotency_key=None):
        answer = await self._post(self._path(handler, key), argument, idempotency_key)
        return outcome(answer.status_code, answer.content)

    async def send(self, handler, argument=None, key="k", idempotency_key=None):
        answer = await self._post(f"{self._path(handler, key)}/send", argument, idempotency_key)
        return answer.raise_for_status().json()["invocationId"]

    async def result(self, invocation):
        path = f"/restate/invocation/{invocation}/attach"
        answer = await asyncio.to_thread(self.server.ingress.get, path)
        return outcome(answer.status_code, answer.content)

    async def status(self, invocation):
        rows = await self._query(f"SELECT status FROM sys_invocation WHERE id = '{invocation}'")
        status = rows[0]["status"] if rows else None
        if status == "ready":  # as a backoff of more than a few seconds is shown
            rows = await self._query(
                f"SELECT status FROM sys_vqueues WHERE entry_id = '{invocation}'"
            )
            return "backing-off" if {"status": "backing-off"} in rows else status
        return "queued" if status == "pending" else status

    async def queued(self):
        rows = await self._query(
            f"SELECT id FROM sys_invocation WHERE {self._mine()} AND status = 'pending'"
        )
        return [row["id"] for row in rows]

    async def unfinished(self):
        return len(await self._unfinished())

    async def journal(self, invocation):
        rows = await self._query(
            f"SELECT entry_type, raw FROM sys_journal WHERE id = '{invocation}' ORDER BY index"
        )
        types = [_frame(row).type for row in rows]
        return [WORDS.get(each, "input") for each in types if wire.is_command(each)]

    async def retained(self):
        rows = await self._query(
            f"SELECT id, completion_failure FROM sys_invocation_status WHERE {self._mine()}"
        )
        found = {row["id"]: (_failure(row.get("completion_failure")), []) for row in rows}
        ids = ", ".join(f"'{each}'" for each in found)
        for row in await self._query(
            f"SELECT id, entry_type, raw FROM sys_journal WHERE id IN ({ids}) AND index > 0 "
            "ORDER BY index"
        ):
            found[row["id"]][1].append(_frame(row))
        return found

    async def all_state(self):
        rows = await self._query(f"SELECT * FROM state WHERE {self._mine('service_name')}")
        return {
            (row["service_name"], row["service_key"], row["key"]): bytes.fromhex(row["value"])
            for row in rows
        }

    async def operate(self, action, invocation):
        path = f"/invocations/{invocation}/{action}"
        answer = await asyncio.to_thread(self.server.admin.patch, path)
        assert answer.is_success, answer.text

    async def restart_server(self):
        await asyncio.to_thread(self.server.restart)

    async def defaults(self):
        answer = await asyncio.to_thread(self.server.admin.get, f"/services/{self.object.name}")
        service = answer.json()
        policy = service["retry_policy"]
        return {
            "first retry": _seconds(policy["initial_interval"]),
            "factor": policy["exponentiation_factor"],
            "longest retry": _seconds(policy["max_interval"]),
            "attempts": policy["max_attempts"],
            "then": policy["on_max_attempts"].lower(),
            "inactivity": _seconds(service["inactivity_timeout"]),
            "abort": _seconds(service["abort_timeout"]),
            "retention": _seconds(service["idempotency_retention"]),
        }

    def crash_after_sets(self, count):
        self._sets_left = count

    def _cutting(self, app):
        """Plays a crash as the server meets it: the attempt's stream ends between two messages."""

        async def cutting(scope, receive, send):
            cut = False

            async def forward(event):
                nonlocal cut
                if cut:
                    return
                if self._sets_left and (end := self._cut_at(event.get("body", b""))):
                    cut, event = True, {**event, "body": event["body"][:end], "more_body": False}
                await send(event)

            await app(scope, receive, forward)

        return cutting

    def _cut_at(self, body):
        end = 0
        while end < len(body):
            kind, _, length = _HEADER.unpack_from(body, end)
            end += _HEADER.size + length
            self._sets_left -= kind == Type.SET
            if not self._sets_left:
                return end
        return None

    async def _unfinished(self):
        rows = await self._query(
            f"SELECT id FROM sys_invocation_status WHERE {self._mine()} AND status != 'completed'"
        )
        return [row["id"] for row in rows]

    async def _kill_what_is_left(self):
        """The SDK outlives Hypercorn's cancel, and holds a stream until the server closes it."""
        for invocation in await self._unfinished():
            await asyncio.to_thread(self.server.admin.patch, f"/invocations/{invocation}/kill")

    async def _is_served(self):
        return await self.call("dump") == {}

    async def _post(self, path, argument, idempotency_key):
        headers = {"idempotency-key": idempotency_key} if idempotency_key else {}
        return await asyncio.to_thread(
            self.server.ingress.post, path, json=argument, headers=headers
        )

    def _path(self, handler, key):
        owner = self.owner(handler)
        if isinstance(owner, restate.Service):
            return f"/{owner.name}/{handler}"
        return f"/{owner.name}/{key}/{handler}"

    def _mine(self, column="target_service_name"):
        names = ", ".join(f"'{each.name}'" for each in self.services)
        return f"{column} IN ({names})"

    async def _query(self, sql):
        """Just after a restart, the server can still send a query to the node that it was."""
        deadline = self.now() + self.patience
        while True:
            try:
                return await asyncio.to_thread(self.server.query, sql)
            except AssertionError as error:
                if "was shut down or removed" not in str(error) or self.now() > deadline:
                    raise
            await asyncio.sleep(0.05)


def _frame(row):
    group, name = row["entry_type"].split(": ")
    kind, body = _TYPES[name], bytes.fromhex(row["raw"])
    if group == "Notification" and wire.is_command(kind):
        kind = wire.result_type(kind)
    return wire.Frame(kind, _HEADER.pack(kind, 0, len(body)) + body)


def _failure(text):
    """The code and the message in a text such as "[409] killed"."""
    if text is None:
        return None
    code, _, message = text.removeprefix("[").partition("] ")
    return [int(code.split()[0]), message]


def _seconds(text):
    return sum(int(n) * _SECONDS[unit] for n, unit in re.findall(r"(\d+) ?(ms|[smhd])", text))
