"""Clients of the uppercase example, in the simulator or for real.

`inbox-1` is a slot of session 1, `outbox-1.3` a slot of its fork 3, and `session-1` its own URL.
"""

from collections.abc import Sequence

from wavetank.protocols.streams.clients import Clients
from wavetank.protocols.streams.closing import Closing
from wavetank.protocols.streams.generate import TTL_SECONDS, Details, Generator
from wavetank.protocols.streams.requests import Requests, stream_of
from wavetank.sim.plan import Step
from wavetank_model.streams.history import Exchange

_JSON = {"content-type": "application/json"}
_APPENDS = ("write", "append", "produce")
_ON_SESSION = ("create", "cancel", "manifest")


def locate(name: str, prefix: str = "s") -> str:
    kind, _, branch = name.partition("-")
    session, _, fork = branch.partition(".")
    path = f"invocations/{prefix}{session}"
    if fork:
        path = f"forks/f{fork}/{path}"
    return path if kind == "session" else f"{path}/streams/{kind}"


def branch_of(name: str) -> str:
    return name.partition("-")[2]


class PipeGenerator(Generator):
    def _add(self, client: str, action: str, stream: str, details: Details) -> None:
        if action in _ON_SESSION:
            kind, details = "session", {"expiry": details.get("expiry")}
            if client == "setup" and not details["expiry"] and self._chance(0.3):
                return  # the first POST creates it
            if action == "create" and self._chance(0.4):
                kind = self._random.choice(("inbox", "outbox"))
        elif action == "fork":
            kind = details["source"].partition("-")[0]
        elif action in (*_APPENDS, "close", "misuse"):
            kind = "inbox"
        else:
            kind = "outbox" if self._chance(0.7) else "inbox"
        super()._add(client, action, f"{kind}-{branch_of(stream)}", details)
        if action in _APPENDS and (self._settings.expiring_share or self._settings.mix.delete):
            # What nobody reads before it is gone cannot be checked.
            super()._add(self._steps[-1].client, "read", f"inbox-{branch_of(stream)}", {})

    def _cancel(self, stream: str) -> None:
        self._add("", "cancel", stream, {})

    def _manifest(self, stream: str) -> None:
        self._add("", "manifest", stream, {})

    def _watch(self, stream: str) -> None:
        for _ in range(5):
            self._add("", "head", stream, {})
            self._at_ms += 800 * TTL_SECONDS

    def _misuse(self, stream: str) -> None:
        self._add("", "misuse", stream, {"how": self._random.choice(("output", "type", "fork"))})

    def _fork(self, source: str) -> None:
        stream = f"json-{branch_of(source).partition('.')[0]}.{len(self._streams) + 1}"
        slot = "inbox" if self._chance(0.7) else "outbox"
        details = self._configuration() | self._cut() | {"source": f"{slot}-{branch_of(source)}"}
        self._streams[stream] = details
        self._add("", "fork", stream, details)
        super()._add(self._steps[-1].client, "read", f"inbox-{branch_of(stream)}", {})


class PipeRequests(Requests):
    async def perform(self, step: Step) -> Exchange:
        client, stream = step.client, stream_of(step)
        if step.action in ("cancel", "manifest"):
            return await self.send(client, "DELETE" if step.action == "cancel" else "GET", stream)
        if step.action != "misuse":
            return await super().perform(step)
        branch, how = branch_of(stream), step.details.get("how", "output")
        if how == "output":
            return await self.send(client, "POST", f"outbox-{branch}", "", _JSON, b'"forged"')
        if how == "type":
            return await self.send(
                client, "POST", stream, "", _JSON, b'["%s",7]' % step.name.encode()
            )
        headers = {"stream-forked-from": self.site.path(f"outbox-{branch}")}
        return await self.send(client, "PUT", f"inbox-{branch.partition('.')[0]}.0", "", headers)


class PipeClosing(Closing):
    def __init__(self, clients: Clients, steps: Sequence[Step], patience: float) -> None:
        super().__init__(clients, steps, patience)
        self._branches = list(dict.fromkeys(map(branch_of, self._streams)))
        slots = [f"{kind}-{each}" for each in self._branches for kind in ("inbox", "outbox")]
        self._streams = list(
            dict.fromkeys(slots + [s for s in self._streams if "session" not in s])
        )
        may_expire = any("expiry" in step.details for step in steps)
        self._replaceable = set(self._streams if may_expire else ())

    async def finish(self) -> None:
        """Once its input has ended, each agent must finish."""
        for branch in self._branches:
            await self.ask("close", "POST", f"inbox-{branch}", headers={"stream-closed": "true"})
            await self.await_end(f"outbox-{branch}")
        await self.read_everything()
        for branch in self._branches:
            await self.ask("manifest", "GET", f"session-{branch}")
