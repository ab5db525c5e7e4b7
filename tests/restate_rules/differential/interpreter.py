"""Handlers that carry out the steps they are given, and the client that starts them."""

import asyncio
import json
from collections import Counter
from datetime import timedelta

import restate
from restate import RunOptions, TerminalError, Workflow
from restate.exceptions import RetryableError

from tests.restate_rules.driver import NEVER, retries

MS = timedelta(milliseconds=1)
SUSPENDING = {"inactivity_timeout": timedelta(0)}
OPTIONS = {
    "eager": {},
    "lazy": {"state_preload": False},
    "partly_lazy": {"state_preload": ["a", "aa"]},
    "suspending": SUSPENDING,
    "lazy_suspending": {"state_preload": False, **SUSPENDING},
}


class Interpreter:
    """Declares a handler of each kind in each mode, such as `exclusive_lazy`."""

    def __init__(self, rt):
        self.rt = rt
        self.executions = Counter()  # of each `run`, and of each failure, by the step's name
        self.holding = set()

        async def handle(ctx, given):
            return await _Handler(self, ctx, given).carry_out()

        for mode, own in OPTIONS.items():
            options = own | retries(3, "kill", 2 * MS)
            stateless = {name: each for name, each in options.items() if name != "state_preload"}
            workflow = Workflow(f"{rt.workflow.name}_{mode}")
            rt.services.append(workflow)
            rt.service.handler(f"stateless_{mode}", **stateless)(handle)
            rt.handler(f"exclusive_{mode}", **options)(handle)
            rt.handler(f"shared_{mode}", "shared", **options)(handle)
            workflow.main(f"main_{mode}", **options)(handle)
            workflow.handler(f"beside_{mode}", **options)(handle)

    async def client(self, program):
        """The id and the outcome of each invocation that the program's client makes."""
        rt, answers = self.rt, []
        for step in program:
            request = step["request"]
            given = {"steps": request["steps"], "tell": None}
            key, idempotency_key = request["key"], request.get("idempotency_key")
            invocation = await rt.send(request["handler"], given, key, idempotency_key)
            result = asyncio.ensure_future(rt.result(invocation))
            if step["do"] == "operate" and await self._comes_to(step["hold"], result):
                for action in step["actions"]:
                    await rt.operate(action, invocation)
            answers.append([invocation, await result])
        return answers

    async def _comes_to(self, hold, result):
        await self.rt.until(lambda: hold["name"] in self.holding or result.done(), "a hold")
        return hold["name"] in self.holding


async def _seen(future, catches=True):
    try:
        return await future
    except TerminalError as error:
        if not catches:
            raise
        return {"code": error.status_code, "message": error.message, "metadata": error.metadata}


class _Handler:
    """One attempt. Each kind of step has a method, which returns what the step observed."""

    def __init__(self, interpreter, ctx, given):
        self.interpreter, self.ctx = interpreter, ctx
        self.steps, self.tell = given["steps"], given["tell"]

    async def carry_out(self):
        return [await getattr(self, step["do"])(step) for step in self.steps]

    async def get(self, step):
        value = await self.ctx.get(step["name"])
        return value and len(value)

    async def keys(self, step):
        return await self.ctx.state_keys()

    async def set(self, step):
        self.ctx.set(step["name"], "x" * step["size"])

    async def bump(self, step):
        self.ctx.set(step["name"], f"{await self.ctx.get(step['name']) or ''}+")

    async def clear(self, step):
        self.ctx.clear(step["name"])

    async def clear_all(self, step):
        self.ctx.clear_all()

    async def peek(self, step):
        return await _seen(self.ctx.promise(step["name"]).peek())

    async def complete_promise(self, step):
        promise, outcome = self.ctx.promise(step["name"]), step["outcome"]
        if "value" in outcome:
            return await _seen(promise.resolve(outcome["value"]))
        return await _seen(promise.reject(outcome["message"], outcome["code"]))

    async def complete_and_await_promise(self, step):
        completed = await self.complete_promise(step)
        return [completed, await _seen(self.ctx.promise(step["name"]).value())]

    async def sleep(self, step):
        await self.ctx.sleep(step["ms"] * MS)

    async def run(self, step):
        return await _seen(self._run(step))

    async def runs(self, step):
        futures = await restate.gather(*map(self._run, step["runs"]))
        return [await _seen(each) for each in futures]

    async def stumble(self, step):
        if self.interpreter.executions[step["name"]] < step["failures"]:
            self._count_and_fail(step)

    async def describe(self, step):
        request = self.ctx.request()
        key = request.idempotency_key
        is_made_up = key is not None and not key.startswith("p")
        return [request.id, request.headers.get("from"), "made up" if is_made_up else key]

    async def refuse(self, step):
        raise TerminalError("refused", step["code"], step["metadata"])

    async def forbidden(self, step):
        ctx = self.ctx
        match step["what"]:
            case "set":
                ctx.set("a", "forbidden")
            case "get":
                ctx.get("a")
            case "promise":
                ctx.promise("p").peek()
            case "unknown handler":
                ctx.generic_send("Nobody", "nothing", b"")
        await ctx.sleep(0 * MS)  # or the next steps would race with the refusal

    async def call(self, step):
        return await _result(self._call(step["request"]), step["catches"])

    async def gather(self, step):
        calls = await restate.gather(*map(self._call, step["requests"]))
        return [await _result(each) for each in calls]

    async def race(self, step):
        call = self._call(step["request"])
        _, loser = self._waiting(step["loser"], "never")
        completed, _ = await restate.wait_completed(loser, call)
        return [completed == [call], await _result(call)]

    async def answer(self, step):
        address, future = self._waiting(step["by"], step["name"])
        if step["is_sent"]:
            self._send(step["request"], address)
            return await _seen(future)
        return [await _result(self._call(step["request"], address)), await _seen(future)]

    async def complete(self, step):
        self._complete(step["by"], self.tell, step["outcomes"])

    async def send(self, step):
        sent = self._send(step["request"], delay=step["delay_ms"] * MS)
        if step["join"] == "attach":
            return await self._attach(await sent.invocation_id())
        if step["join"] == "call":
            # A workflow refuses the call, and must have ended before a cancel can follow it.
            called = await _result(self._call(step["request"] | {"steps": []}))
            return [called, await self._attach(await sent.invocation_id())]
        return None

    async def withdraw(self, step):
        ctx = self.ctx
        sent = await self._send(step["request"], delay=NEVER).invocation_id()
        attached = ctx.attach_invocation(sent) if step["attaches"] == "before" else None
        ctx.cancel_invocation(sent)
        attached = attached or ctx.attach_invocation(sent)
        again = await _result(self._call(step["request"])) if step["again"] else None
        return [await _seen(attached), again]

    async def line(self, step):
        ctx = self.ctx
        tell, holds = ctx.awakeable()
        self._send(step["holder"], tell)
        address = (await holds)["address"]
        waiting = [await self._send(each).invocation_id() for each in step["requests"]]
        attached = [ctx.attach_invocation(each) for each in waiting]
        if step["cancels"] is not None:
            ctx.cancel_invocation(waiting[step["cancels"]])
        self._complete("signal", address, step["hold"]["outcomes"])
        return [await _seen(each) for each in attached]

    async def meet(self, step):
        ctx, hold = self.ctx, step["hold"]
        tell, holds = ctx.awakeable()
        sent = await self._send(step["request"], tell).invocation_id()
        ended = ctx.attach_invocation(sent)
        completed, _ = await restate.wait_completed(holds, ended)
        if holds not in completed:  # a step before the hold failed
            return await _seen(ended)
        told = await holds
        if step["cancels"]:
            ctx.cancel_invocation(sent)
        elif hold["on"] == "promise":
            steps = [{"do": "complete_promise", "name": "held", "outcome": hold["outcomes"][0]}]
            await self._call({"handler": told["beside"], "key": told["address"], "steps": steps})
        else:
            self._complete(hold["on"], told["address"], hold["outcomes"])
        return await _seen(ended)

    async def relay(self, step):
        call = self._call(step["request"], self.tell)
        seen = await _result(call)
        # After a cancel the callee goes on, and its result must not race with this handler's end.
        ended = await self._attach(await call.invocation_id())
        await self.ctx.sleep(0 * MS)
        if isinstance(seen, dict) and not step["catches"]:
            raise TerminalError(seen["message"], seen["code"])
        return [seen, ended]

    async def hold(self, step):
        ctx = self.ctx
        address, future = self._waiting(step["on"], "held")
        if self.tell:
            beside = ctx.handler.name.replace("main", "beside")
            ctx.resolve_awakeable(self.tell, {"address": address, "beside": beside})
        else:
            await ctx.sleep(0 * MS)  # so the operator finds all of the above in the journal
            self.interpreter.holding.add(step["name"])
        seen = [await _seen(future, catches=True)]
        is_cancelled = isinstance(seen[0], dict) and seen[0].get("message") == "cancelled"
        if len(step["outcomes"]) > 1 and not is_cancelled:
            seen.append(await _seen(ctx.signal("held")))
        if is_cancelled and not step["catches"]:
            raise TerminalError("cancelled", 409)
        return seen

    def _waiting(self, on, name):
        """The address at which others can complete a future, and the future."""
        ctx = self.ctx
        if on == "awakeable":
            return ctx.awakeable()
        if on == "signal":
            return [ctx.request().id, name], ctx.signal(name)
        if on == "promise":
            return ctx.key(), ctx.promise(name).value()
        return None, ctx.sleep(NEVER)

    def _complete(self, by, address, outcomes):
        ctx = self.ctx
        for each in outcomes:
            match by, "value" in each:
                case "awakeable", True:
                    ctx.resolve_awakeable(address, each["value"])
                case "awakeable", False:
                    ctx.reject_awakeable(address, each["message"], each["code"])
                case "signal", True:
                    ctx.resolve_signal(*address, each["value"])
                case "signal", False:
                    ctx.reject_signal(*address, each["message"], each["code"])

    def _call(self, request, tell=None):
        return self.ctx.generic_call(**self._arguments(request, tell))

    def _send(self, request, tell=None, delay=None):
        return self.ctx.generic_send(**self._arguments(request, tell), send_delay=delay)

    async def _attach(self, invocation):
        return await _seen(self.ctx.attach_invocation(invocation))

    def _arguments(self, request, tell):
        return {
            "service": self.interpreter.rt.owner(request["handler"]).name,
            "handler": request["handler"],
            "arg": json.dumps({"steps": request["steps"], "tell": tell}).encode(),
            "key": request["key"],
            "idempotency_key": request.get("idempotency_key"),
            "headers": request.get("headers"),
        }

    def _run(self, step):
        def closure():
            self._count_and_fail(step)
            outcome = step["outcome"]
            if "value" in outcome:
                return outcome["value"]
            raise TerminalError(outcome["message"], outcome["code"], {"in": "run"})

        async def async_closure():
            return closure()

        given = step["options"]
        options = RunOptions(max_attempts=given.get("max_attempts"))
        if "interval_ms" in given:
            options.initial_retry_interval = given["interval_ms"] * MS
        if "max_duration_ms" in given:
            options.max_duration = given["max_duration_ms"] * MS
        action = async_closure if step["is_async"] else closure
        return self.ctx.run_typed(step["name"], action, options)

    def _count_and_fail(self, step):
        executions = self.interpreter.executions
        executions[step["name"]] += 1
        text = f"execution {executions[step['name']]}"
        if executions[step["name"]] > step["failures"]:
            return
        if step["error"] == "plain":
            raise ValueError(text)
        raise RetryableError(text, 503, 2 * MS if "delay" in step["error"] else None)


async def _result(call, catches=True):
    seen = await _seen(call, catches)
    return json.loads(seen) if isinstance(seen, bytes) else seen
