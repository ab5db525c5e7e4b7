"""What the simulated Restate server does for each command of a handler.

A command is a message in which the SDK asks for something: to set state, to sleep, to call another
handler.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from wavetank.sim.ambient import Unsupported
from wavetank.sim.clock import MS
from wavetank.sim.explaining import change_in_words
from wavetank.sim.happenings import Changed, Invoked, StateRead, StateWritten
from wavetank.sim.network import LATENCY_US
from wavetank.systems.restate import awakeables
from wavetank.systems.restate.invocation import (
    Call,
    Failure,
    Invocation,
    Outcome,
    Promise,
    Slot,
    outcome_in,
)
from wavetank.systems.restate.wire import CANCEL_SIGNAL, Frame, Type, result_type

if TYPE_CHECKING:
    from wavetank.systems.restate.server import Server

# The word for each command in the address of a fault, such as "append m5: set".
WORDS: dict[int, str] = {
    Type.OUTPUT: "output",
    Type.GET_LAZY: "get",
    Type.GET_EAGER: "get",
    Type.KEYS_LAZY: "keys",
    Type.KEYS_EAGER: "keys",
    Type.SET: "set",
    Type.CLEAR: "clear",
    Type.CLEAR_ALL: "clear-all",
    Type.GET_PROMISE: "promise",
    Type.PEEK_PROMISE: "peek",
    Type.COMPLETE_PROMISE: "complete-promise",
    Type.SLEEP: "sleep",
    Type.CALL: "call",
    Type.SEND: "send",
    Type.SEND_SIGNAL: "signal",
    Type.RUN: "run",
    Type.ATTACH: "attach",
    Type.COMPLETE_AWAKEABLE: "complete-awakeable",
}

_READS = {Type.GET_LAZY, Type.GET_EAGER, Type.KEYS_LAZY, Type.KEYS_EAGER}
_WRITES = {Type.SET, Type.CLEAR, Type.CLEAR_ALL}
_ON_PROMISES = {Type.GET_PROMISE, Type.PEEK_PROMISE, Type.COMPLETE_PROMISE}
_ON_INVOCATIONS = {Type.SEND_SIGNAL, Type.ATTACH}
_INVOCATION_ID = re.compile(r"inv_[0-9A-Za-z]+")

NOT_FOUND = Failure(404, "not found")
ALREADY_COMPLETED = Failure(409, "promise was already completed")


def refusal(server: Server, invocation: Invocation, command: Frame) -> Failure | None:
    """Why the server will not journal a command, if so. The attempt then fails, and is retried."""
    handler, kind = invocation.handler, command.type
    if kind in _READS or kind in _WRITES:
        if not handler.is_keyed:
            return Failure(500, "a service has no state access")
        if kind in _WRITES and not handler.can_write:
            return Failure(500, "a shared handler cannot write state")
    elif kind in _ON_PROMISES and not handler.in_workflow:
        return Failure(500, "only a workflow has promises")
    elif kind in (Type.CALL, Type.SEND):
        call = command.decode()
        if (call.service, call.handler) not in server.handlers:
            return Failure(500, f"no handler {call.service}/{call.handler} is registered")
        if call.key and not server.handlers[call.service, call.handler][1].is_keyed:
            return Failure(500, f"a key was provided, but {call.service} is a service")
    elif kind in _ON_INVOCATIONS:
        target = command.decode()
        if target.HasField("invocation_id") and not _INVOCATION_ID.fullmatch(target.invocation_id):
            return Failure(500, f"{target.invocation_id!r} is not the id of an invocation")
    elif kind == Type.COMPLETE_AWAKEABLE:
        try:
            awakeables.parse(command.decode().awakeable_id)
        except ValueError as error:
            return Failure(500, str(error))
    return None


def apply(server: Server, invocation: Invocation, command: Frame) -> None:
    """Rule 2: each command takes effect on its own, as it arrives."""
    if effect := _EFFECTS.get(command.type):
        recorded = len(server.world.events)
        effect(server, invocation, command.decode())
        if command.code and len(server.world.events) > recorded:
            server.world.events[recorded].code = command.code


def storage_order(name: str) -> tuple[int, str]:
    return len(name.encode()), name


def _get(server: Server, invocation: Invocation, command: Any) -> None:
    server.mark_if_torn(invocation)
    name = command.key.decode()
    value = invocation.object.state.get(name)
    server.process.record(
        invocation.topic, StateRead(name, value is not None, invocation.object.name)
    )
    _answer(server, invocation, Type.GET_LAZY, command, value)


def _keys(server: Server, invocation: Invocation, command: Any) -> None:
    names = [name.encode() for name in sorted(invocation.object.state, key=storage_order)]
    subject = command.completion_id
    server.notify(
        invocation, result_type(Type.KEYS_LAZY), ("completion_id", subject), keys={"keys": names}
    )


def _set(server: Server, invocation: Invocation, command: Any) -> None:
    _write(server, invocation, command.key.decode(), command.value.content)


def _clear(server: Server, invocation: Invocation, command: Any) -> None:
    _write(server, invocation, command.key.decode(), None)


def _clear_all(server: Server, invocation: Invocation, command: Any) -> None:
    for name in sorted(invocation.object.state):
        _write(server, invocation, name, None)


def _write(server: Server, invocation: Invocation, name: str, value: bytes | None) -> None:
    invocation.has_written = True
    keyed = invocation.object
    before = keyed.state.get(name)
    if value is None:
        keyed.state.pop(name, None)
    else:
        keyed.state[name] = value
    server.process.record(invocation.topic, StateWritten(name, value is None, keyed.name))
    if server.world.explains and value is not None:
        server.world.explain("", value, change_in_words(before, value))
    server.on_state(Slot(invocation.call.service, invocation.call.key, name), value)


def _get_promise(server: Server, invocation: Invocation, command: Any) -> None:
    promise = invocation.object.promises.setdefault(command.key, Promise())
    answer = partial(_answer, server, invocation, Type.GET_PROMISE, command)
    if promise.outcome is None:
        promise.waiters.append(answer)
    else:
        answer(promise.outcome)


def _peek_promise(server: Server, invocation: Invocation, command: Any) -> None:
    promise = invocation.object.promises.get(command.key)
    _answer(server, invocation, Type.PEEK_PROMISE, command, promise.outcome if promise else None)


def _complete_promise(server: Server, invocation: Invocation, command: Any) -> None:
    promise = invocation.object.promises.setdefault(command.key, Promise())
    if promise.outcome is not None:
        _answer(server, invocation, Type.COMPLETE_PROMISE, command, ALREADY_COMPLETED)
        return
    promise.outcome = outcome_in(command)
    server.process.record(invocation.topic, Changed(f"complete promise {command.key}"))
    _answer(server, invocation, Type.COMPLETE_PROMISE, command, None)
    while promise.waiters:
        promise.waiters.pop(0)(promise.outcome)


def _sleep(server: Server, invocation: Invocation, command: Any) -> None:
    wait_us = _until_us(server, command.due_ms)
    server.later(wait_us, _answer, server, invocation, Type.SLEEP, command, None)


def _call(server: Server, caller: Invocation, command: Any) -> None:
    _invoke(server, caller, command, is_awaited=True, delay_us=0)


def _send(server: Server, sender: Invocation, command: Any) -> None:
    _invoke(server, sender, command, is_awaited=False, delay_us=_until_us(server, command.due_ms))


def _invoke(
    server: Server, sender: Invocation, command: Any, is_awaited: bool, delay_us: int
) -> None:
    """Rule 8: it leaves now, in order with the sender's other sends."""
    if command.scope or command.limit_key:
        raise Unsupported("the simulated Restate has no scopes, and no limit keys")
    headers = tuple((pair.key, pair.value) for pair in command.headers)
    idempotency_key = command.idempotency_key or None
    call = Call(
        command.service, command.handler, command.key, command.body, idempotency_key, headers
    )
    child, is_new = server.create(call, server.describe(call))
    server.process.record(sender.topic, Invoked(child.topic, is_awaited))
    subject = command.id_completion_id
    server.notify(sender, Type.INVOCATION_ID, ("completion_id", subject), invocation_id=child.id)
    sender.children.append(child.id)
    due_at_us = server.world.now_us + delay_us

    def take_up(child: Invocation, is_new: bool, wait_us: int) -> None:
        if is_new:
            child.parent, child.label, child.due_at_us = sender, server.label(call), due_at_us
            child.has_arrived = False
            server.later(wait_us, _arrive, server, child, delay_us)
        if not is_awaited:
            return
        if refused := server.refusal_to_join(child, is_new):
            _answer(server, sender, Type.CALL, command, refused)
        else:
            _await(server, sender, Type.CALL, command, child)

    def repeat() -> None:
        """A cancel that left earlier can have dropped the invocation that it would join."""
        take_up(*server.create(call, server.describe(call)), wait_us=0)

    if is_new:
        take_up(child, is_new, outbox_us(server, sender))
    else:
        server.later(outbox_us(server, sender), repeat)


def _arrive(server: Server, child: Invocation, delay_us: int) -> None:
    child.has_arrived = True
    if delay_us:
        server.later(delay_us, server.admit, child)
    else:
        server.admit(child)


def _send_signal(server: Server, sender: Invocation, command: Any) -> None:
    target, wait_us = command.invocation_id, outbox_us(server, sender)
    if command.HasField("signal_name"):
        subject: Any = ("signal_name", command.signal_name)
    else:
        subject = ("signal_index", command.signal_index)
    if subject == ("signal_index", CANCEL_SIGNAL):
        _tell(server, sender, "cancel", target)
        server.later(wait_us, _cancel, server, target)
    else:
        _tell(server, sender, "signal", target)
        outcome = None if command.HasField("void") else outcome_in(command)
        server.later(wait_us, server.signal, target, subject, outcome)


def _cancel(server: Server, invocation_id: str) -> None:
    if invocation := server.find(invocation_id):
        server.cancel(invocation)


def _complete_awakeable(server: Server, sender: Invocation, command: Any) -> None:
    target, index = awakeables.parse(command.awakeable_id)
    _tell(server, sender, "complete an awakeable of", target)
    wait_us, outcome = outbox_us(server, sender), outcome_in(command)
    server.later(wait_us, server.signal, target, ("signal_index", index), outcome)


def _attach(server: Server, invocation: Invocation, command: Any) -> None:
    if not command.HasField("invocation_id"):
        raise Unsupported("in the simulated Restate, a handler can attach only by invocation id")

    def arrive() -> None:
        if target := server.find(command.invocation_id):
            _await(server, invocation, Type.ATTACH, command, target)
        else:
            _answer(server, invocation, Type.ATTACH, command, NOT_FOUND)

    server.later(outbox_us(server, invocation), arrive)


def _await(server: Server, waiter: Invocation, kind: Type, command: Any, other: Invocation) -> None:
    def answer(outcome: Outcome) -> None:
        waiter.awaited.pop(command.completion_id, None)
        _answer(server, waiter, kind, command, outcome)

    def reply(outcome: Outcome) -> None:
        """Passes the outcome on, but not ahead of what the other invocation has sent."""
        wait_us = other.outbox_empty_at_us - server.world.now_us
        if wait_us >= 0:
            server.later(wait_us, answer, outcome)
        else:
            answer(outcome)

    waiter.awaited[command.completion_id] = other
    server.attach(other, reply)


def _answer(
    server: Server, invocation: Invocation, kind: Type, command: Any, outcome: Outcome | None
) -> None:
    server.deliver(invocation, result_type(kind), ("completion_id", command.completion_id), outcome)


def _tell(server: Server, sender: Invocation, verb: str, invocation_id: str) -> None:
    target = server.invocations.get(invocation_id)
    text = f"{verb} {target.topic if target else 'an unknown invocation'}"
    server.process.record(sender.topic, Changed(text))


def outbox_us(server: Server, sender: Invocation) -> int:
    """How long a message to another invocation takes. None overtakes an earlier one."""
    now_us = server.world.now_us
    arrives_us = max(now_us + LATENCY_US, sender.outbox_empty_at_us)
    sender.outbox_empty_at_us = arrives_us + server.lateness_us(sender, "outbox")
    return sender.outbox_empty_at_us - now_us


def _until_us(server: Server, due_ms: int) -> int:
    """The endpoint's clock made the due time, and the server's clock is held against it."""
    return max(0, due_ms * MS - server.process.wall_time_ns() // 1000)


_EFFECTS: dict[int, Callable[[Server, Invocation, Any], None]] = {
    Type.GET_LAZY: _get,
    Type.KEYS_LAZY: _keys,
    Type.SET: _set,
    Type.CLEAR: _clear,
    Type.CLEAR_ALL: _clear_all,
    Type.GET_PROMISE: _get_promise,
    Type.PEEK_PROMISE: _peek_promise,
    Type.COMPLETE_PROMISE: _complete_promise,
    Type.SLEEP: _sleep,
    Type.CALL: _call,
    Type.SEND: _send,
    Type.SEND_SIGNAL: _send_signal,
    Type.ATTACH: _attach,
    Type.COMPLETE_AWAKEABLE: _complete_awakeable,
}
