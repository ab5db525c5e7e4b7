// The twins of test_calls.py.

import {
  type Context,
  handlers,
  type InvocationId,
  type ObjectContext,
  type ObjectSharedContext,
  rpc,
  serde,
  TerminalError,
  type WorkflowContext,
} from "@restatedev/restate-sdk";
import { caught, exclusive, handler, NEVER, type Probe, retries, SOON, shared } from "./probe.ts";

export function rule_14_forbidden_commands(rt: Probe): void {
  const actions: Record<string, (ctx: WorkflowContext) => unknown> = {
    set: (ctx) => ctx.set("a", 1),
    clear: (ctx) => ctx.clear("a"),
    clear_all: (ctx) => ctx.clearAll(),
    get: (ctx) => ctx.get("a"),
    keys: (ctx) => ctx.stateKeys(),
    promise: (ctx) => ctx.promise("p").get(),
    peek: (ctx) => ctx.promise("p").peek(),
    resolve: (ctx) => ctx.promise("p").resolve(1),
  };
  // Only the types forbid these, so a cast lets them through to the server.
  const act = async (ctx: Context, action: string) =>
    void actions[action]?.(ctx as WorkflowContext);
  const once = retries(1, "kill");

  const object = rt.object({
    shared: shared(once, act),
    exclusive: exclusive(once, act),
    receive: (_: ObjectContext, when: string) => rt.keep("sends", when),
    writer: shared(retries(3), async (ctx): Promise<void> => {
      await rt.note("writer");
      ctx.objectSendClient(object, "k").receive("before");
      (ctx as ObjectContext).set("a", 1);
      ctx.objectSendClient(object, "k").receive("after");
    }),
  });
  const workflow = rt.workflow({
    run: async (_: WorkflowContext) => {},
    beside: handlers.workflow.shared(once, act),
  });
  const service = rt.service({
    stateless: handler(once, act),
    attempt: (ctx: Context, name: string): Promise<unknown> => {
      const [kind, action] = name.split(" ") as [
        "shared" | "exclusive" | "stateless" | "beside",
        string,
      ];
      if (kind === "stateless") return caught(ctx.serviceClient(service).stateless(action));
      if (kind === "beside") return caught(ctx.workflowClient(workflow, "k").beside(action));
      return caught(ctx.objectClient(object, "k")[kind](action));
    },
  });
}

export function rule_14_bad_arguments(rt: Probe): void {
  const nonsense = "nonsense" as InvocationId;
  const target = (service: string, method: string) => ({ service, method, parameter: Buffer.of() });
  const cases: Record<string, (ctx: ObjectContext) => unknown> = {
    "negative sleep": (ctx) => ctx.sleep(-SOON),
    "negative delay": (ctx) => ctx.genericSend({ ...target(service.name, "echo"), delay: -SOON }),
    "empty idempotency key": (ctx) =>
      ctx.genericCall({ ...target(service.name, "echo"), idempotencyKey: "" }),
    "unknown service": (ctx) => ctx.genericCall(target("Nobody", "echo")),
    "unknown handler": (ctx) => ctx.genericCall(target(service.name, "nothing")),
    "send to an unknown service": (ctx) => ctx.genericSend(target("Nobody", "echo")),
    "key for a service": (ctx) => ctx.genericCall({ ...target(service.name, "echo"), key: "k" }),
    "malformed awakeable id": (ctx) => ctx.resolveAwakeable(nonsense, 1),
    "malformed signal target": (ctx) => ctx.invocation(nonsense).signal("s").resolve(1),
    "malformed cancel target": (ctx) => ctx.cancel(nonsense),
    "malformed attach target": (ctx) => ctx.attach(nonsense),
    "a message of 33 MiB": (ctx) => ctx.set("a", new Uint8Array(33 * 2 ** 20), serde.binary),
  };

  const object = rt.object({
    own_key: async (ctx: ObjectContext) => ctx.key,
    act: exclusive(retries(2, "kill"), async (ctx, name: string) => {
      await rt.note(name);
      cases[name]?.(ctx);
    }),
  });
  const service = rt.service({
    echo: async (_: Context) => {},
    attempt: (ctx: Context, name: string) => caught(ctx.objectClient(object, "k").act(name)),
    keyless: (ctx: Context) =>
      ctx.genericCall({ ...target(object.name, "own_key"), outputSerde: serde.json }),
  });
}

export function rule_15_calls(rt: Probe): void {
  const service = rt.service({
    describe: async (ctx: Context, goesDeeper: boolean): Promise<unknown> => {
      const { id, headers, idempotencyKey = null } = ctx.request();
      const seen = { headers: Object.fromEntries(headers), "idempotency key": idempotencyKey };
      return goesDeeper ? [id, seen, await ctx.serviceClient(service).describe(false)] : seen;
    },
    headers: async (ctx: Context): Promise<object> => {
      const options = { idempotencyKey: "i", headers: { tenant: "blue" } };
      const call = ctx.serviceClient(service).describe(true, rpc.opts(options));
      const [id, seen, below] = (await call) as [string, object, object];
      const isOwn = id === (await call.invocationId);
      return { "callee sees": { ...seen, "own id": isOwn }, "not passed on": below };
    },
    refuse: async (_: Context, errorCode: number): Promise<void> => {
      throw new TerminalError("refused", { errorCode, metadata: { field: "name" } });
    },
    catch: (ctx: Context, code: number): Promise<unknown> =>
      ctx
        .serviceClient(service)
        .refuse(code)
        .catch((error: TerminalError) => [error.code, error.message, error.metadata]),
    hold: (_: Context) => rt.gate("hold"),
  });
  const object = rt.object({
    recursive: (ctx: ObjectContext): Promise<void> => ctx.objectClient(object, ctx.key).recursive(),
  });
}

export function rule_16_timers(rt: Probe): void {
  const delay = 300;
  const object = rt.object({
    nap: (ctx: ObjectContext) => ctx.sleep(delay),
    interrupted: exclusive(retries(2), async (ctx) => {
      const isFirst = (await rt.note("interrupted")) === 1;
      const sleep = ctx.sleep(isFirst ? delay : NEVER);
      await ctx.sleep(0);
      if (isFirst) throw new Error("try again");
      await sleep;
      return "woke";
    }),
    arrive: async (_: ObjectContext, name: string) => {
      await rt.note(name);
      await rt.keep("arrivals", name);
      return "ran";
    },
    spread: async (ctx: ObjectContext): Promise<void> => {
      send(ctx, "now");
      send(ctx, "later", 4 * delay);
      send(ctx, "sooner", SOON);
    },
  });
  const send = (ctx: Context, name: string, delay?: number, idempotencyKey?: string) =>
    ctx.objectSendClient(object, "k").arrive(name, rpc.sendOpts({ delay, idempotencyKey }));
  const call = (ctx: Context, name: string, idempotencyKey?: string) =>
    ctx.objectClient(object, "k").arrive(name, rpc.opts({ idempotencyKey }));

  rt.service({
    postpone: async (ctx: Context, action: string) => {
      const sent = await send(ctx, action, NEVER, action).invocationId;
      const attached = ctx.attach(sent);
      await call(ctx, "barrier");
      await rt.keep(action, sent);
      const before = await caught(attached);
      return { "attached before": before, "key used again": await call(ctx, action, action) };
    },
    replace: async (ctx: Context) => {
      const sent = await send(ctx, "old", NEVER, "i").invocationId;
      ctx.cancel(sent);
      const again = call(ctx, "new", "i");
      return { result: await again, "same id": (await again.invocationId) === sent };
    },
  });
}

export function rule_17_attach(rt: Probe): void {
  async function work(_: ObjectContext, name: string): Promise<string> {
    await rt.gate(name);
    if (name === "failed") throw new TerminalError("refused", { errorCode: 422 });
    return "done";
  }

  rt.object({
    kept: work,
    forgotten: exclusive({ journalRetention: 0 }, work),
    brief: exclusive({ idempotencyRetention: SOON }, work),
    attach: shared(async (ctx: ObjectSharedContext, invocation: InvocationId) => {
      const attached = ctx.attach(invocation);
      await ctx.sleep(0);
      await rt.note("attached");
      return caught(attached);
    }),
  });
  rt.service({
    start: (ctx: Context, [method, parameter, key]: [string, string, string | null]) => {
      const target = { service: rt.name, method, key: "k", idempotencyKey: key ?? undefined };
      return ctx.genericSend({ ...target, parameter, inputSerde: serde.json }).invocationId;
    },
  });
}

export function rule_11_idempotency_keys_between_handlers(rt: Probe): void {
  const service = rt.service({
    count: async (_: Context, body: string) => {
      const number = await rt.note("ran");
      if (body === "fail") throw new TerminalError(`refused ${number}`, { errorCode: 422 });
      return [body, number];
    },
  });
  const call = (ctx: Context, body: string, idempotencyKey: string) =>
    ctx.serviceClient(service).count(body, rpc.opts({ idempotencyKey }));
  const send = (ctx: Context, body: string, idempotencyKey: string, delay?: number) =>
    ctx.serviceSendClient(service).count(body, rpc.sendOpts({ idempotencyKey, delay }));

  rt.object({
    repeat: async (ctx: ObjectContext) => {
      const [first, second] = [call(ctx, "a", "i"), call(ctx, "b", "i")];
      const calls = [await first, await second];
      const sent = send(ctx, "c", "i");
      const original = await first.invocationId;
      const ids = [await second.invocationId, await sent.invocationId];
      return { calls, "same id": ids.map((id) => id === original) };
    },
    fail: async (ctx: ObjectContext) => [
      await caught(call(ctx, "fail", "j")),
      await caught(call(ctx, "fail", "j")),
    ],
    join: (ctx: ObjectContext) => {
      send(ctx, "delayed", "k", 200);
      return call(ctx, "direct", "k");
    },
  });
}
