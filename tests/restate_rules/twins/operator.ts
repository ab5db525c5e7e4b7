// The twins of test_operator.py.

import {
  type Context,
  type InvocationId,
  type internal,
  type ObjectContext,
  rpc,
} from "@restatedev/restate-sdk";
import { caught, exclusive, handler, NEVER, type Probe, retries, SOON, shared } from "./probe.ts";

function declareTree(rt: Probe): void {
  const service = rt.service({
    leaf: async (ctx: Context, name: string) => {
      await rt.keep(name, ctx.request().id);
      const sleep = ctx.sleep(NEVER);
      await ctx.sleep(0);
      await rt.note(name);
      return caught(sleep);
    },
    middle: async (ctx: Context): Promise<unknown> => {
      await rt.keep("middle", ctx.request().id);
      const seen = await caught(ctx.serviceClient(service).leaf("leaf"));
      await ctx.sleep(0);
      return seen;
    },
    outcome_of: (ctx: Context, invocation: InvocationId) => caught(ctx.attach(invocation)),
  });
  rt.object({
    root: async (ctx: ObjectContext, other: InvocationId) => {
      const [calls, sends] = [ctx.serviceClient(service), ctx.serviceSendClient(service)];
      calls.leaf("unawaited call");
      calls.leaf("joined call", rpc.opts({ idempotencyKey: "i" }));
      sends.leaf("send");
      const delayed = sends.leaf("never", rpc.sendOpts({ delay: NEVER }));
      await rt.keep("delayed send", await delayed.invocationId);
      const attached = ctx.attach(other);
      await calls.middle();
      await attached;
    },
  });
}

export const rule_22_cancel_in_a_tree = declareTree;
export const rule_22_kill_in_a_tree = declareTree;

export function rule_22_callers_of_an_ended_callee(rt: Probe): void {
  const service = rt.service({
    callee: async (ctx: Context, action: string) => {
      await rt.keep(action, ctx.request().id);
      await ctx.sleep(NEVER);
    },
  });
  rt.object({
    caller: (ctx: ObjectContext, action: string) =>
      caught(ctx.serviceClient(service).callee(action, rpc.opts({ idempotencyKey: action }))),
  });
}

export function rule_23_when_a_cancel_arrives(rt: Probe): void {
  async function failOnce(ctx: ObjectContext, name: string): Promise<unknown> {
    await rt.failOnce(name);
    return caught(ctx.sleep(NEVER));
  }

  const service = rt.service({
    sleeper: handler({ inactivityTimeout: SOON }, async (ctx, times: number) => {
      const seen = [];
      while (seen.length < times) {
        seen.push(await caught(ctx.sleep(NEVER)));
        await ctx.sleep(0);
        await rt.note("cancelled");
      }
      return times > 1 ? seen : seen[0];
    }),
  });
  rt.object({
    long: exclusive(retries(2, "pause", NEVER), failOnce),
    short: exclusive(retries(2, "pause", 500), failOnce),
    canceller: async (ctx: ObjectContext, invocation: InvocationId) => ctx.cancel(invocation),
    explicit: exclusive({ explicitCancellation: true }, async (ctx: Context) => {
      await rt.keep("call", await ctx.serviceClient(service).sleeper(1).invocationId);
      await (ctx as internal.ContextInternal).cancellation();
      return (await caught(ctx.sleep(SOON))) ? "interrupted" : "woke";
    }),
  });
}

export function rule_24_pause_and_resume(rt: Probe): void {
  async function work(ctx: ObjectContext, status: string): Promise<unknown[]> {
    const runs = await ctx.run("count", () => rt.note(`run of ${status}`));
    if ((await rt.note(status)) === 1 && status === "backing-off") throw new Error("try again");
    return [runs, await ctx.signal("s")];
  }

  rt.object({
    running: work,
    backing_off: exclusive(retries(2, "pause", NEVER), work),
    suspended: exclusive({ inactivityTimeout: SOON }, work),
    signal: shared(async (ctx, id: InvocationId) => ctx.invocation(id).signal("s").resolve("go")),
  });
}

function failing(rt: Probe, attempts: number) {
  return handler(retries(attempts, "pause", NEVER), async () => {
    await rt.note("failing");
    throw new Error("try again");
  });
}

export function rule_24_a_long_backoff_stores_the_count(rt: Probe): void {
  rt.service({
    failing: failing(rt, 3),
    suspending: handler({ inactivityTimeout: 0, ...retries(3, "pause", NEVER) }, async (ctx) => {
      if ((await rt.note("suspending")) > 1) await ctx.sleep(0);
      throw new Error("try again");
    }),
  });
}

export function rule_25_server_restart(rt: Probe): void {
  async function stop(ctx: Context, status: string): Promise<void> {
    await rt.note(status);
    if (status !== "suspended") throw new Error("try again");
    await ctx.sleep(NEVER);
  }

  rt.object({
    running: exclusive(retries(1), async (ctx) => {
      const runs = await ctx.run("count", () => rt.note("run"));
      if ((await rt.note("running")) === 1) await ctx.signal("never");
      return runs;
    }),
  });
  rt.service({
    backing_off: handler(retries(2, "pause", NEVER), stop),
    suspended: handler({ inactivityTimeout: SOON }, stop),
    paused: handler(retries(1), stop),
  });
}

export function rule_24_a_pause_during_a_run(rt: Probe): void {
  async function closure(): Promise<number> {
    if ((await rt.note("execution")) === 1) await rt.gate("run");
    return rt.count("execution");
  }

  rt.object({
    work: async (ctx: ObjectContext) => ctx.set("executions", await ctx.run("held", closure)),
  });
}

export function rule_23_a_cancel_during_a_run(rt: Probe): void {
  async function closure(): Promise<number> {
    await rt.gate("run");
    return rt.note("run ended");
  }

  rt.object({
    work: async (ctx: ObjectContext) => {
      const seen = await caught(ctx.run("held", closure));
      await rt.note("woke");
      await rt.seen("run ended");
      return seen;
    },
  });
}

export function rule_24_waking_keeps_a_sleep_and_a_backoff(rt: Probe): void {
  rt.service({
    sleeper: handler({ inactivityTimeout: SOON }, async (ctx) => {
      await rt.note("sleeper");
      await ctx.sleep(NEVER);
    }),
    failing: failing(rt, 2),
  });
}
