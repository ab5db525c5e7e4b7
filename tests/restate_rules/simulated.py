"""The driver for wavetank's simulated runtime."""

import asyncio
import json
from itertools import count

import restate

from tests.restate_rules.driver import EAGER_STATE_BYTES, Driver, outcome
from wavetank.sim.clock import SECOND
from wavetank.sim.faults import ENDPOINT_CRASH, SERVER_CRASH, Fault
from wavetank.sim.network import Network
from wavetank.sim.world import World
from wavetank.systems.restate import answers
from wavetank.systems.restate.commands import WORDS
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.ingress import Ingress
from wavetank.systems.restate.invocation import Call, Failure
from wavetank.systems.restate.server import Server


class Simulated(Driver):
    def __init__(self, name):
        super().__init__(name)
        self.world = World()
        self.server = Server(Network(self.world), EAGER_STATE_BYTES)
        self.ingress = Ingress(self.server)
        self._topics = (f"request {number}" for number in count(1))

    def run(self, probe):
        return self.world.run(probe(self))

    async def deploy(self, **options):
        app = restate.app(self.declared(), **options)
        await self.start_endpoint(lambda: app)

    async def start_endpoint(self, build):
        name = f"endpoint {len(self.world.processes)}"
        self.endpoint = Endpoint(self.world, build, self.server.register, name)
        await self.until(lambda: self.endpoint.handlers, "discovery")

    async def call(self, handler, argument=None, key="k", idempotency_key=None):
        call = self._call(handler, argument, key, idempotency_key)
        return outcome(*await self.ingress.call(call, next(self._topics), self.patience))

    async def send(self, handler, argument=None, key="k", idempotency_key=None):
        call = self._call(handler, argument, key, idempotency_key)
        invocation, is_new = self.server.create(call, next(self._topics))
        if is_new:
            self.server.admit(invocation)
        return invocation.id

    async def result(self, invocation):
        await self.reaches(invocation, "completed")
        ended = self._find(invocation).outcome
        return answers.error(ended).status if isinstance(ended, Failure) else outcome(200, ended)

    async def status(self, invocation):
        status = self._find(invocation).status
        return "scheduled" if status == "sent" else status

    async def queued(self):
        return [each.id for each in self.server.unfinished.values() if each.status == "queued"]

    async def unfinished(self):
        return len(self.server.unfinished)

    async def journal(self, invocation):
        # The simulator keeps the input beside the journal.
        return [
            "input",
            *(WORDS[each.type] for each in self._find(invocation).journal if each.type in WORDS),
        ]

    async def retained(self):
        def entry(invocation):
            ended = invocation.outcome
            failure = [ended.code, ended.message] if isinstance(ended, Failure) else None
            return failure, invocation.journal

        return {id: entry(each) for id in self.server.invocations if (each := self.server.find(id))}

    async def all_state(self):
        return self.server.save().state

    async def operate(self, action, invocation):
        getattr(self.server, action)(self._find(invocation))

    async def restart_server(self):
        fault = Fault(SERVER_CRASH.name, "", amount=1)
        self.world.clock.after(0, self.server.process.crash, fault, "")
        await asyncio.sleep(0.1)

    async def defaults(self):
        _, options = self.server.handlers[self.object.name, "put"]
        policy = options.retries
        return {
            "first retry": policy.first_us / SECOND,
            "factor": policy.factor,
            "longest retry": policy.longest_us / SECOND,
            "attempts": policy.attempts,
            "then": "kill" if policy.then_kill else "pause",
            "inactivity": options.inactivity_us / SECOND,
            "abort": options.abort_us / SECOND,
            "retention": options.retention_us / SECOND,
        }

    def crash_after_sets(self, count):
        left = iter(range(count - 1, -1, -1))

        def on_state(*_):
            if next(left, None) == 0:
                self.endpoint.process.crash(Fault(ENDPOINT_CRASH.name, "", amount=1), "")

        self.server.on_state = on_state

    def _call(self, handler, argument, key, idempotency_key):
        body = b"" if argument is None else json.dumps(argument).encode()
        owner = self.owner(handler)
        key = "" if isinstance(owner, restate.Service) else key
        return Call(owner.name, handler, key, body, idempotency_key)

    def _find(self, invocation):
        return self.server.invocations[invocation]
