"""The ingress, through which a workload's clients call handlers.

A call is one request and one reply, either of which can go astray. `routes.py` is the same door
over HTTP.
"""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from wavetank.sim.clock import SECOND
from wavetank.sim.loop import current_loop, settle
from wavetank.systems.restate.invocation import Call, Failure, Outcome
from wavetank.systems.restate.server import Server


class Reply(NamedTuple):
    status: int
    body: bytes


Respond = Callable[[Reply | None], None]


class Ingress:
    def __init__(self, server: Server) -> None:
        self.server = server
        self.on_extra_copy: Callable[[Call], None] = lambda call: None
        self._open_requests: dict[Respond, None] = {}
        server.process.on_crash.append(self._reset_connections)

    def call(self, call: Call, topic: str, timeout: float) -> "asyncio.Future[Reply | None]":
        """The reply, or None after a timeout or a broken connection."""
        server, loop = self.server, current_loop()
        client = server.world.processes[loop.node]
        answered = loop.create_future()

        def respond(reply: Reply | None) -> None:
            server.network.reply(server.process, client, topic, settle, answered, reply)

        def arrive(is_extra_copy: bool) -> None:
            if is_extra_copy:
                self.on_extra_copy(call)
                server.process.deliver(self.accept, call, topic, lambda reply: None)
            elif server.process.up:
                server.process.deliver(self.accept, call, topic, respond)
            else:
                respond(None)

        server.network.request(client, server.process, topic, arrive)
        server.world.clock.after(int(timeout * SECOND), settle, answered, None)
        return answered

    def accept(self, call: Call, topic: str, respond: Respond) -> None:
        server = self.server
        if (call.service, call.handler) not in server.handlers:
            respond(Reply(404, b"no such handler"))
            return
        if server.handlers[call.service, call.handler][1].private:
            server.world.marks.add("private-handler-refused")
            respond(Reply(400, b"the handler is not public"))  # rule 13
            return

        def finish(outcome: Outcome) -> None:
            if respond in self._open_requests:
                del self._open_requests[respond]
                respond(_reply(outcome))

        self._open_requests[respond] = None
        invocation, is_new = server.create(call, topic)
        if refused := server.refusal_to_join(invocation, is_new):
            finish(refused)
            return
        server.attach(invocation, finish)
        if is_new:
            server.admit(invocation)

    def _reset_connections(self) -> None:
        requests, self._open_requests = self._open_requests, {}
        for respond in requests:
            respond(None)


def _reply(outcome: Outcome) -> Reply:
    if isinstance(outcome, Failure):
        status = outcome.code if 100 <= outcome.code <= 999 else 500
        return Reply(status, outcome.message.encode())
    return Reply(200, outcome)
