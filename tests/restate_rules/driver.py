"""What a probe may ask of a runtime, simulated or real."""

import asyncio
import inspect
import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from datetime import timedelta

from restate import InvocationRetryPolicy, Service, TerminalError, VirtualObject, Workflow

EAGER_STATE_BYTES = 4096
PATIENCE = 20  # seconds; well past the real server's abort, which comes 5 s late
SOON = timedelta(milliseconds=20)
NEVER = timedelta(hours=1)


def retries(attempts, then="pause", interval=SOON):
    """Handler options for a retry policy."""
    policy = InvocationRetryPolicy(interval, 1.0, interval, attempts, then)
    return {"invocation_retry_policy": policy}


def outcome(status, body):
    """A handler's value, or the status code of its failure."""
    return json.loads(body or "null") if status == 200 else status


async def caught(future):
    """For a handler: the future's value, or the code and message of its terminal error."""
    try:
        return await future
    except TerminalError as error:
        return [error.status_code, error.message]


class Driver(ABC):
    """A virtual object, a service and a workflow on one runtime.

    A handler is known by its name alone, so no two of them may share one.

    Handlers report with `note` and `keep`, and stop at a `gate`, without Restate seeing any of
    these. They share nothing else with the probe, since their twins in TypeScript could not.
    """

    is_typescript = False

    def __init__(self, name):
        self.object = VirtualObject(name)
        self.service = Service(f"{name}_service")
        self.workflow = Workflow(f"{name}_workflow")
        self.services = [self.object, self.service, self.workflow]
        self.handler = self.object.handler
        self.log = []
        self.times = defaultdict(list)  # at which each entry was logged
        self.kept = defaultdict(list)
        self.patience = PATIENCE
        self._open = set()

        @self.handler(kind="shared")
        async def dump(ctx):
            return {name: await ctx.get(name) for name in await ctx.state_keys()}

        @self.handler()
        async def put(ctx, values):
            for name, value in values.items():
                ctx.set(name, value)

    def declare(self, kind, name, **options):
        """One more service, object or workflow, with options of its own."""
        self.services.append(kind(f"{self.object.name}_{name}", **options))
        return self.services[-1]

    def declared(self):
        return [each for each in self.services if each.handlers]

    def owner(self, handler):
        """The service that declares a handler."""
        return next((each for each in self.services if handler in each.handlers), self.object)

    def note(self, entry):
        """Logs an entry, and returns how often it has been logged."""
        self.log.append(entry)
        self.times[entry].append(self.now())
        return self.log.count(entry)

    def keep(self, name, value):
        """For a handler: adds a value to `kept[name]`."""
        self.kept[name].append(value)

    async def value(self, name):
        """Waits until a handler has kept a value under that name, and returns the latest."""
        await self.until(lambda: self.kept[name], f"a value of {name!r}")
        return self.kept[name][-1]

    async def gate(self, name):
        """For a handler: logs `name`, and waits until the probe opens that gate."""
        self.note(name)
        await self.until(lambda: name in self._open, f"gate {name} to open")

    def open(self, name):
        self._open.add(name)

    async def seen(self, entry, times=1):
        await self.until(lambda: self.log.count(entry) >= times, f"{entry!r} {times} times")

    async def reaches(self, invocation, status):
        async def reached():
            return await self.status(invocation) == status

        await self.until(reached, f"status {status}")

    async def state(self, key="k", once=None):
        """What a shared handler sees; with `once`, as soon as that name is set."""

        async def is_set():
            return once in await self.call("dump", key=key)

        if once:
            await self.until(is_set, f"{once} to be set")
        return await self.call("dump", key=key)

    async def until(self, condition, what):
        deadline = self.now() + self.patience
        while not (await condition() if inspect.iscoroutinefunction(condition) else condition()):
            if self.now() > deadline:
                raise TimeoutError(f"waited for {what}; the log is {self.log}")
            await asyncio.sleep(0.01)

    def now(self):
        return time.monotonic()

    @abstractmethod
    def run(self, probe):
        """The observations of `await probe(self)`."""

    @abstractmethod
    async def deploy(self, **options):
        """Serves the handlers declared so far at a new endpoint, with `restate.app`'s options."""

    @abstractmethod
    async def call(self, handler, argument=None, key="k", idempotency_key=None):
        """Calls through the ingress, and returns the `outcome`."""

    @abstractmethod
    async def send(self, handler, argument=None, key="k", idempotency_key=None):
        """The invocation's id, once the server has accepted it."""

    @abstractmethod
    async def result(self, invocation):
        """Waits for the `outcome`."""

    @abstractmethod
    async def status(self, invocation):
        """scheduled, queued, running, backing-off, suspended, paused or completed."""

    @abstractmethod
    async def queued(self):
        """The ids of the invocations that wait for a lock."""

    @abstractmethod
    async def journal(self, invocation):
        """The kinds of the commands that a finished `send` journaled."""

    @abstractmethod
    async def unfinished(self):
        """How many invocations of these services have not completed."""

    @abstractmethod
    async def retained(self):
        """By id, for each completed invocation that is still known: its failure's code and message
        if it has one, and the frames of its journal after the input."""

    @abstractmethod
    async def all_state(self):
        """Each stored value, by service, key and name."""

    @abstractmethod
    async def operate(self, action, invocation):
        """cancel, kill, pause or resume."""

    @abstractmethod
    async def restart_server(self):
        """The server is killed, and is back when this returns."""

    @abstractmethod
    async def defaults(self):
        """The settings of a handler that declares none. Times are in seconds."""

    @abstractmethod
    def crash_after_sets(self, count):
        """The endpoint is lost once this many more sets have left it."""
